"""Fit a scorecard: first a term for each column, and then terms for the best pairs of columns.

The model is a multinomial logistic regression on binned columns:

    score[class] = log prior[class] + Σ over the terms of table[the row's cell, class].

The gradient of its log-likelihood in a cell is the class's observed count there, which is naive
Bayes' statistic, less the count that the model expects. So each step of the fit is one pass that
counts. `fit_scorecard` goes through these stages:

1. Choose the columns that can have a term (`columns`), and replace their values by bins (`axes`).
   If the user asks for few bins or for directions, first fits give the axes those (`shapes`).
2. Fit a term for each column (`terms`) by L-BFGS (`descent`), under Gaussian priors whose variances
   are learned as well (`shrinkage`). Then zero the terms that could be noise. Their columns may
   still enter pairs.
3. Find the pairs of columns whose counts that model predicts worst (`pairs`), add a term for each,
   and fit all terms together.
4. If stages 2 and 3 ran on a sample, take the last steps on all the rows.
5. Work out the intervals (`review.intervals`). Share the intercept out among the terms, and drop
   the terms that are all zero.
"""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import NamedTuple

import numpy as np

from .._data.chunked import ConvertedRows
from .._estimator.arguments import generator_for
from .._kernels import float64
from .._parallel import Block, Source
from .._tables.bins import Bins
from .._tables.encoding import EncodedTable
from .._tables.schema import Schema
from .._types import Array
from .axes import TrainingAxis
from .cells import BinnedRows, CellLayout, width_for
from .columns import aspect_axes, usable_axes
from .pairs import best_pairs
from .review.intervals import score_deviations
from .scorecard import BinEncoder, Scorecard
from .shapes import in_direction, merged
from .terms import TrainableTerms

# The most scores (cells × width) in a model. It bounds memory: a fit holds some twenty numbers for
# each score.
MOST_SCORES = 2**24

# The limits below are heuristics, chosen on public tables. A round is a few L-BFGS steps. Taking
# few rounds saves time, and also keeps wide tables from overfitting.
_ROUNDS_WITHOUT_PAIRS = 8  # the most rounds in stage 2
_ROUNDS_WITH_PAIRS = 8  # the most rounds in stage 3
_LAST_ROUNDS = 2  # the most rounds after sampling or pruning
_MOST_PAIRED_COLUMNS = 64  # bounds the search for pairs, whose cost is quadratic in the columns
_FEWEST_BINS_IN_A_PAIR = 4  # along each axis of a pair's table, however few the rows
_MOST_BINS_IN_A_PAIR = 24  # along each axis of a pair's table, however many the rows
_FEWEST_LEVELS_IN_A_PAIR = 16  # a category may always have so many levels there
_MOST_LEVELS_IN_A_PAIR = 128
_LEAST_INFORMATION = 1e-6  # of a bin, so that an empty one has a weight too
_SAMPLED_ROWS = 2**17  # the usual size of the sample on which a large table is mostly fitted
_FEWEST_MINORITY_ROWS = 2**13  # the sample grows until it expects so many outside the largest class


class ScorecardRules(NamedTuple):
    """What the user asks of a scorecard."""

    max_pairs: int
    max_bins: int | None
    # By column: 1 or -1, for one whose scores may only rise or fall.
    directions: Mapping[Hashable, int]


def fit_scorecard(
    source: Source, schema: Schema, class_count: Array, rules: ScorecardRules
) -> Scorecard:
    """Fit a scorecard to labelled rows of codes, whose weights count observations.

    `class_count` is each class's total weight.
    """
    n_classes = len(class_count)
    width = width_for(n_classes)
    if np.count_nonzero(class_count) < 2:
        return _scorecard_without_terms(schema, n_classes)

    # Stage 1. A column has a fine axis for its own term, and a coarse one for use in pairs.
    fine_axes = usable_axes(source, schema, preferred=rules.directions) + [
        each
        for each in aspect_axes(source, schema, n_classes)
        if schema.aspects[each.axis.column - schema.count].source not in rules.directions
    ]
    n_bins, n_levels = _sizes_in_a_pair(class_count.sum(), width)
    max_pairs = min(rules.max_pairs, _room_for_pairs(fine_axes, n_classes, n_bins, n_levels))
    sample = _sample(source, class_count)
    early_rows = source if sample is None else sample
    fine_axes = _shaped_axes(fine_axes, early_rows, schema, class_count, rules)
    if not fine_axes:
        return _scorecard_without_terms(schema, n_classes)
    coarse_axes = [fine.coarsened(n_bins, n_levels) for fine in fine_axes] if max_pairs else []
    encoder = BinEncoder(schema, tuple(each.axis for each in fine_axes + coarse_axes))
    rows = _binned_rows(early_rows, encoder, n_classes)

    # Stage 2. Pruning disturbs the terms that remain, so those must be fitted again.
    terms = TrainableTerms(fine_axes, encoder.sizes, width)
    needs_refit = terms.optimise_and_prune(rows, _ROUNDS_WITHOUT_PAIRS)

    # Stage 3.
    if max_pairs:
        table = terms.table
        bases = _bases_for_pairs(fine_axes, coarse_axes, terms.layout.by_term(table))
        pairs = best_pairs(rows, terms.layout, table, bases)[:max_pairs]
        if pairs:
            terms.add_pairs(pairs, bases)
            terms.optimise(rows, _ROUNDS_WITH_PAIRS)
            needs_refit = False

    # Stage 4.
    if sample is not None:
        rows = _binned_rows(source, encoder, n_classes)
        needs_refit = True
    if needs_refit:
        terms.optimise(rows, _LAST_ROUNDS)

    # Stage 5.
    terms.keep_directions(fine_axes)
    counts = deviations = None
    if n_classes == 2:
        counts = rows.counts_of_both_classes(terms.layout)
        deviations = score_deviations(terms, fine_axes, rows)
    return _finished_scorecard(encoder, terms.layout, terms.table, n_classes, counts, deviations)


