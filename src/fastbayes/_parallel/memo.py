"""A cache that stays with a block's rows between passes."""

from typing import Any, Self, TypeVar

T = TypeVar("T")


class Memo:
    """Values that can be rebuilt from a block's rows, and so are left out when it is pickled.

    `Block.kept` stores what follows from the rows alone. `leave` and `take` carry the state of one
    run, such as k-means' labels, from one pass to the next.
    """

    def __init__(self) -> None:
        self.entries: dict[object, Any] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()

    def leave(self, value: object, run: bytes) -> None:
        """Store a value for the next pass of a run. There is room for one value of each type."""
        self.entries[type(value)] = value, run

    def take(self, kind: type[T], run: bytes) -> T | None:
        """Remove and return the value of this type, or return None if the run did not leave one.

        It is removed so that a pass which fails leaves nothing half done in the memo.
        """
        value, owner = self.entries.pop(kind, (None, None))
        return value if owner == run else None
