"""A plugin that notes each statement that a request or a run makes, with its rows, in the file $STATEMENTS."""

import asyncio
import os
from pathlib import Path

import asyncpg


def counted(method):
    async def run(connection, statement, *arguments, **options):
        result = await method(connection, statement, *arguments, **options)
        is_work = asyncio.current_task().get_coro().__qualname__.endswith(("run_asgi", "_drive"))
        # The tenant's settings are read again every two seconds, whatever is sent.
        if is_work and "everloop.tenants" not in statement:
            rows = len(result) if isinstance(result, list) else 0
            with Path(os.environ["STATEMENTS"]).open("a") as noted:  # noqa: ASYNC230
                print("commit" if "WITH head" in statement else "other", rows, file=noted)
        return result

    return run


asyncpg.Connection.fetch = counted(asyncpg.Connection.fetch)
asyncpg.Connection.execute = counted(asyncpg.Connection.execute)
