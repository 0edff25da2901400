from app.store import idempotency
from app.store.database import Database


class Upkeep:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def check_ready(self) -> None:
        await self._db.ping()

    async def expire_idempotency_keys(self) -> None:
        await idempotency.expire(self._db)
