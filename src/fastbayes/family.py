"""The base class for a distribution of your own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._types import Array

__all__ = ["Family"]


class Family(ABC):
    """A distribution for one numeric column, written in NumPy.

    Name an instance in the `column_kinds` of `MixedNB` or `Mixture`. Its parameters must follow
    from the means of some functions of the values, which is what lets batches, threads and
    shards merge. No method ever sees a gap. Methods may be called from several threads at once.
    """

    @abstractmethod
    def statistics(self, x: Array) -> Array:
        """For n values, an n × m array of the functions whose means decide the parameters.

        Raise `ValueError` for a value that the distribution cannot take.
        """

    @abstractmethod
    def estimate(self, means: Array) -> Mapping[str, float]:
        """One class's or component's parameters by name, from its m weighted means."""

    @abstractmethod
    def log_density(self, x: Array, *args: Any, **parameters: Any) -> Array:
        """The log-density of each of n values. The parameters are passed by name."""

    def sample(self, n: int, random: np.random.RandomState, *args: Any, **parameters: Any) -> Array:
        """Draw n values. Only `Mixture.sample` needs it."""
        raise NotImplementedError(f"{type(self).__name__} does not define 'sample'.")

    def __eq__(self, other: object) -> bool:
        """Families are equal if their class and their settings are."""
        return (
            type(self) is type(other)
            and vars(self).keys() == vars(other).keys()
            and all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"
