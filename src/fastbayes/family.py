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
    shards merge. No method ever sees a missing value. Methods may be called from several threads
    at once.

    Examples
    --------
    >>> import numpy as np
    >>> from fastbayes import Family, MixedNB
    >>> class Exponential(Family):
    ...     def statistics(self, x):
    ...         return x[:, None]
    ...     def estimate(self, means):
    ...         return {"rate": 1 / means[0]}
    ...     def log_density(self, x, rate):
    ...         return np.log(rate) - rate * x
    >>> waits = [[0.5], [1.5], [8.0], [12.0]]
    >>> labels = ["fast", "fast", "slow", "slow"]
    >>> model = MixedNB(column_kinds={0: Exponential()}).fit(waits, labels)
    >>> model.predict([[0.7], [9.0]]).tolist()
    ['fast', 'slow']
    """

    @abstractmethod
    def statistics(self, x: Array) -> Array:
        """Return the sufficient statistics of n values, as an n × m array.

        Raise `ValueError` for a value that the distribution cannot take.
        """

    @abstractmethod
    def estimate(self, means: Array) -> Mapping[str, float]:
        """Return one class's or component's parameters by name, from its m weighted means."""

    @abstractmethod
    def log_density(self, x: Array, *args: Any, **parameters: Any) -> Array:
        """Return the log-density of each of n values. The parameters are passed by name."""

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
