"""A detector whose score is a mixture's log-density, and whose threshold is from held-out rows.

Log-densities on different sets of columns cannot be compared. So a row with missing values is
ranked among the scores that the held-out rows get when the same columns are hidden.
"""

from math import ceil, inf
from typing import Protocol

import numpy as np

from .._data.arrays import Columns
from .._estimator.base import checked_clone
from .._families.gaussians.multivariate import Gaussians
from .._families.model import Model
from .._parallel import Block, Source, for_each, thread_count
from .._record import derived, saved
from .._tables.encoding import EncodedTable
from .._tables.schema import Schema
from .._types import Array, Shaped
from ..mixture import GaussianMixture, Mixture, StudentMixture
from ..mixture._gaussians.fit import fit_gaussians
from ..mixture._student_mixture import fit_students
from ..mixture._tables.fit import fit_table
from ._calibration import (
    TIE_MARGIN,
    CalibratedModel,
    Output,
    calibrate,
    held_out_count,
    min_calibration_size,
    warn_of_few_scores,
)
from ._default.fit import reservoir_size
from ._density import MixtureDensity, with_unseen_as_evidence
from ._embedding import Embedding
from ._faults import rows_to_trim, suspect_rows
from ._history import History
from ._imputation import impute
from ._levels import keep_recurring_levels
from ._matrix import column_keys, is_categorical, level_counts, rows_by_missing_pattern, to_parts

DensityEstimator = GaussianMixture | StudentMixture | Mixture

# The cache holds about this many scores, or 16 MiB, for all patterns of missing values together.
_MAX_CACHED_SCORES = 2**21
# Where the rows are not in memory, the mixture is fitted to a sample of this many values, or 8 MiB.
_MAX_TRAINING_VALUES = 2**20
# That sample may have this many rows however wide they are. It is a heuristic.
_MIN_TRAINING_ROWS = 20_000


class MixtureDetectorSettings(Protocol):
    """The arguments of `AnomalyDetector` that the fit of a mixture reads."""

    false_alarm_rate: float
    trim: float
    shuffle: bool
    n_threads: int | None


class MixtureDetector(CalibratedModel):
    """A fitted mixture, with the held-out rows that calibrate it."""

    density: MixtureDensity = saved()
    rate: float = saved("false_alarm_rate", within=(0, 1))
    # The sorted scores of the held-out rows, on all columns.
    calibration_scores: Array = saved("held_out_scores", "s", within=(-inf, inf))
    # Some of the held-out rows, imputed, which calibrate any subset of the columns.
    reference: Array = saved("reference", "rd")

    def is_sound(self) -> bool:
        has_rows = self.rate < 1 and len(self.calibration_scores) > 0 and len(self.reference) > 0
        return has_rows and not np.isnan(self.density.log_density(self.reference)).any()

    @property
    def schema(self) -> Schema:
        return self.density.schema

    def cost(self, rows: Shaped) -> float:
        return self.density.cost(rows)

    def score(self, rows: Array) -> Array:
        return self.density.log_density(rows)

    def expected(self, rows: Array, columns: Array) -> Array:
        return self.density.expected(rows, columns, self.reference)

    @derived
    def _scores_by_pattern(self) -> dict[bytes, Array]:
        return {}

    def _calibration_scores_without(self, is_missing: Array) -> Array:
        """Return the sorted scores that the held-out rows get with the marked columns hidden."""
        if not is_missing.any():
            return self.calibration_scores
        pattern = is_missing.tobytes()
        scores = self._scores_by_pattern.get(pattern)
        if scores is None:
            scores = np.sort(self.density.log_density(np.where(is_missing, np.nan, self.reference)))
            if len(self._scores_by_pattern) * len(scores) < _MAX_CACHED_SCORES:
                self._scores_by_pattern[pattern] = scores
        return scores

    def evaluate(self, rows: Array, output: Output, n_threads: int | None) -> Array:
        """Return the output for each row, calibrated for its pattern of missing values."""
        results = self.score(rows)
        if output == "score":
            return results

        def calibrate_pattern(pattern: tuple[Array | slice, Array]) -> None:
            indices, is_missing = pattern
            if is_missing.all():  # such scores differ only by rounding
                results[indices] = 1 if output == "p_value" else 0
            else:
                calibration_scores = self._calibration_scores_without(is_missing)
                results[indices] = calibrate(
                    results[indices], calibration_scores, self.rate, output
                )

        for_each(calibrate_pattern, list(rows_by_missing_pattern(rows)), thread_count(n_threads))
        return results


