"""What stays with some rows between passes. It can be rebuilt, so it never travels."""

from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self.entries: dict[Any, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def leave(self, value: object, run: bytes) -> None:
        """For the next pass of a run. There is room for one value of each type."""
        self.entries[type(value)] = value, run

    def take(self, kind: type[T], run: bytes) -> T | None:
        """Out of the memo, so that a pass which fails leaves nothing half done there."""
        value, owner = self.entries.pop(kind, (None, None))
        return value if owner == run else None
