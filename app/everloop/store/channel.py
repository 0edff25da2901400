"""Broadcasts short messages to every process on the database, using LISTEN and NOTIFY. Delivery is not guaranteed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy import ARRAY, Text, bindparam, func, select

from everloop.domain.errors import DatabaseUnavailable
from everloop.domain.log import log
from everloop.store.database import Database
from everloop.store.errors import translate_outages
from everloop.store.query import Query

_NAME = "everloop"
_RETRY_SECONDS = 0.5
_NOTIFY = Query(select(func.pg_notify(_NAME, func.unnest(bindparam("payloads", type_=ARRAY(Text))))))


class PostgresChannel:
    """The bus's transport between processes when Valkey is not configured."""

    max_bytes = 7900
    """The largest payload to send. Postgres's limit is 8000 bytes."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def send(self, payloads: list[str]) -> bool:
        """Broadcast the payloads. Return False if the database cannot be reached."""
        try:
            await self._db.all(_NOTIFY, payloads=payloads)
        except DatabaseUnavailable:
            return False
        return True

    async def listen(self, on_payload: Callable[[str], None], on_connect: Callable[[], None]) -> None:
        """Call `on_payload` for each broadcast until cancelled, reconnecting as needed.

        `on_connect` is called after each connection is made, since broadcasts before it were missed.
        """
        if not self._db.listen_url:
            log.warning(
                "EVERLOOP_DATABASE_LISTEN_URL is not set, so other processes' replies appear only when complete"
            )
            return
        while True:
            with suppress(DatabaseUnavailable), translate_outages():
                await self._listen_until_lost(on_payload, on_connect)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _listen_until_lost(self, on_payload: Callable[[str], None], on_connect: Callable[[], None]) -> None:
        connection = await self._db.connect(url=self._db.listen_url)
        lost = asyncio.Event()
        try:
            connection.add_termination_listener(lambda _: lost.set())
            with connection.kept_busy():
                await connection.add_listener(_NAME, lambda _from, _pid, _name, payload: on_payload(str(payload)))
            on_connect()
            while not lost.is_set():
                # A connection that the network dropped silently is noticed only when it is used.
                await connection.execute("SELECT 1")
                with suppress(TimeoutError):
                    await asyncio.wait_for(lost.wait(), self._db.check_seconds)
            log.warning("lost the connection that listens for other processes")
        finally:
            connection.terminate()
