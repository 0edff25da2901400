# Written by openapi/generate.py from aio/pages.py. Do not edit.
"""Reads a list, one page after another."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Generic, TypeVar

from everloop_client.generated.sync.transport import Transport
from everloop_client.request import Request

Item = TypeVar("Item")
Page = TypeVar("Page")

_LARGEST_PAGE = 1000


class Pages(Generic[Item, Page]):
    """The items of a list, up to its `limit` if one was given. A page is fetched only when the loop reaches it."""

    def __init__(self, transport: Transport, request: Request, field: str) -> None:
        """`field` is where a page has its items."""
        self._field = field
        self._transport = transport
        self._request = request
        self._limit: int | None = request.query.get("limit")

    def __iter__(self) -> Iterator[Item]:
        left = self._limit
        position: dict[str, str] = {}
        while True:
            page = self._fetch(left, position)
            for item in page[self._field]:
                yield item
            left = None if left is None else left - len(page[self._field])
            if not page["next_cursor"] or (left is not None and left <= 0):
                return
            position = {"cursor": page["next_cursor"]}

    def all(self) -> list[Item]:
        """Return the items as a list."""
        return [item for item in self]

    def page(self) -> Page:
        """Return the first page as the API gives it, with its `next_cursor`."""
        page: Page = self._fetch(self._limit, {})
        return page

    def _fetch(self, wanted: int | None, position: dict[str, str]) -> Any:
        size = {} if wanted is None else {"limit": min(wanted, _LARGEST_PAGE)}
        return self._transport.json(replace(self._request, query={**self._request.query, **size, **position}))
