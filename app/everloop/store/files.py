"""Queries for the files that were uploaded to a session, or attached to its replies."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import (
    ARRAY,
    CTE,
    BigInteger,
    TableValuedAlias,
    Text,
    any_,
    bindparam,
    cast,
    exists,
    false,
    func,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.domain.file import Upload, UploadSample, upload_id
from everloop.domain.jsontext import Json
from everloop.domain.tenant import TenantLimits
from everloop.store.database import Executor
from everloop.store.query import Query, RowReader
from everloop.store.tables import files, messages, sends, sessions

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
    sends.c.session_id == files.c.session_id,
    ((sends.c.source == "user") & cast(sends.c.inbox, Text).contains(files.c.id))
    | cast(sends.c.files, Text).contains(files.c.id),
)
_HIDE = Query(
    update(files)
    .where(files.c.session_id == bindparam("session"), files.c.id == any_(bindparam("ids", type_=ARRAY(Text))))
    .where(~files.c.hidden, ~_is_shown)
    .values(hidden=true())
)
_copied = {"session_id": bindparam("target", type_=BigInteger), "hidden": true()}
_COPY_HIDDEN = Query(
    insert(files)
    .from_select(
        files.c.keys(),
        _OF_SESSION.with_only_columns(*(_copied.get(column.name, column) for column in files.c)).where(
            files.c.id == any_(bindparam("ids", type_=ARRAY(Text)))
        ),
    )
    .on_conflict_do_nothing()
    .returning(files.c.id)
)
_BYTES_OF_TENANT = Query(
    select(func.coalesce(func.sum(func.octet_length(files.c.data)), 0))
    .join_from(files, sessions)
    .where(sessions.c.tenant_id == bindparam("tenant"))
)


def rows_from_arrays() -> TableValuedAlias:
    """Return the new files of a commit statement, whose parameters `as_arrays` gives.

    Other tables' rows are sent as JSON. That would turn a file into hex, which is slow and multiplies its size.
    """
    arrays = (bindparam(f"file_{name}", type_=ARRAY(files.c[name].type)) for name in Upload.__slots__)
    return func.unnest(*arrays).table_valued(*Upload.__slots__).render_derived()


def as_arrays(uploads: Sequence[Upload]) -> dict[str, list[Any]]:
    return {f"file_{name}": [getattr(upload, name) for upload in uploads] for name in Upload.__slots__}


def reveal_cte(head: CTE) -> CTE:
    """Return the part of a commit statement that opens hidden files to the user. `head` updates the session."""
    listed = files.c.session_id == head.c.session_id, files.c.id == any_(bindparam("revealed_files", type_=ARRAY(Text)))
    return update(files).where(*listed).values(hidden=false()).cte("reveal_files")


async def copy_hidden(db: Executor, source_id: int, target_id: int, ids: list[str]) -> set[str]:
    """Copy files to another session as hidden ones, without reading them. Return the ids of those that were copied."""
    return {row["id"] for row in await db.all(_COPY_HIDDEN, session=source_id, target=target_id, ids=ids)}


async def storage_fault(db: Executor, tenant_id: str, limits: TenantLimits, added_bytes: int) -> str | None:
    """Return why the tenant may not store this many more bytes of files, or None if it may."""
    if not (limit := limits.file_storage_mb):
        return None
    [(used,)] = await db.all(_BYTES_OF_TENANT, tenant=tenant_id)
    return f"the tenant's files may hold {limit:,} MB in all" if used + added_bytes > limit * 2**20 else None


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
    return await samples_by_id(db, session_id, list({id_ for part in parts if (id_ := upload_id(part))}))


async def samples_by_id(db: Executor, session_id: int, ids: list[str]) -> dict[str, UploadSample]:
    found = {}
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
