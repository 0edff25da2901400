"""Queues webhook deliveries, as part of a commit. A delivery points at a stored event, so no payload is built."""

from sqlalchemy import (
    CTE,
    JSON,
    Boolean,
    Integer,
    Text,
    any_,
    bindparam,
    cast,
    column,
    func,
    literal_column,
    select,
)
from sqlalchemy.dialects.postgresql import insert

from everloop.store.database import Transaction
from everloop.store.query import Query
from everloop.store.tables import sends, sessions, webhooks
from everloop.store.tables import webhook_deliveries as deliveries

_COLUMNS = ["session_id", "webhook_id", "id", "event_number", "type", "send_index"]
_new_id = func.concat(literal_column("'msg_'"), cast(func.gen_random_uuid(), Text))
_ending = func.concat(literal_column("'send.'"), sends.c.status)
_is_enabled = webhooks.c.disabled_at.is_(None)
_child_endings = (
    select(sends.c.session_id, webhooks.c.id, _new_id, sends.c.settled_event, _ending, sends.c.index)
    .select_from(sessions.join(sends).join(webhooks, webhooks.c.tenant_id == sessions.c.tenant_id))
    .where(sessions.c.id == bindparam("child"), sends.c.source == "parent", _ending == any_(webhooks.c.events))
    .where(_is_enabled)
    .with_for_update(read=True, key_share=True, of=sessions)
)
_ADD_CHILD_ENDING = Query(insert(deliveries).from_select(_COLUMNS, _child_endings).on_conflict_do_nothing())


def commit_cte(head: CTE) -> CTE:
    """Build the CTE that adds a delivery of each of the commit's `webhook_events` for each webhook that wants it.

    `head` is the commit's update of the session. If it matches no row, nothing is added.
    """
    events = (
        func.json_to_recordset(bindparam("webhook_events", type_=JSON))
        .table_valued(
            column("number", Integer), column("type", Text), column("send_index", Integer), column("silent", Boolean)
        )
        .render_derived(with_types=True)
    )
    wanted = select(head.c.session_id, webhooks.c.id, _new_id, *events.c["number", "type", "send_index"]).select_from(
        head.join(webhooks, (webhooks.c.tenant_id == head.c.tenant_id) & _is_enabled).join(
            events, (events.c.type == any_(webhooks.c.events)) & (webhooks.c.include_silent | ~events.c.silent)
        )
    )
    return insert(deliveries).from_select(_COLUMNS, wanted).cte("outbox")


async def add_child_ending(tx: Transaction, child_key: int) -> None:
    """Queue deliveries for the end of the send that a parent started in this child, unless the child is gone.

    The parent's own event normally reports a child's usage. This is for a child that ended after that event.
    """
    await tx.all(_ADD_CHILD_ENDING, child=child_key)
