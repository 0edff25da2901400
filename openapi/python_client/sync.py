"""Turns the source of the async client into that of the sync one."""

import re

_REWRITES = {
    r"\basync (?=def |with |for )|\bawait ": "",
    r"\bAsync(?=[A-Z])|\basync_(?=[a-z])": "",
    r"\b__a(enter|exit|iter)__\b": r"__\1__",
    r"\ba(close|closing|read)\b": r"\1",
    r"\beverloop_client\.aio\b": "everloop_client.generated.sync",
    r"\beverloop_client\.generated\.operations\b": "everloop_client.generated.sync.operations",
}


def without_async(source: str) -> str:
    for pattern, replacement in _REWRITES.items():
        source = re.sub(pattern, replacement, source)
    return source
