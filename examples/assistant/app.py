"""An application with the assistant inside it. Run it with `uv run uvicorn examples.assistant.app:app`."""

from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse

from everloop.embedding import User, mount
from everloop_client import NotFound
from examples.assistant.agent import assistant

USER, HOME = "demo", "home"
TIMERS = {
    "brief": {"input": "Write the morning brief.", "cron": "0 9 * * *", "jitter_seconds": 600, "public": True},
    "check": {"input": "Is anything urgent? If not, call pass_turn.", "cron": "@hourly", "jitter_seconds": 600},
}

app = FastAPI()


def caller(request: Request) -> User:
    """Take whoever is at this machine for the one user. A real application asks its login."""
    if request.url.hostname not in ("localhost", "127.0.0.1"):
        raise HTTPException(403, "This example has no login, so it answers only at localhost.")
    return User(USER, agents=[assistant], scopes=["timers"])


client = mount(app, "/agents", caller=caller, agents=[assistant]).client


@app.get("/")
def page() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.put("/home")
async def open_home(timezone: Annotated[str, Body(embed=True)]) -> None:
    """Give the user a home session with its timers. The page calls this at each visit, and a repeat changes nothing."""
    try:
        await client.update_session(HOME, timezone=timezone)
    except NotFound:
        await client.create_session(id=HOME, agent="assistant", user=USER, title="Home", timezone=timezone)
    for name, timer in TIMERS.items():
        await client.put_timer(HOME, name, timer)


@app.post("/pretend/timers/{name}")
async def fire_now(name: str) -> None:
    await client.fire_timer(HOME, name)


@app.post("/pretend/invoice")
async def receive_invoice() -> None:
    await client.send(HOME, "Invoice W-204 for water, $42, is due.", source="event", background=True)
