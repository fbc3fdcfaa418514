"""Leave-one-out scores of a sample of the training texts, which outlive the texts themselves.

`TextNB` chooses its smoothing and its calibration from these scores. Each class's sample is its
texts with the lowest fingerprints. So copies of a text are sampled together, the samples of batches
and shards can be joined, and a text that is unlearned can be found again.

A text's *fingerprint* is the sum of the hashes of its distinct terms, modulo 2³². Its *key* is its
label followed by its fingerprint.
"""

from dataclasses import fields, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from .._data.sparse import SparseRows
from .._kernels import float64
from .._kernels.text import Vocabulary, bag_fingerprints
from .._parallel import Block, Source, joined, row_cost
from .._record import AMOUNT, FINITE, Record, derived, saved
from .._types import Array
from .term_counts import TermCounts

# A sample has room for so many texts × alphas. Four times as many lowered the default model's mean
# log loss on seven public sets by only 0.008.
_ROOM = 4096
_FEWEST_IN_A_CLASS = 4  # a heuristic floor under a class's quota, where there are many classes
_MOST_TEXTS = (
    4096  # bounds the whole sample, which that floor alone would let grow with the classes
)
_LARGEST_COUNT = 1e30  # class counts are kept as float32, and this is within its range


def sample_keys(labels: Array, fingerprints: Array) -> Array:
    """Return keys that sort by label and then by fingerprint. Copies of a text have equal keys."""
    return labels.astype(np.int64) << 32 | fingerprints


