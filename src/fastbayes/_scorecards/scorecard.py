"""A fitted scorecard: a table for each term, whose entries add up to the classes' scores."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from .._families.distribution import Distribution
from .._kernels import Density, Kernels, Scorer
from .._kernels.binning import Placer
from .._record import AMOUNT, Record, derived, saved
from .._tables.aspects import Aspect
from .._tables.bins import Bins
from .._tables.encoding import EncodedTable
from .._tables.kinds.text import texts_in
from .._tables.levels import Levels
from .._tables.schema import Schema
from .._types import Array, Rows
from .axes import Axis
from .cells import CellLayout, width_for
from .text_term import TextTerm


class BinEncoder(Record):
    """Turns a table's rows of codes into a matrix of bins, of shape (n_rows, n_axes)."""

    schema: Schema = saved()
    axes: tuple[Axis, ...] = saved("axes", own="bc")

    def is_sound(self) -> bool:
        has_codes = all(group.has_levels for group in self.schema.groups[: self.n_coded_groups])
        n_codes = self.schema.n_codes
        return has_codes and all(len(axis.places) == n_codes[axis.column] + 2 for axis in self.axes)

    @derived
    def n_coded_groups(self) -> int:
        """The number of the schema's groups that come before any texts."""
        return len(self.schema.groups) - len(self.schema.text_keys)

    @derived
    def keys(self) -> list[Hashable]:
        """The name or position of each axis' column, or the name of its aspect."""
        keys = list(self.schema.coding)
        return [keys[axis.column] for axis in self.axes]

    @derived
    def sizes(self) -> Array:
        """Each axis' number of bins."""
        return np.array([len(axis.shares) for axis in self.axes], np.int64)

    @derived
    def kernel(self) -> Placer:
        """The compiled encoder, which finds each column by its group and its position in that."""
        location_of = {
            key: (group_number, position)
            for group_number, group in enumerate(self.schema.groups)
            for position, key in enumerate(group.keys)
        }
        return Placer([location_of[key] for key in self.keys], [axis.places for axis in self.axes])

    def __call__(self, X: Rows) -> Array:
        return self.kernel(cast(EncodedTable, X).matrices[: self.n_coded_groups], X.shape[0])


class Term(NamedTuple):
    """One term of a scorecard, as it is shown to users."""

    name: Hashable
    axes: tuple[int, ...]  # the numbers of its one or two axes
    scores: Array  # by the bins of each axis, and then by class
    # Only a scorecard of two classes has these.
    counts: Array | None  # the training weights, laid out like the scores
    deviations: Array | None  # the posterior standard deviations of the log-odds, by the bins