def _shaped_axes(
    axes: list[TrainingAxis],
    source: Source,
    schema: Schema,
    class_count: Array,
    rules: ScorecardRules,
) -> list[TrainingAxis]:
    """Return the axes with their bins merged and their shapes fixed, as far as the rules ask."""
    codings = list(schema.coding.values())

    def preliminary_fit() -> Iterator[tuple[TrainingAxis, Array, Array, int]]:
        """Yield each axis, its value bins' scores and information, and its direction or 0.

        The scores of an axis that has a direction are made monotone.
        """
        encoder = BinEncoder(schema, tuple(each.axis for each in axes))
        rows = _binned_rows(source, encoder, len(class_count))
        terms = TrainableTerms(axes, encoder.sizes, width_for(len(class_count)))
        terms.optimise(rows, _ROUNDS_WITHOUT_PAIRS)
        layout, table = terms.layout, terms.table
        _, (_, variances) = rows.expected_counts(layout, table, layout, with_variances=True)
        by_term = zip(axes, layout.by_term(table), layout.by_term(variances), strict=True)
        for each, (scores,), (by_class,) in by_term:
            n_bins = len(each.axis.value_shares)
            information = by_class[:n_bins].sum(axis=1) + _LEAST_INFORMATION
            direction = rules.directions.get(codings[each.axis.column].key, 0)
            shaped = in_direction(scores[:n_bins], information, direction)
            yield each, shaped, information, direction

    def has_given_edges(each: TrainingAxis) -> bool:
        coding = codings[each.axis.column]
        return isinstance(coding, Bins) and coding.is_given

    if axes and (max_bins := rules.max_bins):
        axes = [
            each
            if has_given_edges(each)
            else merged(each, scores, information, max_bins, class_count.sum())
            for each, scores, information, _ in preliminary_fit()
        ]
    if axes and rules.directions:
        axes = [
            each._replace(monotone_curve=scores[:, 0] - scores[0, 0]) if direction else each
            for each, scores, _, direction in preliminary_fit()
        ]
    return axes


def _room_for_pairs(axes: list[TrainingAxis], n_classes: int, n_bins: int, n_levels: int) -> int:
    """Return how many pairs fit within `MOST_SCORES`. Raise if the columns alone exceed it."""
    n_column_cells = sum(len(fine.axis.shares) for fine in axes)
    n_spare_cells = MOST_SCORES // width_for(n_classes) - n_column_cells
    if n_spare_cells < 0:
        raise ValueError(
            f"y has {n_classes} classes, and classes times bins may not exceed {MOST_SCORES}. Drop "
            "the columns with the most levels, or use MixedNB."
        )
    if len(axes) < 2:
        return 0
    longest_axis = max(n_bins, n_levels) + 2  # with the bins for missing and for skipped values
    return n_spare_cells // longest_axis**2


def _sizes_in_a_pair(n_observations: float, width: int) -> tuple[int, int]:
    """Return the most bins and levels of a coarse axis. Rows raise them, and classes lower them.

    The exponents are heuristics. The 1e-6 keeps rounding in the weights from changing the result.
    """
    supported_by_rows = max(n_observations**0.4 + 1e-6, _FEWEST_BINS_IN_A_PAIR)
    n_bins = int(min(supported_by_rows, _MOST_BINS_IN_A_PAIR / width**0.15))
    # Levels cannot be joined as neighbours can. They are kept while a cell has two observations.
    n_levels = int(
        min(sqrt(n_observations / 2 / width) + 1e-6, _MOST_LEVELS_IN_A_PAIR / sqrt(width))
    )
    return n_bins, max(n_levels, n_bins, _FEWEST_LEVELS_IN_A_PAIR)


