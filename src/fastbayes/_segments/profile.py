"""What most sets each segment apart."""

from collections.abc import Hashable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Columns
from .._data.columns import NUMBERS
from .._data.weights import check_some_weight
from .._display import Display, title
from .._estimator.arguments import Count, check_arguments
from .._estimator.scoring import summed
from .._families.moments import ratio
from .._tables.schema import Schema
from .tally import Tally, tally


class Trait(NamedTuple):
    segment: int
    share: float  # the segment's, of all rows
    column: Hashable = None
    level: Hashable = None  # None for a column of numbers
    value: Any = np.nan  # the mean, or the level's share of the values
    overall: Any = np.nan
    effect: float = np.nan  # value - overall, in the whole column's standard deviations

    @property
    def texts(self) -> tuple[str, ...]:
        """Its name, its value and the overall one."""
        if np.isnan(self.effect):
            return "", "", ""
        if self.level is None:
            return title(self.column), *_told_apart(self.value, self.overall)
        return f"{title(self.column)} = {self.level}", percent(self.value), percent(self.overall)


class Profile(Display):
    """Each segment's size, and the columns that most set it apart, beside their overall values.

    It is a string, which a notebook shows as a table and `plot.segments` draws.
    """

    _traits: list[Trait]

    def to_frame(self) -> Any:
        """A pandas frame of segment, share, column, level, value, overall and effect.

        The value is a mean, or a level's share. The effect is its distance from the overall value,
        in standard deviations of the whole column.
        """
        return import_module("pandas").DataFrame(self._traits, columns=Trait._fields)


def profile(
    model: Any, layout: Columns | Schema, segments: list[int], X: Any, weights: Any, top: Count
) -> Profile:
    check_arguments(profile, locals())
    found = summed(partial(tally, layout, len(segments)), model, X, None, weights)
    check_some_weight(found.weight.sum())
    traits, lines = [], [["segment", "share", "set apart by", "here", "overall"]]
    for at, segment in enumerate(segments):
        blank = Trait(segment, float(found.weight[at] / found.weight.sum()))
        own = [*_of_numbers(found, at, blank, top), *_of_levels(found, at, blank)]
        own = sorted(own, key=lambda it: -abs(it.effect))[:top] or [blank]
        for rank, trait in enumerate(_as_given(it, layout) for it in own):
            heading = ("", "") if rank else (segment_name(segment), percent(trait.share))
            traits.append(trait)
            lines.append([*heading, *trait.texts])
    made = Profile.of("Segments", lines, n_labels=3)
    made._traits = traits
    return made


def _of_numbers(found: Tally, at: int, blank: Trait, top: int) -> Iterator[Trait]:
    own, overall = found.moments, found.moments.pooled()
    effects = ratio(own.mean[at] - overall.mean, np.sqrt(overall.variance)) * (own.weight[at] > 0)
    for j in np.argsort(-np.abs(effects), kind="stable")[:top]:
        if effects[j]:
            figures = map(float, (own.mean[at, j], overall.mean[j], effects[j]))
            yield Trait(*blank[:2], found.keys[j], None, *figures)


def _of_levels(found: Tally, at: int, blank: Trait) -> Iterator[Trait]:
    """Of each column, the level that the segment has most in excess."""
    for key, levels in found.levels.items():
        names = sorted(levels, key=repr)  # ties do not follow the order of the rows
        counts = np.reshape([levels[name] for name in names], (-1, len(found.weight)))
        own, overall = (ratio(it, it.sum()) for it in (counts[:, at], counts.sum(axis=1)))
        effects = ratio(own - overall, np.sqrt(overall * (1 - overall).clip(0)))
        if effects.max(initial=0) > 0:
            j = effects.argmax()
            figures = map(float, (own[j], overall[j], effects[j]))
            yield Trait(*blank[:2], key, names[j], *figures)


def _as_given(trait: Trait, layout: Columns | Schema) -> Trait:
    """Times are tallied in seconds."""
    bins = layout.bins_of.get(trait.column) if isinstance(layout, Schema) else None
    if bins is None or bins.scale == NUMBERS:
        return trait
    value, overall = (bins.as_given(round(it)) for it in (trait.value, trait.overall))
    return trait._replace(value=value, overall=overall)


def segment_name(segment: int) -> str:
    return "noise" if segment < 0 else str(segment)


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or not share else f"{100 * share:.1g}%"


def _told_apart(*values: Any) -> tuple[str, ...]:
    """With three digits, or as many more as the difference needs."""
    if not isinstance(values[0], float):
        return tuple(map(str, values))
    size = max(map(abs, values))
    digits = max(3, int(np.log10(size / abs(values[0] - values[1]))) + 2)
    digits = max(digits, int(np.log10(size)) + 1) if size < 1e9 else digits
    return tuple(f"{value:.{digits}g}" for value in values)
