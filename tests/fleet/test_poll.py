import asyncio
import json

from app.store import leases, migrate
from app.store.database import Database

SESSIONS = """INSERT INTO everloop.sessions (tenant_id, public_id, agent_id, metadata, pool, due_at)
              SELECT 'default', $1 || n, 1, '{}', $1, now() - $2::int * interval '1 second'
              FROM generate_series(1, $3::int) n"""


class Explaining:
    def __init__(self, connection):
        self.connection, self.pages = connection, 0

    async def all(self, query, **given):
        arguments = query.arguments(given)
        plan = await self.connection.fetchval(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {query.sql}", *arguments)
        top = json.loads(plan)[0]["Plan"]
        self.pages += top["Shared Hit Blocks"] + top["Shared Read Blocks"]
        return await self.connection.fetch(query.sql, *arguments)


def test_a_poll_does_not_read_the_backlog_of_another_pool(database):
    async def scenario():
        async with Database(database, 2, 15) as db:
            await migrate.migrate(db)
            connection = await db.connect()
            await connection.execute(SESSIONS, "crowded", 60, 20_000)
            await connection.execute(SESSIONS, "quiet", 1, 3)
            await connection.execute("ANALYZE")
            due = await leases.due(explaining := Explaining(connection), 100, [], [], "quiet", [])
            await connection.close()
            assert len(due) == 3 and explaining.pages < 50

    asyncio.run(scenario())
