"""From a `random_state` argument to a generator."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ._types import Seed


class _NoEntropy(np.random.bit_generator.ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return [1] * n_words


def generator_for(seed: Seed) -> np.random.RandomState:
    """`RandomState(seed)` first hashes fresh entropy into a state that it then overwrites, which
    takes longer than a small fit. This one gives the same draws."""
    if not isinstance(seed, int | Integral):
        return check_random_state(seed)
    random = np.random.RandomState(np.random.MT19937(_NoEntropy()))  # type: ignore[arg-type]
    random.seed(seed)
    return random
