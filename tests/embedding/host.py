"""An application that embeds Everloop, and that has a login, a lifespan, middleware and logs of its own."""

import gc
import logging
import resource
import signal
from contextlib import asynccontextmanager
from typing import Annotated

import prometheus_client
import structlog
from fastapi import Cookie, Depends, FastAPI, Header, HTTPException, Response
from fastapi.responses import RedirectResponse, StreamingResponse
from sse_starlette.sse import AppStatus

from everloop import Agent
from everloop.embedding import Operator, User, mount

logging.basicConfig(format="HOST %(name)s %(levelname)s %(message)s")
state = {"logged_out": set(), "open_logins": 0}


def process_state():
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.Counter("probe", "A counter.", registry=registry)
    return repr(
        [
            [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)],
            (gc.get_threshold(), gc.get_freeze_count(), gc.isenabled()),
            (logging.root.level, logging.root.handlers, structlog.is_configured()),
            [sample.name for family in registry.collect() for sample in family.samples],
            [family.name for family in prometheus_client.REGISTRY.collect()],
            AppStatus.enable_automatic_graceful_drain,
            resource.getrlimit(resource.RLIMIT_NOFILE),
        ]
    )


@asynccontextmanager
async def lifespan(app):
    state["before"] = process_state()
    yield
    print("the host has closed", flush=True)


def refuse_banned(banned: Annotated[bool, Header()] = False):
    if banned:
        raise HTTPException(403, "Banned.")


app = FastAPI(lifespan=lifespan, dependencies=[Depends(refuse_banned)])


class MustLogIn(Exception):
    pass


@app.exception_handler(MustLogIn)
def to_login_page(request, error):
    return RedirectResponse("/login", 303)


@app.middleware("http")
async def add_header(request, call_next):
    response = await call_next(request)
    response.headers["X-Host"] = "yes"
    return response


async def account(response: Response, login: Annotated[str | None, Cookie()] = None):
    if login == "expired":
        raise MustLogIn
    if login is None or login in state["logged_out"]:
        raise HTTPException(401, "Who are you?")
    response.set_cookie("seen", "1")
    state["open_logins"] += 1
    try:
        yield login
    finally:
        state["open_logins"] -= 1


def leak() -> str:
    """Fail with a secret in the message."""
    raise RuntimeError("password=hunter2")


support = Agent("support", tools=[leak])


def caller(name: Annotated[str, Depends(account)]):
    special = {
        "staff": lambda: Operator("staff"),
        "nobody": lambda: None,
        "bare": lambda: name,
        "blank": lambda: User("", agents=[support]),
        "reader": lambda: User("ann", agents=[support], read_only=True),
        "searcher": lambda: User("team/search", agents=[support], scopes=["search"]),
        "stranger": lambda: User("ann", agents=[support], tenant="unknown"),
    }
    return special.get(name, lambda: User(name, agents=[support]))()


agents = mount(app, "/in/agents", caller=caller, agents=[support], trusted_origins=["https://Front.example/"])


@app.get("/state")
async def get_state():
    return {"before": state["before"], "now": process_state(), "open_logins": state["open_logins"]}


@app.post("/logout/{name}")
async def log_out(name: str):
    state["logged_out"].add(name)


@app.get("/relay")
async def relay(input: str):
    reply = agents.client.stream(await agents.client.create_session(agent="support"), input)
    return StreamingResponse(f"{event['type']}\n" async for event in reply)
