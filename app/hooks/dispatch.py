"""Running a point's hooks, in order, until one answers with an action."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from app.domain.errors import SendFailed, describe
from app.hooks.points import Action, Point

P = TypeVar("P", bound=Point)
Hook = Callable[[P], Action | Awaitable[Action | None] | None]


class Hooks:
    def __init__(self, by_point: dict[type[Point], tuple[Hook[Any], ...]] | None = None) -> None:
        self._by_point = by_point or {}

    def plus(self, point: type[P], hook: Hook[P]) -> "Hooks":
        return Hooks({**self._by_point, point: (*self._by_point.get(point, ()), hook)})

    def watch(self, *points: type[Point]) -> bool:
        return any(point in self._by_point for point in points)

    def may_wait(self, point: Point) -> bool:
        """A plain function returns at once, so the loop need not commit before it."""
        return any(map(inspect.iscoroutinefunction, self._by_point.get(type(point), ())))

    async def fire(self, point: Point) -> Action | None:
        for hook in self._by_point.get(type(point), ()):
            try:
                action = hook(point)
                if inspect.isawaitable(action):
                    action = await action
            except SendFailed:
                raise
            except Exception as error:
                raise SendFailed("hook_failed", f"A {point.name} hook failed: {describe(error)}") from error
            if action is None:
                continue
            if not isinstance(action, point.actions):
                raise SendFailed("hook_failed", f"A {point.name} hook answered {action!r}, which it may not.")
            return action
        return None
