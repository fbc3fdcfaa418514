"""Fit a weighted text model, and calibrate it on texts that it has not seen.

Each class is set against the others by a linear support vector machine. Its features are scaled by
the square roots of the sizes of naive Bayes' log-count ratios (`_kernels/counting/margins.pyx`).
More machines, in the same passes, each leave out one fold of the texts. Their scores for those
texts set the factor and the shifts that turn the scores into log-odds.
"""

from typing import NamedTuple

import numpy as np

from ..._blending import fit_blend
from ..._kernels import float32
from ..._parallel import for_each, thread_count
from ..._types import Array
from ..reader import Texts, check_texts
from .features import TextFeatures
from .model import WeightedTerms

_N_FOLDS = 5
# Enough folds are held out to give this many texts, since more hardly change a calibration's few
# parameters. Further folds are held out while all the machines fit in 16 lanes, which is free.
_HELD_OUT_TEXTS = 1000
_FREE_MACHINES = 16
_MOST_CALIBRATION_SCORES = 2**18  # texts × classes, which bounds the calibration's time
# These were chosen on five public sets of short texts. More passes gained about 0.001 in accuracy.
_N_PASSES = 4
_COST = 0.8  # the machines' C
_SMOOTHING = 2.0  # the pseudo-count of a feature, shared between a class and the others
# The factor from scores to log-odds that is expected before any text is seen. It is 2 to 5 on
# those.
_TYPICAL_FACTOR = 3.0
_FACTOR_RANGE = 1e-3, 30.0


class WeightedFit(NamedTuple):
    """A model, and if asked for, each row's evidence from machines that never saw the row."""

    terms: WeightedTerms
    held_out_evidence: Array | None


class _Cases(NamedTuple):
    """The distinct pairs of a text and a label. So a weight of 2 is the same as a repeated row."""

    texts: Texts
    labels: Array
    weights: Array  # with a mean of 1, so that their scale does not matter
    of_row: Array  # each row's case, or -1 for a row of weight 0

    @staticmethod
    def of(texts: Texts, labels: Array, weights: Array | None) -> "_Cases":
        check_texts([text for text in texts if type(text) is not str])
        weights = np.ones(len(texts)) if weights is None else weights / weights.max()
        (rows,) = weights.nonzero()
        strings = [texts[row] for row in rows.tolist()]
        strings = [text if isinstance(text, str) else "" for text in strings]
        numbers: dict[tuple[object, int], int] = {}
        keys = zip(strings, labels[rows].tolist(), strict=True)
        of_row = np.full(len(texts), -1)
        of_row[rows] = [numbers.setdefault(key, len(numbers)) for key in keys]
        case_weights = np.bincount(of_row[rows], weights[rows])
        case_labels = np.array([label for _, label in numbers], np.int32)
        case_texts = [text for text, _ in numbers]
        return _Cases(case_texts, case_labels, case_weights / case_weights.mean(), of_row)


