from dataclasses import field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from .._data.tables import as_batch, open_table
from .._estimator.arguments import Count, Seed, generator_for, instance, integer, number
from .._estimator.base import Estimator, FittedAttribute, estimator
from .._estimator.lazy import lazy_on_dask
from .._feedback import warn
from .._parallel import Block
from .._record import Record, saved
from .._tables.encoding import encode_table, matched, open_rows, read_table
from .._tables.kinds import NumberKindName
from .._tables.schema import Schema
from .._types import Array
from ..mixture import GaussianMixture, Mixture
from ._calibration import threshold
from ._cells import is_categorical, keys_of, level_counts, to_cells
from ._default.fit import Settings, fit_neighbours, room_for
from ._default.model import Neighbours
from ._default.stream import first_batch, later_batch, restarted
from ._explanation import Oddity, oddities
from ._history import History, HistoryReader
from ._mixtures import MixtureJudge, fit_mixture

_RATE = number("a number from 1e-9 to under 1", lambda it: 1e-9 <= it < 1)
_SHARE = number("a number from 0 to 0.5", lambda it: 0 <= it <= 0.5)
_DENSITY = instance("a GaussianMixture or Mixture of fastbayes", GaussianMixture, Mixture)


class DetectorState(Record):
    """It has one of the two."""

    mixture: MixtureJudge | None = saved()
    neighbours: Neighbours | None = saved("neighbours", default=None)

    def is_sound(self) -> Any:
        return (self.mixture is None) != (self.neighbours is None)

    @property
    def judge(self) -> Any:
        return self.neighbours or self.mixture