def _sample(source: Source, class_count: Array) -> Block | None:
    """Return a random sample for the early stages, or None if they should see all the rows."""
    minority_share = 1 - class_count.max() / class_count.sum()
    size = max(_SAMPLED_ROWS, _FEWEST_MINORITY_ROWS / max(minority_share, 1e-9))
    saves_little = source.n_weighted_rows < 2 * size
    is_too_large = size > 8 * _SAMPLED_ROWS  # a sample is copied into memory
    if saves_little or is_too_large:
        return None
    return source.sample(int(size), generator_for(0))


def _binned_rows(source: Source, encoder: BinEncoder, n_classes: int) -> BinnedRows:
    """Return the source's rows with a bin for each axis in place of their codes."""
    return BinnedRows.of(source.mapped(partial(_binned_block, encoder)), n_classes)


def _binned_block(encoder: BinEncoder, block: Block) -> Block:
    """Bin a block's rows: at once if they are in memory, and else whenever they are read."""
    X = encoder(block.X) if isinstance(block.X, EncodedTable) else ConvertedRows(block.X, encoder)
    return replace(block, X=X)


def _bases_for_pairs(
    fine_axes: list[TrainingAxis], coarse_axes: list[TrainingAxis], tables: list[Array]
) -> dict[int, float64.Basis]:
    """Return the coarse bases of the columns whose own terms vary most, by the axes' numbers.

    `tables` has each column's fitted term. Coarse axes are numbered after all the fine ones.
    """
    variances = []
    for fine, table in zip(fine_axes, tables, strict=True):
        shares = fine.axis.shares[:, None]
        means = (shares * table).sum(axis=1)
        variances.append((shares * (table - means) ** 2).sum())
    strongest = np.argsort(variances, kind="stable")[-_MOST_PAIRED_COLUMNS:]

    bases = {}
    for position in sorted(strongest.tolist()):
        basis, _ = coarse_axes[position].basis(in_pair=True)
        is_free = fine_axes[position].monotone_curve is None  # a pair could undo a direction
        if len(basis) and is_free:
            bases[len(fine_axes) + position] = basis
    return bases


def _scorecard_without_terms(schema: Schema, n_classes: int) -> Scorecard:
    """Return the scorecard that gives every row the prior."""
    return Scorecard(
        encoder=BinEncoder(schema, ()),
        n_classes=n_classes,
        term_axes=np.zeros((0, 2), np.intp),
        table=np.zeros((0, width_for(n_classes))),
        term_sizes=np.zeros(0),
    )


def _finished_scorecard(
    encoder: BinEncoder,
    layout: CellLayout,
    table: Array,
    n_classes: int,
    counts: Array | None,
    deviations: Array | None,
) -> Scorecard:
    """Turn the fitted table into a scorecard whose terms each mean something by themselves.

    The fit keeps the intercept in the first term. Here it is shared out among all terms in
    proportion to their variances, as it is in naive Bayes. So a skipped term says nothing, and a
    row whose terms are all skipped gets the prior. `table` is changed in place.
    """
    tables = layout.by_term(table)
    # Of the first term's basis functions, only the intercept reaches its last, skipped bin.
    intercept = table[layout.ends[0] - 1].copy()
    tables[0] -= intercept

    variances = np.zeros(len(tables))
    mean_sizes = np.zeros(len(tables))
    for term, (first, second) in enumerate(layout.term_axes.tolist()):
        scores = tables[term]
        if n_classes > 2:  # only the differences between the classes' scores matter
            scores -= scores.mean(axis=2, keepdims=True)
        cell_shares = encoder.axes[second].shares[:, None]
        if first != second:
            cell_shares = cell_shares * encoder.axes[first].shares[:, None, None]
        variances[term] = (cell_shares * scores**2).sum()
        mean_sizes[term] = (cell_shares * np.abs(scores)).sum() / scores.shape[2]

    for scores, share in zip(tables, variances / (variances.sum() or 1), strict=True):
        n_first_bins = max(len(scores) - 1, 1)  # the skipped bin of either axis stays at 0
        scores[:n_first_bins, :-1] += share * intercept

    (kept_terms,) = np.nonzero(mean_sizes)
    if not len(kept_terms):
        return _scorecard_without_terms(encoder.schema, n_classes)
    kept_axes, renumbered_axes = np.unique(layout.term_axes[kept_terms], return_inverse=True)
    kept_cells = np.repeat(mean_sizes > 0, layout.shapes.prod(axis=1))
    return Scorecard(
        encoder=BinEncoder(encoder.schema, tuple(encoder.axes[axis] for axis in kept_axes)),
        n_classes=n_classes,
        term_axes=renumbered_axes.reshape(-1, 2),
        table=table[kept_cells],
        term_sizes=mean_sizes[kept_terms],
        counts=None if counts is None else counts[kept_cells],
        deviations=None if deviations is None else deviations[kept_cells],
    )
