"""The secrets that go with a request. They are read at each call, so a change takes effect at once."""

from app.domain.secrets import ToolSecrets, find
from app.domain.session import Session
from app.store import agents
from app.store.database import Database


class Keyring:
    def __init__(self, db: Database, agent_id: int) -> None:
        self._db = db
        self._agent_id = agent_id

    async def secrets(self, name: str, url: str, session: Session) -> ToolSecrets:
        return find(await agents.secrets(self._db, self._agent_id), name, url)