@estimator
class AnomalyDetector(OutlierMixin, Estimator[DetectorState]):
    """Flags unusual rows, at a stated rate of false alarms.

    X is an array or a table, as for `MixedNB`. It may be a series, and may hold some faults. A row
    is judged by its nearest normal rows and by the relations among its columns, on those that it
    has. What no normal row did, such as a new level, is an alarm by itself. A timestamp or a
    counter only orders the rows.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new rows that are flagged, if they are like the training rows.
    trim : float, default=0.0
        The share of the training rows that may be faults, up to 0.5. Those that stand apart from
        the rest are kept out of the model and of the threshold.
    window : int, default=None
        The detector describes only so many of the last rows. By default, all.
    estimator : GaussianMixture or Mixture, default=None
        A density to judge by instead, which is cloned. The default needs no tuning.
    shuffle : bool, default=True
        Whether `fit` takes the threshold from rows of all times, or from the last ones.
    random_state : int or RandomState, default=None
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    offset_ : float
        A row is flagged if its score is under this. With an `estimator`, that is for rows without
        gaps.
    """

    false_alarm_rate: Annotated[float, _RATE] = field(default=0.01, kw_only=False)
    trim: Annotated[float, _SHARE] = 0.0
    window: Annotated[int, integer(3)] | None = None
    estimator: Annotated[GaussianMixture | Mixture, _DENSITY] | None = None
    shuffle: bool = True
    random_state: Seed = None
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}
    _state_type = DetectorState

    n_features_in_ = FittedAttribute[int]("judge.schema.count")
    feature_names_in_ = FittedAttribute[Array]("judge.schema.names")
    offset_ = FittedAttribute[float](lambda state: threshold(state.judge.scores, state.judge.rate))

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn what is normal, and the threshold. `y` is ignored."""
        with self._learning():
            history = self._read(X, None)
            source, schema = history.source, history.schema
            if empty := [key for key, kind in schema.kind_of.items() if kind is None]:
                warn(f"The column(s) {empty} have only missing values, and are ignored.")
            if source.n_rows < 3:
                raise ValueError(
                    f"X has {source.n_rows} sample(s), but a detector needs at least 3."
                )
            rows = range(source.n_rows)[-(self.window or source.n_rows) :]
            random = generator_for(self.random_state)
            if self.estimator is None:
                model = fit_neighbours(self._settings(), history, rows, random)
                self._state = DetectorState(None, model)
            else:
                self._state = DetectorState(fit_mixture(self, history, rows, random))
        return self

    @available_if(lambda self: self.estimator is None)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Score the next rows of a stream, for the threshold, and then learn them.

        Only the default detector has it. `y` is ignored.
        """
        with self._learning():
            state, settings = self._state, self._settings()
            if state is None:
                model = first_batch(settings, self._read(X, None))
            else:
                past = _as_stream(settings, state)
                history = self._read(X, past.schema)
                model = later_batch(settings, past, history, range(history.source.n_rows))
            self._state = DetectorState(None, model)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """-1 for an anomaly, and 1 for a normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @lazy_on_dask
    def score_samples(self, X: Any) -> Array:
        """Lower is more unusual. With an `estimator`, it is the log-density of the row's values."""
        return self._judge(X, "score")

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The score less the threshold, so that it is negative for an anomaly."""
        return self._judge(X, "margin")

    @lazy_on_dask
    def p_values(self, X: Any) -> Array:
        """For each row, the chance that a normal row is at least as unusual."""
        return self._judge(X, "p_value")

    def explain(self, row: Any) -> list[Oddity]:
        """The columns of one row, most unusual first, as (column, value, expected, surprise)."""
        state = self._fitted().judge
        schema, keys, words = state.schema, keys_of(state.schema), is_categorical(state.schema)
        places = [(group, at) for group in schema.groups for at in range(len(group.keys))]
        table = matched(open_table(as_batch(row)), schema, type(self).__name__)
        if table.n_rows != 1:
            raise ValueError(f"explain takes one row, but was given {table.n_rows}.")
        (cells,) = to_cells(encode_table(table, schema, 1, "judging"), schema)
        found = []
        for at, expected, surprise in oddities(state, cells):
            key = keys[at]
            if words[at]:
                codes, levels = table[key].levels()
                value = levels[codes[0]]
            else:
                value = float(table[key].numbers()[0])
            group, place = places[at]
            is_unseen = words[at] and expected >= level_counts(schema)[at]
            usual = None if np.isnan(expected) or is_unseen else group.decode(place, expected)
            found.append(Oddity(key, value, usual, surprise))
        return found

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], Any]:
        return (), np.intp if method == "predict" else np.float64

    def _judge(self, X: Any, output: str) -> Array:
        state = self._fitted().judge
        schema = state.schema
        table = open_rows(X, schema)
        if table.from_dicts:
            given, known = set(table.keys), set(schema.keys)
            if given - known and known - given and given & known:
                message = (
                    f"X lacks {known - given}, which count as missing, but has {given - known}."
                )
                warn(message)
        rows = read_table(table, schema, type(self).__name__, self.n_threads, "judging")
        parts = Block(rows, n_threads=self.n_threads).map_reduce(
            lambda block: [state.judge(to_cells(block.X, schema), output, block.n_threads)],
            cost=state.cost(rows),
            exact=True,
        )
        return np.concatenate(parts)

    def _settings(self) -> Settings:
        rate, trim = float(self.false_alarm_rate), float(self.trim)
        return Settings(rate, trim, self.window, bool(self.shuffle), self.n_threads)

    def _read(self, X: Any, known: Schema | None) -> History:
        kinds = getattr(self.estimator, "column_kinds", None)
        # "auto" would bin some columns, which hides how far out a row is.
        is_binned = getattr(self.estimator, "numbers", None) == "binned"
        numbers: NumberKindName = "binned" if is_binned else "gaussian"
        reader = HistoryReader(type(self).__name__, kinds, self.n_threads, known, numbers=numbers)
        return History.read(reader, X)


def _as_stream(settings: Settings, state: DetectorState) -> Neighbours:
    """A detector that has other views than the default's goes on from the normal rows it holds."""
    model, schema = state.neighbours, state.judge.schema
    if model is not None and model.view_scores is not None and model.kept.is_core is not None:
        return model
    rows = state.judge.reference[: room_for(schema.count)] if model is None else model.kept.rows
    return restarted(settings, rows, schema, len(rows) if model is None else model.kept.n_seen)