def quota_for(n_classes: int, n_alphas: int) -> int:
    """Return the most texts that one class may have in a sample."""
    return max(_ROOM // n_alphas // n_classes, _FEWEST_IN_A_CLASS)


def _is_sampled(keys: Array, quota: int) -> Array:
    """Mark which of some sorted, distinct keys the sample has room for."""
    labels = keys >> 32
    rank_in_class = np.arange(len(keys)) - np.searchsorted(labels, labels)
    is_sampled = rank_in_class < quota
    if np.count_nonzero(is_sampled) > _MOST_TEXTS:
        fingerprints = keys & 0xFFFFFFFF
        is_sampled &= fingerprints < np.sort(fingerprints[is_sampled])[_MOST_TEXTS]
    return is_sampled


class DistinctTexts(NamedTuple):
    """Sampled texts as rows of counts, sorted by key. Each has the weight of all its copies."""

    rows: Block
    keys: Array

    @staticmethod
    def of(source: Source, term_hashes: Array, positions: Array, quota: int) -> "DistinctTexts":
        """Sample the texts of a source.

        `term_hashes` has the hash of each column's term. `positions` gives each of the source's
        labels its place among the model's classes.
        """
        merge = partial(_join_samples, quota)
        return source.apply(_sample_block, term_hashes, positions, quota, merge=merge)


def _keys_of_texts(block: Block, term_hashes: Array, positions: Array) -> Array:
    """Return the key of each text in a block."""
    assert block.labels is not None
    X = cast(SparseRows, block.X)
    columns = np.require(X.indices, np.int32, ["C", "ALIGNED"])
    starts = np.require(X.indptr, np.int64, ["C", "ALIGNED"])
    fingerprints = bag_fingerprints(term_hashes, columns, starts)
    return sample_keys(positions.take(block.labels), fingerprints)


def _sample_block(block: Block, term_hashes: Array, positions: Array, quota: int) -> DistinctTexts:
    return _sample_by_keys(block, _keys_of_texts(block, term_hashes, positions), quota)


def _join_samples(quota: int, first: DistinctTexts, second: DistinctTexts) -> DistinctTexts:
    rows = joined([first.rows, second.rows], first.rows.n_threads)
    return _sample_by_keys(rows, np.append(first.keys, second.keys), quota)


def _sample_by_keys(block: Block, keys: Array, quota: int) -> DistinctTexts:
    """Keep one copy of each text whose key is among its class's `quota` lowest."""
    has_weight = np.ones(len(keys), bool) if block.weights is None else block.weights > 0
    ordered = np.sort(keys[has_weight])
    distinct = ordered[np.diff(ordered, prepend=-1) > 0]
    chosen = distinct[_is_sampled(distinct, quota)]

    # Find every copy of the chosen texts: the rows whose keys reach no further than their class's.
    last_keys = np.full(1 + (keys.max(initial=0) >> 32), -1)  # by label
    np.maximum.at(last_keys, chosen >> 32, chosen)
    (copies,) = (has_weight & (keys <= last_keys[keys >> 32])).nonzero()

    text_of_copy = np.searchsorted(chosen, keys[copies])
    weights = np.bincount(text_of_copy, None if block.weights is None else block.weights[copies])
    one_copy = np.empty(len(chosen), np.intp)
    one_copy[text_of_copy] = copies
    labels = (chosen >> 32).astype(np.int32)
    rows = Block(block.X[one_copy], weights.astype(np.float64), labels, block.n_threads)
    return DistinctTexts(rows, chosen)


class HeldOutScores(Record):
    """The scores of the sampled texts, sorted by key. No term of any text is kept.

    Each text was scored by the model of all other texts, as it stood when that was learned.
    `evidence` has the shape (n_texts, n_alphas, n_classes), relative to the text's own class.
    """

    labels: Array = saved("labels", "n", "i", within=AMOUNT)
    fingerprints: Array = saved("fingerprints", "n", "u", within=(0, 2**32 - 1))
    weights: Array = saved("weights", "n", within=AMOUNT)  # of all its copies
    lengths: Array = saved("lengths", "n", within=AMOUNT)  # Σ x over its known terms
    evidence: Array = saved("evidence", "nak", within=FINITE)
    class_counts: Array = saved("class_counts", "nk", within=AMOUNT)  # of the model that scored it

    def is_sound(self) -> bool:
        is_in_order = (np.diff(self.keys) > 0).all()
        return bool(is_in_order and self.labels.max(initial=0) < self.evidence.shape[2])

    @derived
    def keys(self) -> Array:
        return sample_keys(self.labels, self.fingerprints)

    @property
    def quota(self) -> int:
        """The most texts that one class may have in this sample."""
        _, n_alphas, n_classes = self.evidence.shape
        return quota_for(n_classes, n_alphas)

    @derived
    def _last_fingerprints(self) -> list[int]:
        """By class, the highest fingerprint with which a text enters the sample."""
        k = self.evidence.shape[2]
        last = np.zeros(k, np.int64)
        np.maximum.at(last, self.labels, self.fingerprints)
        has_room = np.bincount(self.labels, minlength=k) < self.quota
        last[has_room] = 2**32
        return last.tolist()

    def admits(self, label: int, terms: Vocabulary) -> bool:
        """Return whether the text that has just these terms is in the sample, or would enter it."""
        fingerprint = sum(terms.fingerprints().tolist()) % 2**32
        return fingerprint <= self._last_fingerprints[label]

    def __getitem__(self, texts: Array) -> "HeldOutScores":
        return HeldOutScores(*(getattr(self, field.name)[texts] for field in fields(self)))

    @staticmethod
    def joined(parts: "list[HeldOutScores]") -> "HeldOutScores":
        """Join samples into one. Of several copies of a text, the first keeps its scores."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(HeldOutScores))
        whole = HeldOutScores(*map(np.concatenate, columns))
        keys, first_copies, text_of_copy, _ = np.unique_all(whole.keys)
        is_sampled = _is_sampled(keys, whole.quota)
        weights = np.bincount(text_of_copy, whole.weights).astype(np.float64)
        return replace(whole[first_copies[is_sampled]], weights=weights[is_sampled])

    def for_classes(self, positions: Array) -> "HeldOutScores":
        """Return the scores for other classes, given their positions here, or -1 if new.

        The texts of classes that are left out are dropped.
        """
        k = self.evidence.shape[2]
        is_known = positions >= 0
        new_labels = np.full(k, -1, np.int32)
        new_labels[positions[is_known]] = np.flatnonzero(is_known)
        kept = self[new_labels[self.labels] >= 0]
        return replace(
            kept,
            labels=new_labels[kept.labels],
            evidence=kept.evidence[:, :, positions] * is_known,
            class_counts=kept.class_counts[:, positions] * is_known,
        )

    def weights_of(self, keys: Array) -> Array:
        """Return the weight that the sample has for each key, which is 0 if it lacks the key."""
        places = np.searchsorted(self.keys, keys)
        is_found = np.append(self.keys, -1)[places] == keys  # a place may be just past the end
        return np.append(self.weights, 0)[places] * is_found

    def without(self, source: Source, term_hashes: Array, positions: Array) -> "HeldOutScores":
        """Subtract the weights of a source's texts, and drop the texts that have none left."""
        removed = source.apply(_weights_by_key, term_hashes, positions, self.keys)
        remaining = self.weights - removed
        is_left = remaining > 1e-9 * self.weights  # anything less is rounding error
        return replace(self, weights=remaining)[is_left]


def _weights_by_key(block: Block, term_hashes: Array, positions: Array, wanted: Array) -> Array:
    """Return the total weight of the block's texts for each of the sorted keys in `wanted`."""
    keys = _keys_of_texts(block, term_hashes, positions)
    places = np.searchsorted(wanted, keys)
    is_unwanted = np.append(wanted, -1)[places] != keys
    places[is_unwanted] = len(wanted)  # a spare bin, which is dropped
    return np.bincount(places, block.weights, len(wanted) + 1)[:-1]


class LeaveOneOut(NamedTuple):
    """A model that can score its own training texts as if it had never seen them."""

    variant: str
    terms: TermCounts
    class_count: Array
    alphas: Array  # the smoothings to try, of shape (n_alphas, n_classes)

    def scores(self, texts: DistinctTexts, counts: Array) -> HeldOutScores:
        """Score each text without itself. `counts` are the model's, in the texts' columns."""
        rows = texts.rows
        k = len(self.class_count)
        assert rows.labels is not None and rows.weights is not None
        evidence = np.zeros((rows.n_rows, len(self.alphas), k), np.float32)
        lengths = np.zeros(rows.n_rows)
        if rows.size:
            score = self._kernel(counts, rows.labels, rows.weights).score
            cost = row_cost(rows, k + 8, 4)
            rows.fill(score, rows.labels, rows.weights, evidence, lengths, cost=cost)

        # The model that scored a text lacks that text's weight in its class.
        class_counts = np.empty((rows.n_rows, k), np.float32)
        class_counts[:] = self.class_count.clip(0, _LARGEST_COUNT)
        own_counts = (self.class_count[rows.labels] - rows.weights).clip(0, _LARGEST_COUNT)
        class_counts[np.arange(rows.n_rows), rows.labels] = own_counts
        fingerprints = texts.keys.astype(np.uint32)
        return HeldOutScores(
            rows.labels, fingerprints, rows.weights, lengths, evidence, class_counts
        )

    def _kernel(self, counts: Array, labels: Array, weights: Array) -> float64.HeldOutTerms:
        """Build the kernel that scores texts with these labels and weights.

        `sizes` and `log_absences` each have two versions: for a class as it is, and for a class
        that has lost a text. They differ only in the Bernoulli variant.
        """
        terms = self.terms
        k = len(self.class_count)
        sizes = np.stack([terms.totals, terms.totals])
        log_absences = np.zeros((2, *self.alphas.shape))  # Σ log(absences + alpha) over all terms
        if self.variant == "bernoulli":
            # A class loses the mean weight of its texts, so that its absent terms are summed once.
            n_texts = np.maximum(np.bincount(labels, None, k), 1)
            mean_weights = np.bincount(labels, weights, k) / n_texts
            sizes = np.stack([self.class_count, np.maximum(self.class_count - mean_weights, 0)])
            for c, class_term_counts in enumerate(terms.flat.counts):
                values, n_equal = np.unique_counts(class_term_counts)
                absent = np.maximum(sizes[:, c, None, None] - values, 0) + self.alphas[:, c, None]
                log_absences[:, :, c] = (np.log(absent) * n_equal).sum(axis=2)
        name = terms.weighting.name
        mean_length = float(terms.weighting.scale) if name == "length" else 1.0
        return float64.HeldOutTerms(
            counts, self.alphas, self.variant, sizes, log_absences, terms.n_terms, name, mean_length
        )
