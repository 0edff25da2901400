"""Lets a request from the host through to the service, once it is known who made it."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from starlette.types import Message, Receive, Scope, Send

from everloop.api.auth import bearer_secret, is_open_path
from everloop.api.paths import route_path
from everloop.api.problems import respond
from everloop.domain.caller import Caller
from everloop.domain.errors import Forbidden, Unauthorized
from everloop.embedding.cross_site import refuse_cross_site
from everloop.embedding.identity import Identity, caller_of
from everloop.embedding.login import Login
from everloop.embedding.service import HOST_LOGIN, Service

# A shared cache leaves out the answer to a request with `Authorization`, but may keep the answer to one with a cookie.
_PRIVATE = (b"cache-control", b"private")


class Gate:
    """Checks each request with the host's login, unless it needs none or has one of Everloop's own keys or tokens."""

    def __init__(self, host: FastAPI, path: str, caller: Callable[..., Any], trusted_origins: Collection[str]) -> None:
        # FastAPI does not apply an application's own dependencies to what is mounted in it, and they may be guards.
        self._login = Login(host, path, caller, host.router.dependencies)
        # They may also count requests, so they are left out of the checks that follow during a stream.
        self._recheck = Login(host, path, caller)
        self._trusted_origins = trusted_origins

    async def admit(self, service: Service, scope: Scope, receive: Receive, send: Send) -> None:
        request, path = Request(scope), route_path(scope)
        if is_open_path(path) or service.process.access.is_own_secret(bearer_secret(request)):
            return await service(dict(scope), receive, send)
        try:
            refuse_cross_site(request, self._trusted_origins)
        except Forbidden as problem:
            return await respond(problem, path)(scope, receive, send)
        verdict = await self._login.check(scope)
        if verdict.is_refusal:
            for message in verdict.response:
                await send(message)
            return

        async def send_as_private(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *verdict.cookies, _PRIVATE]
            await send(message)

        login = _RequestLogin(verdict.identity, partial(self._identify_again, scope))
        await service({**scope, HOST_LOGIN: login}, receive, send_as_private)

    async def _identify_again(self, scope: Scope) -> Identity | None:
        return (await self._recheck.check(scope)).identity


class _RequestLogin:
    """Returns the caller of one request. Each call after the first asks the host whether that still holds."""

    def __init__(self, identity: Identity | None, identify_again: Callable[[], Any]) -> None:
        self._identity = identity
        self._identify_again = identify_again
        self._is_fresh = True

    async def __call__(self) -> Caller:
        is_fresh, self._is_fresh = self._is_fresh, False
        if self._identity is None or not (is_fresh or await self._identify_again() == self._identity):
            raise Unauthorized("unauthorized", "Log in first.")
        return caller_of(self._identity)
