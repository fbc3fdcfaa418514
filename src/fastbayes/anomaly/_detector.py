from dataclasses import field
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from .._arguments import Count, Seed, generator_for, instance, number
from .._data.arrays import Columns
from .._data.batches import read_batch
from .._data.tables import as_batch, open_table
from .._estimator import Estimator, FittedAttribute, checked_clone, estimator
from .._feedback import warn
from .._lazy import lazy_on_dask
from .._parallel import Block, Source
from .._tables.encoding import Parts, encode_table, matched, open_rows, read_table
from .._tables.reader import TableReader
from .._tables.schema import Schema
from .._types import Array
from ..mixture import GaussianMixture, Mixture
from ..mixture._gaussian_fit import fit_gaussians
from ..mixture._table_fit import fit_table
from ._calibration import Calibration, rows_to_hold_out, threshold
from ._cells import is_categorical, keys_of, to_cells, to_parts, value_of
from ._default import default_ensemble
from ._density import Ensemble, with_unseen_as_evidence
from ._explanation import Oddity, oddities
from ._faults import without_faults

_HELD_OUT_SHARE = 0.2
# More rows than these improve little: held-out ones beyond so many false alarms, and training
# ones beyond so many values.
_HELD_OUT_ALARMS, _TRAINING_VALUES, _LEAST_TRAINING_ROWS = 500, 2**20, 20_000
_RATE = number("a number from 1e-9 to under 1", lambda it: 1e-9 <= it < 1)
_DENSITY = instance("a GaussianMixture or Mixture of fastbayes", GaussianMixture, Mixture)


