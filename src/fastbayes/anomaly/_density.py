"""The log-density that a detector ranks rows by, over cells."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._families.gaussians.multivariate import Gaussians
from .._families.model import Model
from .._families.noise import NoisyModel
from .._record import Record, saved
from .._tables.distribution import TableDistribution
from .._tables.schema import Schema
from .._types import Array
from ._cells import is_categorical, to_parts
from ._ranges import float32_blur


def with_unseen_as_evidence(model: Model[TableDistribution]) -> Model[TableDistribution]:
    smoothing = model.family.smoothing
    smoothing = replace(smoothing, alpha=smoothing.alpha or 1e-10, unseen_is_evidence=True)
    return Model(replace(model.family, smoothing=smoothing), model.prior)


class Ensemble(Record):
    """The mean log-density of some Gaussian mixtures, plus that of some mixtures of tables.

    A new fit has one. Where an earlier release's has both, the second kind only adds the levels
    given the numbers.
    """

    schema: Schema = saved()
    gaussians: tuple[NoisyModel | Model[Gaussians], ...] = saved("gaussian_mixtures", own="kd")
    columns: Array = saved("gaussian_columns", "c", "i")  # those that the Gaussians cover
    tables: tuple[Model[TableDistribution], ...] = saved("table_mixtures", own="k")
    constants: Array = saved("constants", "d")  # each column's only value, or NaN
    log_change: float = saved("log_change")  # what another value in such a column costs

    def is_sound(self) -> Any:
        d, kinds = len(self.constants), self.schema.kinds
        return (
            np.isin(self.columns, np.arange(d)).all()
            and sum(len(group.keys) for group in self.schema.groups) == d
            and all(it.family.means.shape[1] == len(self.columns) for it in self.gaussians)
            and all(it.family.schema.kinds == kinds for it in self.tables)
        )

    def cost(self, cells: Any) -> float:
        return sum(model.cost(cells) for model in self.gaussians + 2 * self.tables) + 50

    def log_density(self, cells: Array) -> Array:
        blur = float32_blur(self.constants)
        scores = (np.abs(cells - self.constants) > blur).sum(axis=1) * self.log_change
        if self.gaussians:
            numbers = cells if len(self.columns) == cells.shape[1] else cells[:, self.columns]
            scores += _mean_log_density(self.gaussians, numbers)
        if self.tables:
            scores += _mean_log_density(self.tables, to_parts(cells, self.schema))
        if self.gaussians and self.tables:
            numbers = np.where(is_categorical(self.schema), np.nan, cells)
            given = _mean_log_density(self.tables, to_parts(numbers, self.schema))
            scores -= np.where(np.isfinite(given), given, 0)
        return scores

    def expected(self, rows: Array, columns: Array, reference: Array) -> Array:
        """For each row, the mean or the likeliest level of one column, in which it has a gap."""
        values = self.constants[columns].copy()
        covered = np.isin(columns, self.columns)
        if covered.any():
            numbers = rows[covered][:, self.columns]
            means = sum(m.family.conditionals(m.log_prior, numbers)[0] for m in self.gaussians)
            at = np.arange(len(numbers)), np.searchsorted(self.columns, columns[covered])
            values[covered] = np.asarray(means)[at] / len(self.gaussians)
        words = is_categorical(self.schema)
        rest = np.flatnonzero(np.isnan(values))
        for at_row, weights in zip(rest, self._co_membership(rows[rest], reference), strict=True):
            seen = reference[:, columns[at_row]]
            seen, weights = seen[~np.isnan(seen)], weights[~np.isnan(seen)] + 1e-300
            if len(seen) and words[columns[at_row]]:
                values[at_row] = np.bincount(seen.astype(np.intp), weights).argmax()
            elif len(seen):
                values[at_row] = np.average(seen, weights=weights)
        return values

    def _co_membership(self, rows: Array, reference: Array) -> Array:
        """How much likelier than chance it is that a row and a reference row share a component."""
        shared = np.zeros((len(rows), len(reference)))
        for model in self.tables if len(rows) else ():
            own, other = (
                model.evaluate(to_parts(cells, self.schema), "probability", 1)
                for cells in (rows, reference)
            )
            shared += np.einsum("ic,jc->ij", own / np.maximum(model.prior, 1e-9), other)
        return shared


def _mean_log_density(models: tuple[Model[Any], ...], rows: Any) -> Array:
    total = np.zeros(rows.shape[0])
    for model in models:
        total += model.evaluate(rows, "log_density", 1)
    return total / len(models)
