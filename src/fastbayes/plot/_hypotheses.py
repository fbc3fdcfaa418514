"""Draw the posterior over a space of hypotheses."""

from numbers import Real

import numpy as np
from matplotlib.axes import Axes

from .._display import AS_TEXT, drawable
from ..hypotheses import HypothesisSpace
from ._common import BLUE, axes_or_new, check_type

# At most this many bars are drawn, so that their labels stay legible.
_MAX_BARS = 40
# The labels are turned upright if together they have more characters than this.
_MAX_HORIZONTAL_CHARACTERS = 60


def posterior(space: HypothesisSpace, *, ax: Axes | None = None) -> Axes:
    """Draw the posterior probability of each hypothesis.

    More than 40 numbers are drawn as a curve. Otherwise the most probable 40 get a bar each.

    Parameters
    ----------
    space : HypothesisSpace
        The hypotheses, with their probabilities.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    Before any observation, the posterior is the prior.

    >>> from fastbayes import HypothesisSpace, plot
    >>> space = HypothesisSpace(["fair", "biased"], lambda *_: 0.5, prior=[3, 1])
    >>> [round(float(bar.get_height()), 2) for bar in plot.posterior(space).patches]
    [0.75, 0.25]
    """
    check_type(space, HypothesisSpace)
    hypotheses = space._hypotheses
    probabilities = space.probabilities
    ax = axes_or_new(ax)
    if len(probabilities) > _MAX_BARS and all(isinstance(value, Real) for value in hypotheses):
        values = np.array(hypotheses, np.float64)
        order = np.argsort(values)
        ax.plot(values[order], probabilities[order], color=BLUE)
    else:
        shown = np.sort(np.argsort(-probabilities, kind="stable")[:_MAX_BARS])
        names = [drawable(hypotheses[index]) for index in shown]
        ax.bar(range(len(shown)), probabilities[shown], color=BLUE)
        rotation = 90 if sum(map(len, names)) > _MAX_HORIZONTAL_CHARACTERS else 0
        ax.set_xticks(range(len(shown)), names, rotation=rotation, **AS_TEXT)
    ax.set(xlabel="hypothesis", ylabel="posterior probability")
    return ax
