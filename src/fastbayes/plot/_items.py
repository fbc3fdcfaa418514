"""Draw the answer probabilities of a latent class model."""

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from .._display import COLOURS, add_legend, label_lines, title
from .._inference.bootstrap import Bootstrap
from .._inference.parameters import table_parameters
from .._segments.profile import SegmentNames, percent, read_names
from ..mixture import Mixture
from ._common import axes_or_new, check_type

_MOST_ANSWERS = 200  # more lines could not be read
_INCHES_PER_CLASS = 0.07  # in each line, so that the classes' intervals do not touch


def items(
    model: Mixture,
    bootstrap: Bootstrap | None = None,
    *,
    names: SegmentNames | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each class's probability of every answer, with a line for each answer.

    It covers the columns that have levels or bins. Of two answers, only the second is drawn.

    Parameters
    ----------
    model : Mixture
        A fitted mixture.
    bootstrap : Bootstrap, default=None
        The result of `fastbayes.bootstrap` for that model, whose 95% intervals are then drawn.
    names : list or dict, default=None
        A name for each class, to show in place of its number.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from fastbayes import Mixture, plot
    >>> answers = [{"tea": "yes", "cake": "yes"}] * 30 + [{"tea": "no", "cake": "no"}] * 20
    >>> kinds = {"tea": "categorical", "cake": "categorical"}
    >>> ax = plot.items(Mixture(2, column_kinds=kinds, random_state=0).fit(answers))
    >>> ax.lines[0].get_xdata().round(2)
    array([1., 1.])
    """
    check_type(model, Mixture)
    fitted = model._fitted().model
    k = len(fitted.prior)
    name_of = read_names(names, list(range(k)))
    if bootstrap is not None:
        check_type(bootstrap, Bootstrap)

    line_labels = []
    figures = []  # for each line, every class's estimate and the two ends of its interval
    for (key, name), (values, axes, _) in table_parameters(fitted).items():
        if not axes:
            continue
        lows, highs = (
            (values, values) if bootstrap is None else bootstrap._interval(key, name, values)
        )
        (answers,) = axes
        for index in range(len(answers) == 2, len(answers)):
            line_labels.append(f"{title(key)} = {answers[index]}")
            figures.append([values[:, index], lows[:, index], highs[:, index]])
    if not 0 < len(figures) <= _MOST_ANSWERS:
        raise ValueError(
            f"The model's columns have {len(figures)} answers, and from 1 to {_MOST_ANSWERS} can "
            "be drawn. For any mixture, see plot.segments."
        )

    ax = axes_or_new(ax, min_height=min(1 + _INCHES_PER_CLASS * (k + 1) * len(figures), 40))
    by_class = np.transpose(figures, (2, 1, 0))
    styles = zip(by_class, cycle(COLOURS), cycle("osD^vPX<"))
    for index, ((estimates, lows, highs), colour, marker) in enumerate(styles):
        y = np.arange(len(figures)) + 0.7 * ((index + 0.5) / k - 0.5)
        label = f"{name_of.get(index, f'class {index}')}: {percent(fitted.prior[index])}"
        ax.plot(estimates, y, marker, color=colour, ms=5, label=label)
        if bootstrap is not None:
            ax.hlines(y, lows, highs, color=colour, lw=1.2)
    for line in range(0, len(figures), 2):
        ax.axhspan(line - 0.5, line + 0.5, color="black", alpha=0.05, lw=0)
    label_lines(ax, line_labels)
    ax.tick_params(axis="y", length=0)
    ax.set(xlim=(-0.03, 1.03), ylim=(len(figures) - 0.5, -0.5), xlabel="probability")
    add_legend(ax, ax.lines, [line.get_label() for line in ax.lines])
    return ax
