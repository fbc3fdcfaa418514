"""Draw a mixture's components, and the criterion by which it chose their number."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from scipy import stats

from .._display import COLOURS, GREY, add_legend
from .._families.gaussians.student import LARGEST_DOF, Students
from .._types import Array, Data
from ..mixture import GaussianMixture, Mixture, StudentMixture
from ..mixture._gaussians.base import BaseGaussianMixture
from ._common import axes_or_new, check_type, choose_columns
from ._points import array_points

# A curve is drawn through this many points, which is enough to look smooth.
_CURVE_POINTS = 400
_OUTSIDE_ELLIPSE = 0.05  # the share of a component that its ellipse leaves out


def mixture(
    model: BaseGaussianMixture[Any],
    X: Data,
    *,
    columns: Sequence[str | int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a mixture's components, over a histogram of one column or as ellipses over two.

    Each ellipse holds 95% of its component.

    Parameters
    ----------
    model : GaussianMixture, BayesianGaussianMixture or StudentMixture
        A fitted mixture.
    X : array or frame of shape (n_samples, n_features)
        The rows to draw. Of very many, a random sample is drawn.
    columns : sequence of str or int, default=None
        The names or positions of one or two columns. By default, the first two.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from fastbayes import GaussianMixture, plot
    >>> X = np.random.RandomState(0).normal(size=(200, 2))
    >>> X[:50] += 10
    >>> ax = plot.mixture(GaussianMixture(2, random_state=0).fit(X), X)
    >>> len(ax.patches)  # an ellipse for each component
    2
    """
    check_type(model, BaseGaussianMixture)
    fitted = model._fitted().model
    ax = axes_or_new(ax)
    points = array_points(model, X)
    positions = choose_columns(points.names, columns, ax)

    # The marginal of a Gaussian has the chosen entries of its mean and of its covariance.
    family = fitted.family
    n_components, n_features = family.means.shape
    covariances = family.kind.as_matrices(family.covariances, n_components, n_features)
    covariances = covariances[:, positions][:, :, positions]
    means = family.means[:, positions]
    values = points.rows[:, positions]
    # That of a t distribution also keeps its degrees of freedom. With very many it is a Gaussian.
    dofs = (
        family.component_dofs
        if isinstance(family, Students)
        else np.full(n_components, LARGEST_DOF)
    )
    if len(positions) == 1:
        _draw_densities(ax, values[:, 0], fitted.prior, means[:, 0], covariances[:, 0, 0], dofs)
    else:
        _draw_ellipses(ax, values, fitted.prior, means, covariances, dofs)
    if len(fitted.prior) <= len(COLOURS):
        add_legend(ax)
    return ax


def _component_style(component: int, weight: float) -> tuple[str, str]:
    """Return a component's colour and its label in the legend."""
    return COLOURS[component % len(COLOURS)], f"{component}: {weight:.0%}"


def _draw_densities(
    ax: Axes, values: Array, weights: Array, means: Array, variances: Array, dofs: Array
) -> None:
    """Draw a histogram of one column, each component's weighted density, and their sum."""
    ax.hist(values[~np.isnan(values)], "sqrt", density=True, color=GREY, alpha=0.4)
    left, right = ax.get_xlim()
    grid = np.linspace(left, right, _CURVE_POINTS)
    total = np.zeros(_CURVE_POINTS)
    for component, weight in enumerate(weights):
        scale = np.sqrt(variances[component])
        curve = weight * stats.t.pdf(grid, dofs[component], means[component], scale)
        colour, label = _component_style(component, weight)
        ax.plot(grid, curve, color=colour, label=label)
        total += curve
    ax.plot(grid, total, "k--", label="sum")
    ax.set_ylabel("density")


def _draw_ellipses(
    ax: Axes, values: Array, weights: Array, means: Array, covariances: Array, dofs: Array
) -> None:
    """Draw a scatter plot of two columns, with each component's mean and ellipse."""
    ax.scatter(values[:, 0], values[:, 1], s=8, color=GREY, alpha=0.5, linewidths=0)
    for component, weight in enumerate(weights):
        mean = means[component]
        variances, directions = np.linalg.eigh(covariances[component])
        # In two dimensions, a share (1 + radius² / dof)^(-dof / 2) lies beyond a radius.
        squared_radius = dofs[component] * np.expm1(-2 * np.log(_OUTSIDE_ELLIPSE) / dofs[component])
        width, height = 2 * np.sqrt(squared_radius * np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        colour, label = _component_style(component, weight)
        ax.add_patch(
            Ellipse(mean, width, height, angle=angle, fill=False, color=colour, lw=2, label=label)
        )
        ax.plot(mean[0], mean[1], "+", color=colour, markersize=10)


def bic(model: GaussianMixture | StudentMixture | Mixture, *, ax: Axes | None = None) -> Axes:
    """Draw the BIC or ICL of each candidate that a mixture chose among, and ring the best.

    Parameters
    ----------
    model : GaussianMixture, StudentMixture or Mixture
        A fitted mixture that made a choice, as it does with `n_components="auto"`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on. They have a line for each covariance type.

    Examples
    --------
    >>> import numpy as np
    >>> from fastbayes import GaussianMixture, plot
    >>> X = np.random.RandomState(0).normal(size=(200, 2))
    >>> X[:50] += 10
    >>> model = GaussianMixture("auto", max_components=4, random_state=0).fit(X)
    >>> plot.bic(model).get_title()
    'chosen: 2 ...'
    """
    check_type(model, GaussianMixture, StudentMixture, Mixture)
    table = model._fitted().selection
    if table is None:
        raise ValueError("There was no choice to draw. Fit with n_components='auto'.")
    criterion = model.criterion if model.criterion in (table.dtype.names or ()) else "bic"
    scores = np.where(table["collapsed"], np.nan, table[criterion])
    sizes = table["n_components"]
    types = table["covariance_type"]
    distinct_types = np.unique(types)
    shows_types = not isinstance(model, Mixture)

    ax = axes_or_new(ax)
    for name, colour, marker in zip(distinct_types, cycle(COLOURS), cycle("os^D"), strict=False):
        of_type = types == name
        (line,) = ax.plot(sizes[of_type], scores[of_type], marker=marker, ms=4, c=colour)
        if shows_types:
            line.set_label(name)
    best = int(np.argmin(np.nan_to_num(scores, nan=np.inf)))
    ax.plot(sizes[best], scores[best], "ko", mfc="none", ms=15)
    choice = f"{sizes[best]} {types[best]}" if shows_types else f"{sizes[best]}"
    ax.set_title(f"chosen: {choice}", size="medium")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="components", ylabel=f"{criterion.upper()} (lower is better)")
    if shows_types:
        add_legend(ax, ncols=2 if len(distinct_types) > len(COLOURS) else 1, columnspacing=0.6)
    return ax
