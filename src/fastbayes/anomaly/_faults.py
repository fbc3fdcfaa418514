"""Identical faulty rows among the normal ones."""

import numpy as np

from .._kernels.encoding import encode_items
from .._types import Array


def without_faults(
    training: Array, held_out: Array, words: Array, rate: float
) -> tuple[Array, Array]:
    """Training keeps none. The held-out rows keep no more than their fair share, because by
    chance they may hold so many that one becomes the threshold."""
    faults = _repeated_faults(np.concatenate([training, held_out])[:, ~words], rate)
    in_training, in_held_out = np.split(faults, [len(training)])
    surplus = in_held_out & (np.cumsum(in_held_out) > np.ceil(faults.mean() * len(held_out)))
    return training if in_training.all() else training[~in_training], held_out[~surplus]


def _repeated_faults(numbers: Array, rate: float) -> Array:
    """Marks the copies of a row that are rarer than the rate, if it lies beyond nearly all others.

    A stuck sensor or a default value would otherwise widen its columns, and win a component.
    """
    if not numbers.size:
        return np.zeros(len(numbers), bool)
    codes, _ = encode_items(np.ascontiguousarray(numbers).view(f"V{8 * numbers.shape[1]}").ravel())
    copies = np.bincount(codes)[codes]
    ordered, n_present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    skipped = (n_present * min(rate, 0.25)).astype(np.intp)
    low, high = (ordered[at, np.arange(len(at))] for at in (skipped, n_present - 1 - skipped))
    beyond = ((numbers < low) | (numbers > high)).any(axis=1)
    return beyond & (copies > 1) & (copies < rate * len(numbers))
