"""What stays with some rows between passes. It can be rebuilt, so it never travels."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from .._kernels.encoding import fingerprint

T = TypeVar("T")


class Memo:
    is_lean = False  # whether the rows come and go, so that little may be kept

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

    def borrowed(self, block: T) -> T:
        """The block, as an entry may hold it."""
        return block


class LeanMemo(Memo):
    """For rows that are computed anew for each pass. It must not keep them alive, and it is void
    if they come back in another order, as they do from a shuffle."""

    is_lean = True
    _borrowed: Any = None
    _mark: object = None

    def borrowed(self, block: T) -> T:
        self._borrowed = self._borrowed or block
        return self._borrowed

    @contextmanager
    def beside(self, block: Any) -> Iterator[None]:
        mark = _mark_of(block) if self.entries else None
        if mark != self._mark:
            self.entries.clear()
        self._lend(block.X, block.weights)
        try:
            yield
        finally:
            self._lend(None, None)
            self._mark = (mark or _mark_of(block)) if self.entries else None

    def _lend(self, X: Any, weights: Any) -> None:
        if self._borrowed:
            self._borrowed.X, self._borrowed.weights = X, weights


def _mark_of(block: Any) -> list[int]:
    """Pickle finds the arrays in any kind of rows, and does not copy those that are contiguous."""
    buffers: list[pickle.PickleBuffer] = []
    rest = pickle.dumps((block.X, block.weights), 5, buffer_callback=buffers.append)
    return [fingerprint(rest), *(fingerprint(buffer.raw()) for buffer in buffers)]
