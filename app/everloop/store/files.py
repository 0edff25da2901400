"""Queries for the files that were uploaded to a session."""

import re
from collections.abc import Iterable
from dataclasses import replace

from sqlalchemy import ARRAY, Text, any_, bindparam, cast, exists, func, select, true, update
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.file import Upload, UploadSample, upload_id
from everloop.domain.jsontext import Json
from everloop.store.database import Executor
from everloop.store.query import Query, RowReader
from everloop.store.tables import files, messages, sends

_SAMPLE_BYTES = 8192
_LAST_CHARACTER = re.compile(rb"[\xc2-\xf4][\x80-\xbf]{0,3}\Z")

_read_upload = RowReader(Upload)

_OF_SESSION = select(files).where(files.c.session_id == bindparam("session"))
_GET = Query(_OF_SESSION.where(files.c.id == bindparam("file")))
_SIZE = Query(_OF_SESSION.with_only_columns(func.octet_length(files.c.data)).where(files.c.id == bindparam("file")))
_SAMPLES = Query(
    _OF_SESSION.with_only_columns(
        *(column for column in files.c if column.name != "data"),
        func.substr(files.c.data, 1, _SAMPLE_BYTES).label("data"),
        func.octet_length(files.c.data).label("size"),
    ).where(files.c.id == any_(bindparam("ids", type_=ARRAY(Text))))
)
_ADD = Query(insert(files).values({column.name: bindparam(column.name) for column in files.c}).on_conflict_do_nothing())
_is_shown = exists().where(
    messages.c.session_id == files.c.session_id,
    messages.c.source != "event",
    cast(messages.c.parts, Text).contains(files.c.id),
) | exists().where(
    sends.c.session_id == files.c.session_id, sends.c.source == "user", cast(sends.c.inbox, Text).contains(files.c.id)
)
_HIDE = Query(
    update(files)
    .where(files.c.session_id == bindparam("session"), files.c.id == any_(bindparam("ids", type_=ARRAY(Text))))
    .where(~files.c.hidden, ~_is_shown)
    .values(hidden=true())
)


async def add(db: Executor, session_id: int, upload: Upload) -> None:
    await db.all(_ADD, session_id=session_id, **{name: getattr(upload, name) for name in Upload.__slots__})


async def hide(db: Executor, session_id: int, parts: Iterable[Json]) -> None:
    """Keep from end users the uploads that an event's parts name, apart from those that the conversation has too."""
    if ids := [id_ for part in parts if (id_ := upload_id(part))]:
        await db.all(_HIDE, session=session_id, ids=ids)


async def size(db: Executor, session_id: int, file_id: str) -> int:
    """Return the size of an upload, or 0 if there is none."""
    row = await db.first(_SIZE, session=session_id, file=file_id)
    return row[0] if row else 0


async def samples(db: Executor, session_id: int, parts: Iterable[Json]) -> dict[str, UploadSample]:
    """Return a sample of each upload that these content parts name, by its id. A missing upload is left out."""
    ids, found = list({id_ for part in parts if (id_ := upload_id(part))}), {}
    for row in await db.all(_SAMPLES, session=session_id, ids=ids) if ids else ():
        start = _read_upload(row)
        if row["size"] > _SAMPLE_BYTES:
            # The cut may have split a character, which would make text look binary.
            start = replace(start, data=_LAST_CHARACTER.sub(b"", start.data))
        found[start.id] = UploadSample(start, row["size"])
    return found


async def get(db: Executor, session_id: int, file_id: str) -> Upload | None:
    row = await db.first(_GET, session=session_id, file=file_id)
    return _read_upload(row) if row else None
