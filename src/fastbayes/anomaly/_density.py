"""The log-density by which a detector with an `estimator` scores rows."""

from dataclasses import replace

import numpy as np

from .._families.gaussians.multivariate import Gaussians
from .._families.gaussians.student import Students
from .._families.model import Model
from .._families.noise import NoisyModel
from .._record import Record, saved
from .._tables.distribution import TableDistribution
from .._tables.schema import Schema
from .._types import Array, Shaped
from ._matrix import is_categorical, to_parts
from ._ranges import float32_tolerance


def with_unseen_as_evidence(model: Model[TableDistribution]) -> Model[TableDistribution]:
    """Return a model in which an unseen level is improbable, and not treated as missing."""
    smoothing = model.family.smoothing
    alpha = smoothing.alpha or 1e-10  # without smoothing, an unseen level would be impossible
    smoothing = replace(smoothing, alpha=alpha, unseen_is_evidence=True)
    return Model(replace(model.family, smoothing=smoothing), model.prior)


class MixtureDensity(Record):
    """The mean log-density of some Gaussian mixtures, plus that of some mixtures of tables.

    A new fit has only one mixture. A model from an earlier release may have both kinds, and then
    the mixtures of tables add only the log-probability of the levels given the numbers.
    """

    schema: Schema = saved()
    gaussians: tuple[NoisyModel | Model[Gaussians] | Model[Students], ...] = saved(
        "gaussian_mixtures", own="kd"
    )
    gaussian_columns: Array = saved("gaussian_columns", "c", "i")
    tables: tuple[Model[TableDistribution], ...] = saved("table_mixtures", own="k")
    constants: Array = saved("constants", "d")  # each column's only value, or NaN
    log_change: float = saved("log_change")  # is added to the score for each changed constant

    def is_sound(self) -> bool:
        n_columns = len(self.constants)
        n_gaussian = len(self.gaussian_columns)
        return (
            bool(np.isin(self.gaussian_columns, np.arange(n_columns)).all())
            and sum(len(group.keys) for group in self.schema.groups) == n_columns
            and all(model.family.means.shape[1] == n_gaussian for model in self.gaussians)
            and all(model.family.schema.kinds == self.schema.kinds for model in self.tables)
        )

    def cost(self, rows: Shaped) -> float:
        """Estimate the work of scoring one row. A mixture of tables may be evaluated twice."""
        return sum(model.cost(rows) for model in self.gaussians + 2 * self.tables) + 50

    def log_density(self, rows: Array) -> Array:
        """Return the log-density of each row, on the columns that it has."""
        is_changed = np.abs(rows - self.constants) > float32_tolerance(self.constants)
        scores = is_changed.sum(axis=1) * self.log_change
        if self.gaussians:
            covers_all = len(self.gaussian_columns) == rows.shape[1]
            numbers = rows if covers_all else rows[:, self.gaussian_columns]
            scores += _mean_log_density(self.gaussians, numbers)
        if self.tables:
            scores += _mean_log_density(self.tables, to_parts(rows, self.schema))
        if self.gaussians and self.tables:
            # log p(levels | numbers) = log p(levels, numbers) - log p(numbers)
            numbers = np.where(is_categorical(self.schema), np.nan, rows)
            marginal = _mean_log_density(self.tables, to_parts(numbers, self.schema))
            scores -= np.where(np.isfinite(marginal), marginal, 0)
        return scores

    def expected(self, rows: Array, columns: Array, reference: Array) -> Array:
        """Predict the missing value `rows[i, columns[i]]` of each row, as a mean or a level.

        The Gaussians give a conditional mean. For any other column, the `reference` rows vote,
        weighted by how likely they are to share the row's component.
        """
        values = self.constants[columns].copy()
        is_gaussian = np.isin(columns, self.gaussian_columns)
        if is_gaussian.any():
            numbers = rows[is_gaussian][:, self.gaussian_columns]
            total = sum(
                model.family.conditionals(model.log_prior, numbers)[0] for model in self.gaussians
            )
            positions = np.searchsorted(self.gaussian_columns, columns[is_gaussian])
            sums = np.asarray(total)[np.arange(len(numbers)), positions]
            values[is_gaussian] = sums / len(self.gaussians)

        has_levels = is_categorical(self.schema)
        remaining = np.flatnonzero(np.isnan(values))
        similarities = self._co_membership(rows[remaining], reference)
        for row, similarity in zip(remaining, similarities, strict=True):
            column = columns[row]
            is_present = ~np.isnan(reference[:, column])
            if not is_present.any():
                continue
            observed = reference[is_present, column]
            weights = similarity[is_present] + 1e-300
            if has_levels[column]:
                values[row] = np.bincount(observed.astype(np.intp), weights).argmax()
            else:
                values[row] = np.average(observed, weights=weights)
        return values

    def _co_membership(self, rows: Array, reference: Array) -> Array:
        """Return how much likelier than chance each row and reference row share a component."""
        shared = np.zeros((len(rows), len(reference)))
        if not len(rows):
            return shared
        for model in self.tables:
            posteriors = model.evaluate(to_parts(rows, self.schema), "probability", 1)
            of_reference = model.evaluate(to_parts(reference, self.schema), "probability", 1)
            lifts = posteriors / np.maximum(model.prior, 1e-9)
            shared += np.einsum("ic,jc->ij", lifts, of_reference)
        return shared


def _mean_log_density(
    models: tuple[Model[Gaussians] | Model[TableDistribution], ...], rows: Shaped
) -> Array:
    """Return each row's log-density, averaged over the models."""
    total = np.zeros(rows.shape[0])
    for model in models:
        total += model.evaluate(rows, "log_density", 1)
    return total / len(models)
