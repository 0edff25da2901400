"""Reads a list, one page after another."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, Generic, TypeVar

from everloop_client.aio.transport import AsyncTransport
from everloop_client.request import Request

Item = TypeVar("Item")
Page = TypeVar("Page")

_LARGEST_PAGE = 1000


class AsyncPages(Generic[Item, Page]):
    """The items of a list, up to its `limit` if one was given. A page is fetched only when the loop reaches it."""

    def __init__(self, transport: AsyncTransport, request: Request, field: str) -> None:
        """`field` is where a page has its items."""
        self._field = field
        self._transport = transport
        self._request = request
        self._limit: int | None = request.query.get("limit")

    async def __aiter__(self) -> AsyncIterator[Item]:
        left = self._limit
        position: dict[str, str] = {}
        while True:
            page = await self._fetch(left, position)
            for item in page[self._field]:
                yield item
            left = None if left is None else left - len(page[self._field])
            if not page["next_cursor"] or (left is not None and left <= 0):
                return
            position = {"cursor": page["next_cursor"]}

    async def all(self) -> list[Item]:
        """Return the items as a list."""
        return [item async for item in self]

    async def page(self) -> Page:
        """Return the first page as the API gives it, with its `next_cursor`."""
        page: Page = await self._fetch(self._limit, {})
        return page

    async def _fetch(self, wanted: int | None, position: dict[str, str]) -> Any:
        size = {} if wanted is None else {"limit": min(wanted, _LARGEST_PAGE)}
        return await self._transport.json(replace(self._request, query={**self._request.query, **size, **position}))