class Scorecard(Distribution):
    """An additive model of the classes' scores. The sum of its terms stands for a log-density."""

    encoder: BinEncoder = saved()
    n_classes: int = saved("n_components", "k")
    term_axes: Array = saved("term_axes", "t2", "i", within=AMOUNT)  # as in `CellLayout`
    table: Array = saved("term_scores", "lv", within=(-1e6, 1e6))  # of shape (n_cells, width)
    term_sizes: Array = saved("term_sizes", "t", within=AMOUNT)  # mean absolute scores
    texts: tuple[TextTerm, ...] = saved("texts", own="tv", default=())  # one for each text column
    # By cell, as `Term` describes them.
    counts: Array | None = saved("cell_counts", "l2", within=AMOUNT, default=None)
    deviations: Array | None = saved("cell_deviations", "l", within=AMOUNT, default=None)

    def is_sound(self) -> bool:
        """Check the axes by building their kernel, which raises if they are inconsistent."""
        text_keys = tuple(self.schema.keys[text.column] for text in self.texts)
        has_sound_axes = not self.encoder.axes or bool(self.encoder.kernel)
        return has_sound_axes and text_keys == self.schema.text_keys

    @property
    def schema(self) -> Schema:
        return self.encoder.schema

    @derived
    def layout(self) -> CellLayout:
        return CellLayout(self.encoder.sizes, self.term_axes)

    def densities(self, kernels: Kernels, sparse: bool) -> list[Density]:
        given = kernels.GivenScores(self.n_classes)
        if not len(self.term_axes):
            return [given]
        cells = kernels.CellScores(self.layout.kernel, self.table, self.n_classes)
        return [cells, given] if self.texts else [cells]

    def write(self, scorer: Scorer, output: str, X: Rows, out: Array) -> int:
        """Bin the rows, and have the scorer fill `out`. Without terms, every score is 0."""
        if len(self.term_axes) and not self.texts:
            return scorer.evaluate(self.encoder(X), output, out)
        given = np.zeros((len(out), self.n_classes))
        for text, cells in self._with_cells(X):
            given += text.scores(cells, skipped=0)
        inputs = (self.encoder(X), given) if len(self.term_axes) else given
        return scorer.evaluate(inputs, output, out)

    def _with_cells(self, X: Rows) -> Iterator[tuple[TextTerm, list[object]]]:
        """Pair each text term with its column of the encoded rows."""
        matrices = cast(EncodedTable, X).matrices[self.encoder.n_coded_groups :]
        return zip(self.texts, map(texts_in, matrices), strict=False)

    def scaled(self, factors: Array) -> "Scorecard":
        """Return a scorecard in which each term's table is multiplied by its factor."""
        if not len(factors):
            return self
        by_cell = np.repeat(factors, self.layout.shapes.prod(axis=1))
        return replace(
            self,
            table=self.table * by_cell[:, None],
            term_sizes=self.term_sizes * factors,
            deviations=None if self.deviations is None else self.deviations * by_cell,
        )

    def without_unused_aspects(self) -> "Scorecard":
        """Return the same scorecard, which no longer encodes the aspects that no term reads."""
        schema, axes = self.schema, self.encoder.axes
        used = sorted({axis.column for axis in axes if axis.column >= schema.count})
        aspects = tuple(schema.aspects[column - schema.count] for column in used)
        moved = {column: schema.count + number for number, column in enumerate(used)}
        axes = tuple(replace(axis, column=moved.get(axis.column, axis.column)) for axis in axes)
        return replace(self, encoder=BinEncoder(replace(schema, aspects=aspects), axes))

    @property
    def operations(self) -> float:
        """A rough cost for each value and class, which sets the length of blocks."""
        return 16 * (1 + len(self.term_axes) + 1000 * len(self.texts)) / max(self.schema.count, 1)

    @derived
    def terms(self) -> list[Term]:
        """The terms, each with a name of its own and a score for every class."""
        if not len(self.term_axes):
            return []
        keys = self.encoder.keys
        table = self.table
        if width_for(self.n_classes) < self.n_classes:  # the first class's 0 is not stored
            table = np.hstack([np.zeros_like(table), table])
        taken_names = set(self.schema.coding)
        terms = []
        for (first, second), end in zip(self.term_axes.tolist(), self.layout.ends, strict=True):
            axes = (first,) if first == second else (first, second)
            name = keys[first]
            if first != second:
                name = f"{keys[first]} × {keys[second]}"
                while name in taken_names:
                    name += "'"
                taken_names.add(name)
            shape = self.encoder.sizes[list(axes)]
            cells = np.arange(end - shape.prod(), end).reshape(shape)
            counts = None if self.counts is None else self.counts[cells]
            deviations = None if self.deviations is None else self.deviations[cells]
            terms.append(Term(name, axes, table[cells], counts, deviations))
        return terms

    @property
    def strongest_terms(self) -> list[Term]:
        """The terms, in falling order of their mean absolute scores."""
        return [self.terms[term] for term in np.argsort(-self.term_sizes, kind="stable")]

    @derived
    def pairs(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """The two columns of each pair's term, by the term's name."""
        keys = self.encoder.keys
        return {
            term.name: tuple(keys[axis] for axis in term.axes)
            for term in self.terms
            if len(term.axes) == 2
        }

    @derived
    def added_terms(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """The terms of aspects and of pairs, each with the keys of what it reads."""
        aspects = {aspect.key for aspect in self.schema.aspects}
        of_aspects = {term.name: (term.name,) for term in self.terms if term.name in aspects}
        return {**of_aspects, **self.pairs}

    def complete_columns(self, total_weight: float) -> list[Hashable]:
        """Return the columns that have a term, and that had no missing value in training."""
        keys_and_axes = zip(self.encoder.keys, self.encoder.axes, strict=True)
        complete = dict.fromkeys(key for key, axis in keys_and_axes if not axis.has_missing)
        return [key for key in complete if key in self.schema.kind_of]

    def known(self, axis: int) -> Bins | Levels | Aspect:
        """Return the bins or the levels that an axis' column is coded by."""
        return self.schema.coding[self.encoder.keys[axis]]

    def terms_by_name(self, X: EncodedTable, components: Array) -> Iterator[tuple[Hashable, Array]]:
        """Yield each term's name and its scores for the rows, with NaN where it is skipped.

        `components` has the classes to score, and broadcasts against the rows.
        """
        for text, cells in self._with_cells(X):
            scores = text.scores(cells, skipped=np.nan)
            yield self.schema.keys[text.column], scores[np.arange(len(cells)), components]
        if not self.terms:
            return
        bins = self.encoder(X).T
        skipped_bins = self.encoder.sizes - 1
        for name, axes, scores, _, _ in self.terms:
            is_skipped = np.any([bins[axis] == skipped_bins[axis] for axis in axes], axis=0)
            yield name, np.where(is_skipped, np.nan, scores[*bins[list(axes)], components])

    def word_evidence(self, key: Hashable, text: str) -> tuple[list[str], Array]:
        """Return the words of one column's text, and their scores of shape (n_classes, n_words)."""
        return self.texts[self.schema.text_keys.index(key)].word_evidence(text)

    @derived
    def importances(self) -> Array:
        """Each column's share of the terms' sizes. A pair gives half to either column."""
        keys = self.schema.keys
        sources = [
            *range(len(keys)),
            *(keys.index(aspect.source) for aspect in self.schema.aspects),
        ]
        column_of_axis = np.array([sources[axis.column] for axis in self.encoder.axes], np.intp)
        columns = column_of_axis[self.term_axes].ravel()
        totals = np.bincount(columns, np.repeat(self.term_sizes, 2), self.schema.count)
        totals = totals.astype(np.float64)  # with no terms, they are integers
        for text in self.texts:
            totals[text.column] = 2 * text.size
        return totals / (totals.sum() or 1.0)