@estimator
class AnomalyDetector(OutlierMixin, Estimator[Calibration]):
    """Flags rows whose density is low, at a stated rate of false alarms. Fit it on normal rows.

    X is an array or a table, as for `MixedNB`. An unseen level counts against a row, and a row
    with gaps is compared with held-out rows that are scored on the same columns.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new normal rows that are flagged, if rows are independent.
    estimator : GaussianMixture or Mixture, default=None
        The density, which is cloned. The default averages several mixtures and needs no tuning.
    shuffle : bool, default=True
        Whether the held-out rows are random ones, or the last.
    random_state : int or RandomState, default=None
    n_threads : int, default=None
        By default, every core that the process may use, up to `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    offset_ : float
        A row without gaps is flagged if its log-density is under this.
    """

    false_alarm_rate: Annotated[float, _RATE] = field(default=0.01, kw_only=False)
    estimator: Annotated[GaussianMixture | Mixture, _DENSITY] | None = None
    shuffle: bool = True
    random_state: Seed = None
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}
    _state_type = Calibration

    n_features_in_ = FittedAttribute[int]("ensemble.schema.count")
    feature_names_in_ = FittedAttribute[Array]("ensemble.schema.names")
    offset_ = FittedAttribute[float](lambda state: threshold(state.scores, state.rate))

    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the density from most rows, and the threshold from the rest. `y` is ignored."""
        with self._learning():
            kinds = getattr(self.estimator, "column_kinds", None)
            numbers: Any = getattr(self.estimator, "numbers", "gaussian")
            reader = TableReader(type(self).__name__, kinds, self.n_threads, numbers=numbers)
            source, schema, _ = read_batch(reader, X, None, self.n_threads)
            if not schema.groups:
                raise ValueError("X has only gaps, in the columns that are not ignored.")
            if empty := [key for key, kind in schema.kind_of.items() if kind is None]:
                warn(f"The column(s) {empty} have only gaps, and are ignored.")
            random, rate = generator_for(self.random_state), float(self.false_alarm_rate)
            training, held_out = (to_cells(part.X, schema) for part in self._split(source, random))
            if self.estimator is None:
                words = is_categorical(schema)
                training, held_out = without_faults(training, held_out, words, rate)
                ensemble = default_ensemble(training, schema, rate, random, self.n_threads)
            else:
                ensemble = self._fit_estimator(training, schema, random)
            self._state = Calibration.of(ensemble, rate, held_out)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """-1 for an anomaly, and 1 for a normal row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    @lazy_on_dask
    def score_samples(self, X: Any) -> Array:
        """The log-density of each row, over the values that it has. Lower is more unusual."""
        return self._judge(X, "score")

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The log-density less the threshold, which for a row without gaps is `offset_`."""
        return self._judge(X, "margin")

    @lazy_on_dask
    def p_values(self, X: Any) -> Array:
        """For each row, the chance that a normal row is at least as unusual."""
        return self._judge(X, "p_value")

    def explain(self, row: Any) -> list[Oddity]:
        """The columns of one row, most unusual first, as (column, value, expected, surprise)."""
        state = self._fitted()
        schema, keys = state.ensemble.schema, keys_of(state.ensemble.schema)
        table = matched(open_table(as_batch(row)), schema, type(self).__name__)
        if table.n_rows != 1:
            raise ValueError(f"explain takes one row, but was given {table.n_rows}.")
        (cells,) = to_cells(encode_table(table, schema, 1, "judging"), schema)
        found = []
        for at, expected, surprise in oddities(state, cells):
            key = keys[at]
            if is_categorical(schema)[at]:
                codes, levels = table[key].levels()
                value = levels[codes[0]]
            else:
                value = float(table[key].numbers()[0])
            found.append(Oddity(key, value, value_of(expected, at, schema), surprise))
        return found

    def _answer_type(self, method: str, X: Any) -> tuple[tuple[int, ...], Any]:
        return (), np.intp if method == "predict" else np.float64

    def _judge(self, X: Any, output: str) -> Array:
        state = self._fitted()
        schema = state.ensemble.schema
        table = open_rows(X, schema)
        if table.from_dicts:
            given, known = set(table.keys), set(schema.keys)
            if given - known and known - given and given & known:
                message = f"X lacks {known - given}, which count as gaps, but has {given - known}."
                warn(message)
        rows = read_table(table, schema, type(self).__name__, self.n_threads, "judging")
        parts = Block(rows, n_threads=self.n_threads).map_reduce(
            lambda block: [state.judge(to_cells(block.X, schema), output, block.n_threads)],
            cost=state.ensemble.cost(rows),
            exact=True,
        )
        return np.concatenate(parts)

    def _split(self, source: Source, random: np.random.RandomState) -> tuple[Block, Block]:
        n, needed = source.n_rows, rows_to_hold_out(self.false_alarm_rate)
        if n < 3:
            raise ValueError(f"X has {n} sample(s), but a detector needs at least 3.")
        wanted = min(int(n * _HELD_OUT_SHARE), int(_HELD_OUT_ALARMS / self.false_alarm_rate))
        # With a whole number of alarms among n + 1 ranks, the rate is met and not just bounded.
        alarms = max(round((wanted + 1) * self.false_alarm_rate), 1)
        n_held_out = min(max(rows_to_hold_out(self.false_alarm_rate / alarms), 1), n // 2)
        if n_held_out < needed:
            warn(
                f"A false-alarm rate of {self.false_alarm_rate} needs at least {2 * needed} rows. "
                f"With {n}, the rate is {1 / (n_held_out + 1):.3g}."
            )
        n_training = n - n_held_out
        is_in_memory = source.if_whole(lambda it: isinstance(it.X, Parts))
        if self.estimator is None or not is_in_memory:
            enough = max(_TRAINING_VALUES // source.n_columns, _LEAST_TRAINING_ROWS)
            n_training = min(n_training, enough)
        if self.shuffle:
            generator = np.random.default_rng(random.randint(2**31))
            rows = generator.choice(n, n_training + n_held_out, False)
            training, held_out = rows[:n_training], rows[n_training:]
        else:
            training = np.linspace(0, n - n_held_out - 1, n_training).round().astype(np.intp)
            held_out = np.arange(n - n_held_out, n)
        return source.subset(np.sort(training)), source.subset(np.sort(held_out))

    def _fit_estimator(
        self, cells: Array, schema: Schema, random: np.random.RandomState
    ) -> Ensemble:
        assert self.estimator is not None
        settings = checked_clone(self.estimator, self.estimator.n_threads or self.n_threads)
        if settings.random_state is None:
            settings.random_state = random
        d = cells.shape[1]
        no_constants = np.full(d, np.nan)
        if isinstance(settings, Mixture):
            source = Block(to_parts(cells, schema), n_threads=settings.n_threads)
            table = with_unseen_as_evidence(fit_table(settings, source, schema).model)
            return Ensemble(schema, (), np.arange(0), (table,), no_constants, 0.0)
        if (words := is_categorical(schema)).any():
            raise ValueError(
                f"Column {keys_of(schema)[words.argmax()]!r} is categorical, but GaussianMixture "
                "takes only numbers. Use Mixture, or the default."
            )
        source = Block(cells, n_threads=settings.n_threads)
        model = fit_gaussians(settings, source, Columns(d)).model
        return Ensemble(schema, (model,), np.arange(d), (), no_constants, 0.0)