def fit_weighted_terms(
    texts: Texts,
    labels: Array,
    weights: Array | None,
    n_classes: int,
    n_threads: int | None,
    holds_out_all: bool = False,
    groups: Array | None = None,
) -> WeightedFit:
    """Fit the evidence in texts whose labels are positions among the classes.

    `groups` numbers each row's group, such as its author. A group's texts are held out together.
    """
    cases = _Cases.of(texts, labels, weights)
    n_cases = len(cases.texts)
    scored_classes = np.arange(1 if n_classes == 2 else 0, n_classes)
    width = len(scored_classes)
    features = TextFeatures.of(cases.texts, width, n_threads)

    # The texts' hashes stand in for a seed. Each class is dealt evenly among the folds.
    order = np.lexsort((features.fingerprints, cases.labels)).astype(np.int32)
    folds = np.empty(n_cases, np.int32)
    folds[order] = np.arange(n_cases) % _N_FOLDS
    if groups is not None:
        folds = _folds_by_group(cases, features.fingerprints, groups)
    n_folds = max(_FREE_MACHINES // width - 1, -(-_HELD_OUT_TEXTS * _N_FOLDS // n_cases))
    n_folds = _N_FOLDS if holds_out_all else min(n_folds, _N_FOLDS)
    coefficients, scores = _solve(features, cases, order, folds, n_folds, scored_classes, n_threads)

    # Calibrate. A class's only text cannot be scored fairly without it.
    scores = np.pad(scores, [(0, 0), (n_classes - width, 0)])
    has_terms = np.diff(features.rows.indptr) > 0
    is_fair = has_terms & (folds < n_folds) & (np.bincount(cases.labels)[cases.labels] > 1)
    sample = order[is_fair[order]]
    sample = sample[:: 1 + len(sample) * n_classes // _MOST_CALIBRATION_SCORES]
    (factor,), shifts = fit_blend(
        scores[None, sample],
        np.zeros(n_classes),
        cases.labels[sample],
        cases.weights[sample],
        _TYPICAL_FACTOR,
        _FACTOR_RANGE,
    )

    # The evidence is what the calibrated scores add to the training texts' own prior.
    prior = np.bincount(cases.labels, cases.weights, n_classes) / n_cases
    shifts -= np.log(np.where(prior > 0, prior, 1))
    intercepts = np.pad(coefficients[-1], (n_classes - width, 0))
    table = features.vectors @ (np.float32(factor) * coefficients[:-1])
    terms = WeightedTerms(
        features.words,
        features.pairs,
        features.runs,
        table,
        features.squares,
        shifts + factor * intercepts,
    )
    if not holds_out_all:
        return WeightedFit(terms, None)
    evidence = (factor * scores + shifts) * has_terms[:, None]
    return WeightedFit(terms, evidence[cases.of_row] * (cases.of_row >= 0)[:, None])


def _folds_by_group(cases: _Cases, fingerprints: Array, groups: Array) -> Array:
    """Deal the groups among the folds, by hashes of their texts, and return each case's fold.

    A case that is in several groups goes with the one that has the least hash.
    """
    has_case = cases.of_row >= 0
    case_of_row, group_of_row = cases.of_row[has_case], groups[has_case]
    group_hashes = np.zeros(group_of_row.max() + 1, fingerprints.dtype)
    np.add.at(group_hashes, group_of_row, fingerprints[case_of_row])
    case_hashes = np.full(len(fingerprints), group_hashes.max())
    np.minimum.at(case_hashes, case_of_row, group_hashes[group_of_row])
    ranks = np.unique_inverse(case_hashes).inverse_indices
    return (ranks % _N_FOLDS).astype(np.int32)


def _solve(
    features: TextFeatures,
    cases: _Cases,
    order: Array,
    folds: Array,
    n_folds: int,
    classes: Array,
    n_threads: int | None,
) -> tuple[Array, Array]:
    """Train a machine for each of the classes on all cases, and without each of the first folds.

    Returns the first machines' coefficients, of shape (n_features + 1, len(classes)), and the other
    machines' scores for the cases that they left out, of shape (n_cases, len(classes)).
    """
    random = np.random.default_rng(0)
    visits = np.concatenate([random.permutation(order) for _ in range(_N_PASSES)])
    # Each machine has a column of the results, and a fold that it leaves out, or -1.
    columns, left_out = np.divmod(np.arange(len(classes) * (n_folds + 1)), n_folds + 1)
    left_out -= 1
    coefficients = np.empty((features.rows.shape[1] + 1, len(classes)), np.float32)
    scores = np.zeros((len(folds), len(classes)))

    def solve_group(first: int) -> None:
        group = slice(first, first + float32.lanes)
        problems = float32.MarginProblems(
            features.rows,
            cases.labels,
            folds,
            cases.weights,
            classes[columns[group]],
            left_out[group],
        )
        weights, held_out = problems.solve(visits, _COST, _SMOOTHING)
        is_whole = left_out[group] < 0
        coefficients[:, columns[group][is_whole]] = weights[:, is_whole]
        rows, lanes = (folds[:, None] == left_out[group]).nonzero()
        scores[rows, columns[group][lanes]] = held_out[rows, lanes]

    for_each(solve_group, range(0, len(columns), float32.lanes), thread_count(n_threads))
    return coefficients, scores