def fit_mixture_detector(
    estimator: DensityEstimator,
    settings: MixtureDetectorSettings,
    history: History,
    window: range,
    random: np.random.RandomState,
) -> MixtureDetector:
    """Fit a clone of the estimator to most rows of the window, and calibrate it on the others."""
    rate = float(settings.false_alarm_rate)
    n_threads = settings.n_threads
    training, held_out = _split_rows(history.source, len(window), rate, settings.shuffle, random)
    rows = history.take(window.start + np.append(training, held_out))
    rows, schema, _ = keep_recurring_levels(rows, history.schema)
    training_rows, held_out_rows = np.split(rows, [len(training)])

    n_levels = level_counts(schema)
    if settings.trim:
        points = Embedding.of_all_columns(training_rows, n_levels).transform(training_rows)
        training_rows = training_rows[~suspect_rows(points, settings.trim, n_threads)]
    density = _fit_density(estimator, training_rows, schema, random, n_threads)

    # Incomplete rows are imputed and not dropped, because the complete ones may differ from them.
    if np.isnan(held_out_rows).any():
        step = ceil(len(held_out_rows) / reservoir_size(history.source.n_columns))
        donors = held_out_rows[::step]
        embedding = Embedding.of_all_columns(donors, n_levels)
        held_out_rows = impute(held_out_rows, donors, embedding, n_threads)
    scores = density.log_density(held_out_rows) - TIE_MARGIN
    n_trimmed = rows_to_trim(scores, settings.trim, rate).sum()
    kept = np.argsort(scores, kind="stable")[n_trimmed:]
    warn_of_few_scores(len(kept), rate, len(window), rows_per_score=2)

    max_reference_rows = max(2000, 10 * min_calibration_size(rate))
    step = ceil(len(kept) / max_reference_rows)
    reference = held_out_rows[np.sort(kept)[::step]]
    return MixtureDetector(density, rate, scores[kept], reference)


def _split_rows(
    source: Source, n_rows: int, rate: float, shuffle: bool, random: np.random.RandomState
) -> tuple[Array, Array]:
    """Return the sorted positions of the training rows, and those of the held-out rows."""
    n_held_out = held_out_count(n_rows, rate)
    n_training = n_rows - n_held_out
    is_in_memory = source.if_whole(lambda block: isinstance(block.X, EncodedTable))
    if not is_in_memory:
        sample_size = max(_MAX_TRAINING_VALUES // source.n_columns, _MIN_TRAINING_ROWS)
        n_training = min(n_training, sample_size)
    if shuffle:
        generator = np.random.default_rng(random.randint(2**31))
        chosen = generator.choice(n_rows, n_training + n_held_out, replace=False)
        return np.sort(chosen[:n_training]), np.sort(chosen[n_training:])
    first_held_out = n_rows - n_held_out
    training = np.linspace(0, first_held_out - 1, n_training).round().astype(np.intp)
    return training, np.arange(first_held_out, n_rows)


def _fit_density(
    estimator: DensityEstimator,
    rows: Array,
    schema: Schema,
    random: np.random.RandomState,
    n_threads: int | None,
) -> MixtureDensity:
    """Fit a clone of the estimator. Its own seed and thread count come before the detector's."""
    clone = checked_clone(estimator, estimator.n_threads or n_threads)
    if clone.random_state is None:
        clone.random_state = random
    n_columns = rows.shape[1]
    no_constants = np.full(n_columns, np.nan)
    if isinstance(clone, Mixture):
        source = Block(to_parts(rows, schema), n_threads=clone.n_threads)
        table = with_unseen_as_evidence(fit_table(clone, source, schema).model)
        return MixtureDensity(
            schema,
            gaussians=(),
            gaussian_columns=np.arange(0),
            tables=(table,),
            constants=no_constants,
            log_change=0.0,
        )

    has_levels = is_categorical(schema)
    if has_levels.any():
        key = column_keys(schema)[has_levels.argmax()]
        raise ValueError(
            f"Column {key!r} is categorical, but {type(clone).__name__} "
            "takes only numbers. Use Mixture, or the default."
        )
    source = Block(rows, n_threads=clone.n_threads)
    model: Model[Gaussians]
    if isinstance(clone, StudentMixture):
        model = fit_students(clone, source, Columns(n_columns)).model
    else:
        model = fit_gaussians(clone, source, Columns(n_columns)).model
    return MixtureDensity(
        schema,
        gaussians=(model,),
        gaussian_columns=np.arange(n_columns),
        tables=(),
        constants=no_constants,
        log_change=0.0,
    )
