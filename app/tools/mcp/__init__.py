from app.domain.agent import McpToolSpec
from app.domain.session import Session
from app.tools.keyring import Keyring
from app.tools.tool import NoSuchTool, Tool


class McpServers:
    def check(self, spec: McpToolSpec) -> None:
        raise NoSuchTool("MCP is not built yet")

    async def tools(self, spec: McpToolSpec, keyring: Keyring, session: Session) -> list[Tool]:
        raise NoSuchTool("MCP is not built yet")
