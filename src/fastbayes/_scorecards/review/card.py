"""List a scorecard of two classes as a card of points, with a row for each bin."""

from collections.abc import Hashable, Iterator
from itertools import product
from math import inf, log, nan
from typing import NamedTuple, cast

from scipy.special import ndtri

from ..._data.columns import NUMBERS, as_level
from ..._families.model import Model
from ..._tables.bins import Bins
from ..scorecard import Scorecard
from .summary import bin_labels, codes_by_bin

PRIOR = "(prior)"  # the name of the prior's share, in cards and in explanations
Z_95 = float(ndtri(0.975))


class PointScale(NamedTuple):
    """A score is `points` at `odds` to 1, and gains `pdo` when the odds double."""

    points: float
    odds: float
    pdo: float
    sign: int  # 1 if those are the odds of the second class, and -1 if of the first

    def of(self, log_odds: float) -> float:
        """Return the points that some log-odds of the second class are worth."""
        return self.sign * log_odds * self.pdo / log(2)

    @property
    def base(self) -> float:
        """The score at even odds."""
        return self.points - log(self.odds) * self.pdo / log(2)


class BinBounds(NamedTuple):
    """The values that fall in one bin: those from `lower` to under `upper`, or some levels."""

    lower: object = nan
    upper: object = nan
    levels: tuple[Hashable, ...] | None = None
    missing: bool = False


def bin_bounds(scorecard: Scorecard, axis_number: int) -> list[BinBounds]:
    """Return the bounds of each bin of an axis, except the skipped bin."""
    axis = scorecard.encoder.axes[axis_number]
    coding = scorecard.known(axis_number)
    codes = codes_by_bin(axis)
    if isinstance(coding, Bins):
        inner = coding.lower_edges[[own[0] - 1 for own in codes[1:]]].tolist()
        # A given edge may have been lowered to its float32, whose level is the user's number.
        ends: list[object] = [-inf, *(float(cast(float, as_level(edge))) for edge in inner), inf]
        if coding.scale != NUMBERS:
            ends = [None, *map(coding.as_time, inner), None]
        bounds = list(map(BinBounds, ends[:-1], ends[1:]))
    else:
        bounds = [BinBounds(levels=tuple(coding.values[code] for code in own)) for own in codes]
    return [*bounds, BinBounds(missing=True)] if axis.has_missing else bounds


def card_rows(
    model: Model[Scorecard], total_weight: float, scale: PointScale
) -> Iterator[dict[str, object]]:
    """Yield the prior's row, and then those of each term, the strongest first."""
    scorecard = model.family
    prior = float(model.log_prior[1] - model.log_prior[0])
    has_pairs = bool(scorecard.pairs)

    def row(
        name: Hashable, label: str, bounds: tuple[BinBounds, ...], figures: dict[str, float]
    ) -> dict[str, object]:
        first, second, *_ = *bounds, BinBounds(), BinBounds()
        found = {"column": name, "bin": label, **first._asdict(), **figures}
        return found | {
            f"{field}_2": value for field, value in second._asdict().items() if has_pairs
        }

    unknown = dict.fromkeys(["count", "rate", "log_odds", "low", "high"], nan)
    figures = {"count": total_weight, "log_odds": prior, "points": scale.base + scale.of(prior)}
    yield row(PRIOR, "", (), unknown | figures)
    for term in scorecard.strongest_terms:
        labels = [bin_labels(scorecard, axis) for axis in term.axes]
        bounds = [bin_bounds(scorecard, axis) for axis in term.axes]
        for cell in product(*(range(len(each)) for each in labels)):
            log_odds = float(term.scores[cell][1])
            figures = {"log_odds": log_odds, "points": scale.of(log_odds)}
            if term.counts is not None and term.deviations is not None:
                count, margin = float(term.counts[cell].sum()), Z_95 * float(term.deviations[cell])
                rate = float(term.counts[cell][1]) / count if count else nan
                figures |= {
                    "count": count,
                    "rate": rate,
                    "low": log_odds - margin,
                    "high": log_odds + margin,
                }
            label = " and ".join(each[at] for each, at in zip(labels, cell, strict=True))
            own = tuple(each[at] for each, at in zip(bounds, cell, strict=True))
            yield row(term.name, label, own, unknown | figures)
