"""The protocol's reference servers, from npm, give the model each result once."""

import asyncio
import json

import pytest

from everloop.config import StdioServer
from everloop.domain.agent import McpToolSpec
from everloop.tools.mcp import McpServers
from tests.protocols.conftest import CLIENTS, node  # noqa: F401
from tests.support.media import encoded, png, wav
from tests.tools.peers import invocation

pytestmark = pytest.mark.slow


@pytest.fixture
def results(node, tmp_path):  # noqa: F811
    """Starts a reference server, makes some calls, and returns their results."""
    program = node(CLIENTS, "node", "-p", "process.execPath").strip()

    async def call(package, *calls):
        script = CLIENTS / f"node_modules/@modelcontextprotocol/server-{package}/dist/index.js"
        env = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
        server = StdioServer(command=program, args=[str(script), str(tmp_path)], env=env, start_seconds=60)
        servers = McpServers(None, {"s": server})
        try:
            found = await servers.tools(McpToolSpec(type="mcp", name="s"), None, invocation().session)
            tools = {tool.name: tool for tool in found}
            return [await tools[f"s_{name}"].run(invocation(**arguments)) for name, arguments in calls]
        finally:
            await servers.close()

    return lambda *arguments: asyncio.run(call(*arguments))


def test_a_file_is_given_once_and_an_image_as_an_image(results, tmp_path):
    picture = png(8, 8, note=b"x" * 30_000)
    files = {"note.txt": b"Buy tea.", "photo.png": picture, "bell.wav": wav(1)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    note, photo, bell = results(
        "filesystem",
        *(
            ("read_text_file" if ".txt" in name else "read_media_file", {"path": str(tmp_path / name)})
            for name in files
        ),
    )
    assert note.text == "Buy tea."
    assert len(photo.text) < 100 and json.dumps(photo.parts).count(encoded(picture)) == 1
    assert bell.text == "<audio, audio/wav: not shown>"


def test_a_memory_is_given_once(results):
    entity = {"name": "Bergen", "entityType": "city", "observations": ["It rains."]}
    created, graph, deleted = results(
        "memory",
        ("create_entities", {"entities": [entity]}),
        ("read_graph", {}),
        ("delete_entities", {"entityNames": ["Bergen"]}),
    )
    assert json.loads(created.text) == json.loads(graph.text)["entities"] == [entity]
    assert deleted.text.count("deleted successfully") == 1
