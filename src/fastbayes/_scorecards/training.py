"""The whole fit of a scorecard: from rows of any weights to a model with all its terms."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data.containers import as_array, open_column
from .._data.labels import read_labels
from .._data.reader import Batch
from .._data.weights import read_weights
from .._families.model import Model
from .._parallel import Source
from .._tables.bins import n_fine_bins
from .._tables.schema import Schema
from .._types import Array, Data
from .dispersion import Dispersions, group_dispersion, residual_dispersion
from .fit import ScorecardRules, fit_scorecard
from .scorecard import Scorecard
from .texts import with_texts, without_texts


class GroupedRows(NamedTuple):
    """Each row's label, weight and group, in memory."""

    labels: Array
    weights: Array
    groups: Array

    @staticmethod
    def of(groups: Data, y: Data, sample_weight: Data | None, n_rows: int) -> "GroupedRows":
        values = as_array(groups)
        if values.shape != (n_rows,):
            raise ValueError(f"groups has shape {values.shape}, but X has {n_rows} rows.")
        codes, levels = open_column("groups", values).levels()
        if np.array([level is None for level in [*levels, None]])[codes].any():
            raise ValueError("groups has missing values. Give each such row a group of its own.")
        _, labels = read_labels(y, n_rows)
        weights = read_weights(sample_weight, n_rows)
        return GroupedRows(labels, np.ones(n_rows) if weights is None else weights, codes)

    def widened(self, dispersions: Dispersions) -> Dispersions:
        """Return the dispersions, raised by as much as the labels within a group agree."""
        by_class = dispersions.by_class
        weights = self.weights / by_class[self.labels]
        excess = group_dispersion(self.labels, weights, self.groups, len(by_class))
        return Dispersions(by_class * excess)


def fit_to_observations(
    batch: Batch,
    read: Callable[[float], Batch],
    class_count: Array,
    rules: ScorecardRules,
    grouped: GroupedRows | None,
) -> Scorecard:
    """Fit a scorecard with the weights rescaled, so that they count independent observations.

    The number of bins depends on the number of observations. If the rescaling changes it,
    `read(weight_unit)` reads the table again, given the weight of one observation.
    """

    def fit(dispersions: Dispersions) -> tuple[Source, Schema, Model[Scorecard]]:
        """Return the rescaled rows, their schema, and the model of all but their texts."""
        n_observed = class_count / dispersions.by_class
        source, schema, _ = batch
        if schema.bins and n_fine_bins(n_observed.sum()) != n_fine_bins(class_count.sum()):
            source, schema, _ = read(float(class_count.sum() / n_observed.sum()))
        source = dispersions.divide_weights(source)
        scorecard = fit_scorecard(*without_texts(source, schema), n_observed, rules)
        return source, schema, Model(scorecard, n_observed / n_observed.sum())

    dispersions = Dispersions.of(*without_texts(batch.source, batch.layout), len(class_count))
    if grouped is not None:
        dispersions = grouped.widened(dispersions)
    source, schema, model = fit(dispersions)
    if dispersions.may_hide_copies:
        excess = residual_dispersion(without_texts(source, schema)[0], model)
        if excess > 1:
            dispersions = Dispersions(dispersions.by_class * excess)
            source, schema, model = fit(dispersions)

    scorecard = model.family
    if schema.text_keys:
        groups = None if grouped is None else grouped.groups[grouped.weights > 0]
        scorecard = with_texts(scorecard, source, schema, groups)
    if scorecard.counts is not None:  # users know their own weights, and not the observations
        scorecard = replace(scorecard, counts=scorecard.counts * dispersions.by_class)
    return scorecard.without_unused_aspects()
