"""Reporting the tokens and cost of a send's rounds, and reading the ledger."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, Field, TypeAdapter

from everloop.domain.caller import Caller
from everloop.domain.charge import Charge, ChargeFilter
from everloop.domain.errors import BadRequest, Forbidden
from everloop.domain.fields import Timestamp
from everloop.domain.page import Page, Paging
from everloop.domain.send import Round
from everloop.domain.text import clean
from everloop.domain.usage import Grouping, UsageGroup
from everloop.features.usage import queries
from everloop.features.usage.queries import Position, Scope
from everloop.services.session_writer import SessionWriter, require_send
from everloop.store import windows

_Position = tuple[Annotated[Decimal, Field(max_digits=400)], int, Annotated[str, AfterValidator(clean)]]
_CURSOR = TypeAdapter[tuple[str | None, datetime, Position]](tuple[str | None, Timestamp, _Position])


class UsageService:
    """Reads the usage that is recorded with each model call."""

    def __init__(self, writer: SessionWriter) -> None:
        self._writer, self._db = writer, writer.db

    async def rounds(
        self, caller: Caller, public_id: str, index: int, with_unanswered: bool, paging: Paging
    ) -> Page[Round]:
        """List one send's rounds, each with its model and usage."""
        session = await self._writer.get_session(caller, public_id)
        await require_send(self._db, session, index)
        return await windows.round_page(self._db, session.id, index, with_unanswered, paging)

    async def charges(self, caller: Caller, wanted: ChargeFilter, paging: Paging) -> Page[Charge]:
        """List a tenant's single charges. No charge ever appears before one that has been listed."""
        present = await queries.settled_time(self._db)
        return await queries.charge_page(self._db, _scope(caller.tenant_id, wanted, present), paging)

    async def grouped(
        self, caller: Caller, by: Grouping | None, wanted: ChargeFilter, paging: Paging
    ) -> Page[UsageGroup]:
        """List a tenant's usage by group, or as one total if `by` is None.

        New charges would reorder the groups, so the cursor keeps every page to the time at which the first was read.
        """
        if by == "tenant" and not caller.is_admin:
            raise Forbidden("admin_only", "Grouping by tenant needs the admin key, EVERLOOP_API_KEY.")
        present = await queries.settled_time(self._db)
        as_of, after = _decode(paging.cursor, by) if paging.cursor else (present, None)
        scope = _scope(None if by == "tenant" else caller.tenant_id, wanted, as_of)
        found = await queries.groups(self._db, scope, by, present, after, paging)
        next_cursor = _encode(by, as_of, found[paging.limit - 1][1]) if len(found) > paging.limit else None
        return Page([group for group, _ in found[: paging.limit]], next_cursor)


def _scope(tenant_id: str | None, wanted: ChargeFilter, as_of: datetime) -> Scope:
    return Scope(tenant_id, wanted.user, wanted.since, min(wanted.until or as_of, as_of))


def _encode(by: Grouping | None, as_of: datetime, last: Position) -> str:
    return urlsafe_b64encode(_CURSOR.dump_json((by, as_of, last))).decode().rstrip("=")


def _decode(cursor: str, by: Grouping | None) -> tuple[datetime, Position]:
    with suppress(ValueError):
        made_for, as_of, last = _CURSOR.validate_json(urlsafe_b64decode(cursor + "=="))
        if made_for == by:
            return as_of, last
    raise BadRequest("invalid_cursor", "The cursor is not a next_cursor of this list. Start without one.")
