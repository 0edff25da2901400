"""The JSON forms of Python's values, for the body of a request and for the result of a client tool."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any
from uuid import UUID

from everloop_client.errors import InvalidArgument


def encode(value: Any) -> str:
    """Write a value as JSON, with times, dataclasses and Pydantic models in their usual forms."""
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"), default=_simpler)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidArgument(f"The value cannot be sent as JSON: {error}") from None


def whole_json(value: Any) -> Any:
    """Return a copy that JSON can hold, in which NaN, the infinities and all keys are text. Raise if there is none."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [whole_json(item) for item in value]
    if not isinstance(value, dict):
        return whole_json(_simpler(value))
    pairs = [[whole_json(key), whole_json(item)] for key, item in value.items()]
    by_text = {key if isinstance(key, str) else json.dumps(key): item for key, item in pairs}
    return by_text if len(by_text) == len(pairs) else pairs


def _simpler(value: Any) -> Any:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID | Decimal | Path):
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} has no JSON form")
