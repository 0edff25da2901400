"""When an input arrived."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class Arrival:
    """When an input arrived, as the model is told it.

    It holds the time zone that the session had then, so that a later change rewrites no earlier part of a prompt.
    """

    at: datetime
    timezone: str | None = None
    due_at: datetime | None = None
    """For a timer's input, when it was due."""
