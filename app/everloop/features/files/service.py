"""Storing and reading the files that are uploaded to a session."""

from everloop.domain import visibility
from everloop.domain.caller import Caller, IdempotencyKey
from everloop.domain.errors import NotFound
from everloop.domain.file import Upload
from everloop.domain.response_size import make_room
from everloop.services.quotas import require_file_storage
from everloop.services.session_writer import SessionWriter
from everloop.store import files, idempotency


class FileService:
    """Stores uploads in the database, where they live as long as their session."""

    def __init__(self, writer: SessionWriter) -> None:
        self._writer = writer

    async def add(self, caller: Caller, public_id: str, upload: Upload, key: IdempotencyKey | None) -> Upload:
        """Store an upload and return it. A repeated idempotency key returns the first request's upload."""
        await self._writer.limit_rate(caller, "uploads")
        limits = (await self._writer.tenants.spec(caller.tenant_id)).limits
        async with self._writer.lock(caller, public_id) as locked:
            if earlier_id := await idempotency.reserve_or_get_outcome(locked.tx, key):
                return await files.get(locked.tx, locked.session.id, earlier_id) or upload
            await require_file_storage(locked.tx, caller.tenant_id, limits, upload.size)
            await files.add(locked.tx, locked.session.id, upload)
            await idempotency.record(locked.tx, key, locked.session.id, upload.id)
        return upload

    async def get(self, caller: Caller, public_id: str, file_id: str) -> Upload:
        session = await self._writer.get_session(caller, public_id)
        await make_room(await files.size(self._writer.db, session.id, file_id))
        return _if_allowed(caller, file_id, await files.get(self._writer.db, session.id, file_id))

    async def locate(self, caller: Caller, public_id: str, file_id: str) -> str:
        """Check that the caller may download a file, without reading it. Return its session's stored id."""
        session = await self._writer.get_session(caller, public_id)
        sample = (await files.samples_by_id(self._writer.db, session.id, [file_id])).get(file_id)
        _if_allowed(caller, file_id, sample.start if sample else None)
        return session.public_id


def _if_allowed(caller: Caller, file_id: str, upload: Upload | None) -> Upload:
    if upload and (not caller.user or visibility.shows_file(upload)):
        return upload
    raise NotFound("file_not_found", f"The session has no file {file_id[:64]!r}.")
