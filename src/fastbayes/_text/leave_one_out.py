"""Leave-one-out scores of a sample of the training texts, which outlive the texts themselves.

`TextNB` chooses its smoothing and its calibration from these scores. Each class's sample is its
texts with the lowest fingerprints. So copies of a text are sampled together, the samples of batches
and shards can be joined, and a text that is unlearned can be found again.
"""

from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._kernels import float64
from .._kernels.text import Vocabulary, bag_fingerprints
from .._parallel import Block, Source, joined, row_cost
from .._record import AMOUNT, FINITE, Record, derived, saved
from .._types import Array
from .term_counts import TermCounts

if TYPE_CHECKING:
    from .._kernels.vector import HeldOutTerms

# A sample has room for so many texts × alphas. Four times as many lowered the default model's mean
# log loss on seven public sets by only 0.008.
_ROOM, _FEWEST_IN_A_CLASS, _MOST_TEXTS = 4096, 4, 4096
_LARGEST_COUNT = 1e30  # within float32's range


def keys_of(labels: Array, fingerprints: Array) -> Array:
    """Numbers that sort by label and then by fingerprint, and are equal for copies of a text."""
    return labels.astype(np.int64) << 32 | fingerprints


def quota_for(n_classes: int, n_alphas: int) -> int:
    """The most texts of one class in a sample."""
    return max(_ROOM // n_alphas // n_classes, _FEWEST_IN_A_CLASS)


def _is_sampled(keys: Array, quota: int) -> Array:
    """Marks those of some sorted, distinct keys that the sample has room for."""
    labels = keys >> 32
    is_sampled = np.arange(len(keys)) - np.searchsorted(labels, labels) < quota
    if np.count_nonzero(is_sampled) > _MOST_TEXTS:
        fingerprints = keys & 0xFFFFFFFF
        is_sampled &= fingerprints < np.sort(fingerprints[is_sampled])[_MOST_TEXTS]
    return is_sampled


class DistinctTexts(NamedTuple):
    """Texts as counts, in the order of their keys. Each has the weight of all its copies."""

    rows: Block
    keys: Array

    @staticmethod
    def of(source: Source, term_prints: Array, positions: Array, quota: int) -> "DistinctTexts":
        """A sample. `positions` gives each of the source's labels its place among the classes."""
        merge = partial(_joined_samples, quota)
        return source.apply(_sample_of, term_prints, positions, quota, merge=merge)


def _keys_in(block: Block, term_prints: Array, positions: Array) -> Array:
    X: Any = block.X
    numbers = np.require(X.indices, np.int32, ["C", "ALIGNED"])
    starts = np.require(X.indptr, np.int64, ["C", "ALIGNED"])
    fingerprints = bag_fingerprints(term_prints, numbers, starts)
    return keys_of(positions.take(block.labels), fingerprints)  # type: ignore[arg-type]


def _sample_of(block: Block, term_prints: Array, positions: Array, quota: int) -> DistinctTexts:
    return _sampled(block, _keys_in(block, term_prints, positions), quota)


def _joined_samples(quota: int, first: DistinctTexts, second: DistinctTexts) -> DistinctTexts:
    rows = joined([first.rows, second.rows], first.rows.n_threads)
    return _sampled(rows, np.append(first.keys, second.keys), quota)


def _sampled(block: Block, keys: Array, quota: int) -> DistinctTexts:
    has_weight = np.ones(len(keys), bool) if block.weights is None else block.weights > 0
    ordered = np.sort(keys[has_weight])
    distinct = ordered[np.diff(ordered, prepend=-1) > 0]
    chosen = distinct[_is_sampled(distinct, quota)]

    last_keys = np.full(1 + (keys.max(initial=0) >> 32), -1)  # by label
    np.maximum.at(last_keys, chosen >> 32, chosen)
    (copies,) = (has_weight & (keys <= last_keys[keys >> 32])).nonzero()
    places = np.searchsorted(chosen, keys[copies])
    weights = np.bincount(places, None if block.weights is None else block.weights[copies])
    one_copy = np.empty(len(chosen), np.intp)
    one_copy[places] = copies
    labels = (chosen >> 32).astype(np.int32)
    rows = Block(block.X[one_copy], weights.astype(np.float64), labels, block.n_threads)
    return DistinctTexts(rows, chosen)


class HeldOutScores(Record):
    """For each sampled text, in the order of the keys: its scores under the model of all the other
    texts, as that was when the text was learned. No term of the text is kept."""

    labels: Array = saved("labels", "n", "i", within=AMOUNT)
    fingerprints: Array = saved("fingerprints", "n", "u", within=(0, 2**32 - 1))
    weights: Array = saved("weights", "n", within=AMOUNT)  # of all its copies
    lengths: Array = saved("lengths", "n", within=AMOUNT)  # Σ x over its known terms
    evidence: Array = saved("evidence", "nak", within=FINITE)  # by alpha and class, less its own
    class_counts: Array = saved("class_counts", "nk", within=AMOUNT)  # of the model that scored it

    def is_sound(self) -> Any:
        is_in_order = (np.diff(self.keys) > 0).all()
        return is_in_order and self.labels.max(initial=0) < self.evidence.shape[2]

    @derived
    def keys(self) -> Array:
        return keys_of(self.labels, self.fingerprints)

    @property
    def quota(self) -> int:
        _, n_alphas, n_classes = self.evidence.shape
        return quota_for(n_classes, n_alphas)

    @derived
    def _last_fingerprints(self) -> list[int]:
        """By class, the highest that a text may have to enter the sample."""
        k = self.evidence.shape[2]
        last = np.zeros(k, np.int64)
        np.maximum.at(last, self.labels, self.fingerprints)
        last[np.bincount(self.labels, minlength=k) < self.quota] = 2**32
        return last.tolist()

    def admits(self, label: int, terms: Vocabulary) -> bool:
        """Whether the text that has just these terms is in the sample, or would enter it."""
        return sum(terms.fingerprints().tolist()) % 2**32 <= self._last_fingerprints[label]

    def __getitem__(self, texts: Array) -> "HeldOutScores":
        return HeldOutScores(*(getattr(self, field.name)[texts] for field in fields(self)))

    @staticmethod
    def joined(parts: "list[HeldOutScores]") -> "HeldOutScores":
        """One sample. Of several copies of a text, the first keeps its scores."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(HeldOutScores))
        whole = HeldOutScores(*map(np.concatenate, columns))
        keys, firsts, places, _ = np.unique_all(whole.keys)
        is_sampled = _is_sampled(keys, whole.quota)
        weights = np.bincount(places, whole.weights).astype(np.float64)
        return replace(whole[firsts[is_sampled]], weights=weights[is_sampled])

    def over(self, positions: Array) -> "HeldOutScores":
        """For other classes, by their positions among these. -1 is a new one."""
        k = self.evidence.shape[2]
        new_labels = np.full(k, -1, np.int32)
        new_labels[positions[positions >= 0]] = np.flatnonzero(positions >= 0)
        kept = self[new_labels[self.labels] >= 0]
        return replace(
            kept,
            labels=new_labels[kept.labels],
            evidence=kept.evidence[:, :, positions] * (positions >= 0),
            class_counts=kept.class_counts[:, positions] * (positions >= 0),
        )

    def weights_of(self, keys: Array) -> Array:
        """The weight that it has of each key."""
        places = np.searchsorted(self.keys, keys)
        return np.append(self.weights, 0)[places] * (np.append(self.keys, -1)[places] == keys)

    def without(self, source: Source, term_prints: Array, positions: Array) -> "HeldOutScores":
        """Less the texts of a source."""
        left = self.weights - source.apply(_weights_by_key, term_prints, positions, self.keys)
        return replace(self, weights=left)[left > 1e-9 * self.weights]


def _weights_by_key(block: Block, term_prints: Array, positions: Array, wanted: Array) -> Array:
    keys = _keys_in(block, term_prints, positions)
    places = np.searchsorted(wanted, keys)
    places[np.append(wanted, -1)[places] != keys] = len(wanted)
    return np.bincount(places, block.weights, len(wanted) + 1)[:-1]


class LeaveOneOut(NamedTuple):
    """A model that can score its own training texts as if it had never seen them."""

    variant: str
    terms: TermCounts
    class_count: Array
    alphas: Array  # the smoothings to try × classes

    def scores(self, texts: DistinctTexts, counts: Array) -> HeldOutScores:
        """`counts` are the model's, for the texts' columns."""
        rows, k = texts.rows, len(self.class_count)
        assert rows.labels is not None and rows.weights is not None
        evidence = np.zeros((rows.n_rows, len(self.alphas), k), np.float32)
        lengths = np.zeros(rows.n_rows)
        if rows.size:
            score = self._kernel(counts, rows.labels, rows.weights).score
            cost = row_cost(rows, k + 8, 4)
            rows.fill(score, rows.labels, rows.weights, evidence, lengths, cost=cost)
        class_counts = np.empty((rows.n_rows, k), np.float32)
        class_counts[:] = self.class_count.clip(0, _LARGEST_COUNT)
        own_counts = (self.class_count[rows.labels] - rows.weights).clip(0, _LARGEST_COUNT)
        class_counts[np.arange(rows.n_rows), rows.labels] = own_counts
        fingerprints = texts.keys.astype(np.uint32)
        return HeldOutScores(
            rows.labels, fingerprints, rows.weights, lengths, evidence, class_counts
        )

    def _kernel(self, counts: Array, labels: Array, weights: Array) -> "HeldOutTerms":
        terms, k = self.terms, len(self.class_count)
        sizes, log_absences = np.stack([terms.totals] * 2), np.zeros((2, *self.alphas.shape))
        if self.variant == "bernoulli":
            # A class loses the mean weight of its texts, so that its absent terms are summed once.
            usual = np.bincount(labels, weights, k) / np.maximum(np.bincount(labels, None, k), 1)
            sizes = np.stack([self.class_count, np.maximum(self.class_count - usual, 0)])
            for c, own in enumerate(terms.flat.counts):
                values, n_equal = np.unique_counts(own)
                absent = np.maximum(sizes[:, c, None, None] - values, 0) + self.alphas[:, c, None]
                log_absences[:, :, c] = (np.log(absent) * n_equal).sum(axis=2)
        name, scale = terms.weighting.name, terms.weighting.scale
        mean_length = float(scale) if name == "length" else 1.0
        return float64.HeldOutTerms(
            counts, self.alphas, self.variant, sizes, log_absences, terms.n_terms, name, mean_length
        )
