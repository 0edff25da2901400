"""Counts how often something happened in the last minute, across all processes."""

from hashlib import sha256

from sqlalchemy import text

from everloop.domain.jsontext import dump
from everloop.store.database import Executor
from everloop.store.query import Bookkeeping, Query

# A row keeps one count for each second, with the time of its latest event, so its size does not grow with the rate.
_RECENT = "unnest(rate.times, rate.counts) AS second (time, count) WHERE time > clock_timestamp() - interval '1 minute'"
_ADD = Bookkeeping(
    text(f"""
        INSERT INTO everloop.rates AS rate VALUES (:subject, ARRAY[clock_timestamp()], ARRAY[1])
        ON CONFLICT (subject) DO UPDATE SET (times, counts) = (
            SELECT array_agg(time), array_agg(count) FROM (
                SELECT max(time) AS time, sum(count) AS count
                FROM (SELECT time, count FROM {_RECENT} UNION ALL SELECT clock_timestamp(), 1) AS events
                GROUP BY date_trunc('second', time)
            ) AS seconds
        )
        WHERE (SELECT sum(count) >= CAST(:most AS integer) FROM {_RECENT}) IS NOT TRUE
        RETURNING 1
    """)
)
_SECONDS_TO_WAIT = Query(
    text(f"""
        SELECT (SELECT 60 - extract(epoch FROM clock_timestamp() - min(time)) FROM {_RECENT})
        FROM everloop.rates AS rate WHERE subject = :subject
    """)
)
_DELETE_IDLE = Query(
    text(f"""
        DELETE FROM everloop.rates WHERE subject IN (
            SELECT subject FROM everloop.rates AS rate WHERE NOT EXISTS (SELECT FROM {_RECENT}) FOR UPDATE SKIP LOCKED
        )
    """)
)


def subject_of(*names: str | None) -> str:
    """Return the key under which something is counted. It is a hash, so no user's id outlives that user's deletion."""
    return sha256(dump(names).encode()).hexdigest()[:32]


async def add(db: Executor, subject: str, most: int | None) -> float | None:
    """Count one event. If the last minute already has `most`, count nothing and return the seconds to wait.

    Inside a transaction, this locks the subject until the end, and a rollback takes the event back.
    """
    if await db.all(_ADD, subject=subject, most=most):
        return None
    row = await db.first(_SECONDS_TO_WAIT, subject=subject)
    return float(row[0] or 1) if row else 1


async def delete_idle(db: Executor) -> None:
    """Delete the subjects that had no event in the last minute."""
    await db.all(_DELETE_IDLE)
