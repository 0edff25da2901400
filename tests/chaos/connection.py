"""Requests as the docs ask for them: each change has a key, and is repeated with it until an answer arrives.

Each request goes to a replica picked at random. Some answers are thrown away, as if the network had lost them.
"""

import asyncio
import json

import aiohttp

from tests.features.triggers.senders import standard_headers
from tests.support.client import Frame

LOST = (aiohttp.ClientError, TimeoutError)
_RETRY_SECONDS = 0.1
_LOSS_CHANCE = 0.3


class Refused(Exception):
    """The service gave an answer that none of the injected faults can explain."""


class Connection:
    def __init__(self, http, urls, dice, counts):
        self._http, self._urls, self._dice, self._counts = http, urls, dice, counts

    async def get(self, path, unless=()):
        """Return the JSON of a resource, or None if the request fails with one of the error codes in `unless`."""
        return await self._ask("GET", path, None, None, unless)

    async def change(self, method, path, key, body=None, unless=()):
        """Make a change. If its answer is lost, the repeat must name the same thing as that answer did."""
        answer = await self._ask(method, path, body, key, unless)
        if answer and self._dice.random() < _LOSS_CHANCE:
            self._counts["answers thrown away"] += 1
            again = await self._ask(method, path, body, key, ())
            if any(again.get(name) != answer.get(name) for name in ("id", "index", "session_id")):
                raise Refused(f"{method} {path} gave {answer}, and its repeat gave {again}")
        return answer

    async def deliver(self, path, body, id_):
        """Post a delivery to a trigger until it is answered. Like a real sender, sign each attempt afresh."""
        while True:
            url = self._dice.choice(self._urls()) + path
            try:
                async with self._http.post(url, data=body, headers=standard_headers(body, id_)) as response:
                    await _check(response)
                    return await response.json()
            except LOST:
                await self.back_off()

    async def frames(self, method, path, headers, body=None):
        """Make one request, and yield the events of its stream."""
        async with self._http.request(method, self._url(path), json=body, headers=headers) as response:
            await _check(response)
            fields = {}
            async for line in response.content:
                if line != b"\n":
                    name, _, fields[name] = line.decode().removesuffix("\n").partition(": ")
                elif "data" in fields:
                    yield Frame(fields["id"], fields["event"], json.loads(fields.pop("data")))

    async def back_off(self):
        self._counts["connections lost or refused"] += 1
        await asyncio.sleep(_RETRY_SECONDS)

    async def _ask(self, method, path, body, key, unless):
        headers = {"Idempotency-Key": key} if key else {}
        while True:
            try:
                async with self._http.request(method, self._url(path), json=body, headers=headers) as response:
                    if 400 <= response.status < 500 and (await response.json())["code"] in unless:
                        return None
                    await _check(response)
                    return {"status": 204} if response.status == 204 else await response.json()
            except LOST:
                await self.back_off()

    def _url(self, path):
        return f"{self._dice.choice(self._urls())}/v1{path}"


async def _check(response):
    if response.status == 503:
        response.raise_for_status()
    if not response.ok:
        raise Refused(f"{response.method} {response.url.path}: {response.status} {await response.text()}")
