"""Find the columns that most set each segment apart.

A column's effect is the difference between its mean in the segment and its overall mean, in
standard deviations of the whole column. A level is treated as a column of 0s and 1s.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from .._data.arrays import Columns
from .._data.batches import in_memory
from .._data.columns import NUMBERS
from .._data.containers import is_in_other_order
from .._data.weights import check_some_weight
from .._display import Display, title
from .._estimator.arguments import Count, check_arguments
from .._estimator.base import Estimator, State
from .._estimator.scoring import summed
from .._families.moments import ratio
from .._tables.bins import Bins
from .._tables.schema import Schema
from .._types import Data
from .statistics import SegmentStatistics
from .unused import all_statistics

SegmentNames = Sequence[Hashable] | Mapping[int, Hashable]


class Trait(NamedTuple):
    """One way in which a segment differs. A segment with none has one without a column."""

    segment: int
    share: float  # the segment's share of all rows
    column: Hashable = None
    level: Hashable = None  # None for a numeric column
    value: Any = np.nan  # the segment's mean, which may be a time, or the level's share
    overall: Any = np.nan  # the same over all rows
    effect: float = np.nan  # value - overall, in the whole column's standard deviations
    used: bool = True  # whether the model was fitted on the column

    @property
    def texts(self) -> tuple[str, str, str]:
        """The trait's name, its value and the overall value, formatted for display."""
        if np.isnan(self.effect):
            return "", "", ""
        note = "" if self.used else " (not used)"
        if self.level is None:
            value, overall = _format_distinctly(self.value, self.overall)
            return title(self.column) + note, value, overall
        name = f"{title(self.column)} = {self.level}{note}"
        return name, percent(self.value), percent(self.overall)


class Profile(Display):
    """Each segment's size, and the columns that most set it apart, beside their overall values.

    It is a string, which a notebook shows as a table and `plot.segments` draws.
    """

    _traits: list[Trait]
    _names: dict[int, Hashable]  # of the segments that the user has named

    def to_frame(self) -> Any:
        """Convert the profile to a pandas frame, with a row for each trait of each segment.

        Returns
        -------
        frame : pandas.DataFrame
            Its columns are segment, share, column, level, value, overall, effect and used. The
            value is a mean, or a level's share. The effect is its distance from the overall value,
            in standard deviations of the whole column. The last says whether the model used it.
        """
        rows = [(self._names.get(segment, segment), *rest) for segment, *rest in self._traits]
        return import_module("pandas").DataFrame(rows, columns=Trait._fields)


def profile(
    model: Estimator[State],
    layout: Columns | Schema,
    segments: list[int],
    X: Data,
    weights: Data | None,
    top: Count,
    names: SegmentNames | None,
    extra: Data | None,
) -> Profile:
    """Profile the rows of X, with the `top` strongest traits of each segment.

    `segments` lists the labels that the model predicts, in order, with -1 last if there is noise.
    """
    check_arguments(profile, locals())
    name_of = read_names(names, segments)
    if extra is not None:  # its rows are matched with those of X by position
        X, extra, weights = in_memory(X, extra, weights)
        if is_in_other_order(X, extra):
            raise ValueError("extra has X's index in another order. Pass extra.loc[X.index].")
    statistics, unused = summed(
        partial(all_statistics, layout, len(segments)), model, X, extra, weights
    )
    total_weight = statistics.weights.sum()
    check_some_weight(total_weight)

    unused_scales = {
        key: column.scales.get(key, NUMBERS) for key, column in unused.items() if column
    }
    traits = []
    table: list[list[Hashable]] = [["segment", "share", "set apart by", "here", "overall"]]
    for index, segment in enumerate(segments):
        blank = Trait(segment, share=float(statistics.weights[index] / total_weight))
        candidates = [
            *_numeric_traits(statistics, index, blank, top),
            *_level_traits(statistics, index, blank),
        ]
        strongest = sorted(candidates, key=lambda trait: -abs(trait.effect))[:top]
        others = [_unused_trait(column, index, blank) for column in unused.values() if column]
        heading = [name_of.get(segment, segment_name(segment)), percent(blank.share)]
        for trait in [*strongest, *filter(None, others)] or [blank]:
            shown = _in_original_units(trait, statistics.scales | unused_scales)
            traits.append(shown)
            table.append([*heading, *shown.texts])
            heading = ["", ""]  # only a segment's first row names it
    result = Profile.of("Segments", table, n_labels=3)
    result._traits = traits
    result._names = name_of
    return result


