"""Lay out the parameters of a Gaussian or t mixture for people to read."""

import numpy as np

from .._data.arrays import Columns
from .._display import title
from .._families.gaussians.multivariate import Gaussians
from .._families.gaussians.student import Students
from .._families.model import Model
from .._families.noise import NoisyModel
from .._tables.summary import Summary, SummaryRows, lay_out_summary
from .._types import Array

_MOST_CORRELATED_COLUMNS = 8  # with more, their pairs would swamp the table


def gaussian_summary(model: Model[Gaussians], columns: Columns, name: str) -> Summary:
    """Return each column's means and standard deviations or scales, and any correlations."""
    family = model.family
    k, d = family.means.shape
    keys = list(range(d)) if columns.names is None else columns.names.tolist()
    deviations = np.sqrt(np.broadcast_to(family.kind.variances(family.covariances), (k, d)))
    spread = "scale" if isinstance(family, Students) else "sd"
    shows_correlations = family.kind.has_products and d <= _MOST_CORRELATED_COLUMNS

    figures: SummaryRows = {}
    if isinstance(family, Students):
        figures["(tails)"] = [["degrees of freedom", *family.component_dofs.tolist()]]
    for column, key in enumerate(keys):
        rows = [("mean", family.means[:, column]), (spread, deviations[:, column])]
        for other in range(column if shows_correlations else 0):
            covariances = family.kind.as_matrices(family.covariances, k, d)[:, column, other]
            correlations = covariances / deviations[:, column] / deviations[:, other]
            rows.append((f"correlation with {title(keys[other])}", correlations))
        figures[key] = [[label, *values.tolist()] for label, values in rows]

    shown = dict(figures)
    for column, key in enumerate(keys):
        means = _shown_means(family.means[:, column], deviations[:, column])
        shown[key] = [["mean", *means], *figures[key][1:]]

    heading = f"{name}, covariance_type={family.kind.argument!r}"
    if isinstance(model, NoisyModel):
        heading += f", and noise with the weight {model.noise.share:.3g}"
    names = [f"component {index}" for index in range(k)]
    weights = ["weight", *model.shares[:k].tolist()]
    return lay_out_summary(heading, names, weights, figures, shown, "others")


def _shown_means(means: Array, deviations: Array) -> list[str]:
    """Format means with four digits, or with enough to show a tenth of the least deviation."""
    size = max(np.abs(means).max() / deviations.min(), 1)
    digits = min(max(4, int(np.log10(size)) + 3), 15)
    return [f"{mean:.{digits}g}" for mean in means.tolist()]