def read_names(names: SegmentNames | None, segments: list[int]) -> dict[int, Hashable]:
    """Return the user's names by segment. A list has one for each segment but any noise."""
    if names is None:
        return {}
    if isinstance(names, Mapping):
        if unknown := [key for key in names if key not in segments]:
            raise ValueError(
                f"names has {unknown[0]!r}, which is not among the segments {segments}."
            )
        return dict(names)
    n_segments = sum(segment >= 0 for segment in segments)
    if isinstance(names, str) or len(names) != n_segments:
        raise ValueError(f"names must be a dict, or a list of {n_segments} names.")
    return dict(enumerate(names))


def _unused_trait(column: SegmentStatistics, index: int, blank: Trait) -> Trait | None:
    """Return a segment's mean of one column, or a level's share, unless it has no value there."""
    blank = blank._replace(used=False)
    if column.numeric_keys:
        return next(_numeric_traits(column, index, blank, top=1, is_always_shown=True), None)
    return next(_level_traits(column, index, blank, is_always_shown=True), None)


def _numeric_traits(
    statistics: SegmentStatistics, index: int, blank: Trait, top: int, is_always_shown: bool = False
) -> Iterator[Trait]:
    """Yield the `top` numeric columns whose means differ most in the segment at this index."""
    means = statistics.moments.mean[index]
    has_values = statistics.moments.weight[index] > 0
    overall = statistics.moments.pooled()
    effects = ratio(means - overall.mean, np.sqrt(overall.variance)) * has_values
    for column in np.argsort(-np.abs(effects), kind="stable")[:top]:
        if effects[column] or (is_always_shown and has_values[column]):
            yield blank._replace(
                column=statistics.numeric_keys[column],
                value=float(means[column]),
                overall=float(overall.mean[column]),
                effect=float(effects[column]),
            )


def _level_traits(
    statistics: SegmentStatistics, index: int, blank: Trait, is_always_shown: bool = False
) -> Iterator[Trait]:
    """Yield, for each categorical column, the level that the segment has most in excess.

    Of two levels that are always shown, every segment gets the later, such as True or "yes".
    """
    n_segments = len(statistics.weights)
    for key, by_level in statistics.level_weights.items():
        levels = sorted(by_level, key=repr)  # so that ties do not follow the order of the rows
        counts = np.reshape([by_level[level] for level in levels], (-1, n_segments))
        in_segment = counts[:, index]
        in_total = counts.sum(axis=1)
        shares = ratio(in_segment, in_segment.sum())
        overall = ratio(in_total, in_total.sum())
        effects = ratio(shares - overall, np.sqrt(overall * (1 - overall).clip(0)))
        if effects.max(initial=0) > 0 or (is_always_shown and in_segment.any()):
            best = 1 if is_always_shown and len(levels) == 2 else effects.argmax()
            yield blank._replace(
                column=key,
                level=levels[best],
                value=float(shares[best]),
                overall=float(overall[best]),
                effect=float(effects[best]),
            )


def _in_original_units(trait: Trait, scales: dict[Hashable, str]) -> Trait:
    """Convert the means of a column of times, which are summed in seconds, back to times."""
    scale = scales.get(trait.column, NUMBERS)
    if scale == NUMBERS:
        return trait
    bins = Bins(trait.column, scale, np.zeros(1), np.zeros(1))
    return trait._replace(
        value=bins.as_given(round(trait.value)), overall=bins.as_given(round(trait.overall))
    )


def segment_name(segment: int) -> str:
    """Return the segment's number as text, or "noise" for -1."""
    return "noise" if segment < 0 else str(segment)


def percent(share: float) -> str:
    """Format a share as a whole percentage, or with one significant digit if it is under 1%."""
    return f"{share:.0%}" if share >= 0.01 or not share else f"{100 * share:.1g}%"


def _format_distinctly(first: object, second: object) -> tuple[str, str]:
    """Format two values with three digits, or with as many as their difference needs."""
    if not (isinstance(first, float) and isinstance(second, float)):
        return str(first), str(second)
    if first == second:
        return f"{first:.3g}", f"{second:.3g}"
    magnitude = max(abs(first), abs(second))
    digits = max(3, int(np.log10(magnitude / abs(first - second))) + 2)
    if magnitude < 1e9:  # show the whole part in full, with no exponent
        digits = max(digits, int(np.log10(magnitude)) + 1)
    return f"{first:.{digits}g}", f"{second:.{digits}g}"
