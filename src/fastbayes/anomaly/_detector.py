"""The public estimator, which reads the input and hands it to one of the two kinds of model."""

from dataclasses import field
from typing import Annotated, ClassVar, Self, get_args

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
from .._types import Array, Data
from ._calibration import Output, threshold
from ._default.fit import DetectorSettings, fit_neighbour_detector, reservoir_size
from ._default.model import NeighbourDetector
from ._default.stream import learn_batch, learn_first_batch, start_stream
from ._explanation import Oddity, explain_row
from ._history import History, HistoryReader
from ._matrix import column_keys, is_categorical, level_counts, to_matrix
from ._mixtures import DensityEstimator, MixtureDetector, fit_mixture_detector

# The rules that the arguments are checked against.
_RATE = number("a number from 1e-9 to under 1", lambda rate: 1e-9 <= rate < 1)
_SHARE = number("a number from 0 to 0.5", lambda share: 0 <= share <= 0.5)
_DENSITY = instance(
    "a GaussianMixture, StudentMixture or Mixture of fastbayes", *get_args(DensityEstimator)
)


class DetectorState(Record):
    """The fitted state of an `AnomalyDetector`. Exactly one of the two fields is set."""

    mixture: MixtureDetector | None = saved()
    neighbours: NeighbourDetector | None = saved("neighbours", default=None)

    def is_sound(self) -> bool:
        return (self.mixture is None) != (self.neighbours is None)

    @property
    def model(self) -> MixtureDetector | NeighbourDetector:
        """The model that is set."""
        model = self.neighbours or self.mixture
        assert model is not None
        return model


@estimator
class AnomalyDetector(OutlierMixin, Estimator[DetectorState]):
    """Flag unusual rows, at a stated rate of false alarms.

    X is an array or a table, as for `MixedNB`. It may be a time series, and may hold some faults.
    A row is scored by its nearest normal rows and by the relations among its columns, on the
    columns that it has. What no normal row did, such as a new level, is an alarm by itself. A
    timestamp or a counter only orders the rows. Conformal calibration sets the threshold.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new rows that are flagged, if they are like the training rows.
    trim : float, default=0.0
        The share of the training rows that may be faults, up to 0.5. Those that stand apart from
        the rest are kept out of the model and of the threshold.
    window : int, default=None
        The detector describes only this many of the latest rows. By default, it describes all.
    estimator : GaussianMixture, StudentMixture or Mixture, default=None
        A mixture whose log-density is the score instead. It is cloned. The default needs no tuning.
    shuffle : bool, default=True
        Whether `fit` takes the threshold from rows of all times. If not, it uses the latest rows.
    random_state : int or RandomState, default=None
        The seed for sampling the training rows, and for an `estimator` that has no seed of its own.
    n_threads : int, default=None
        The number of threads. By default, every core that the process may use, up to
        `FASTBAYES_NUM_THREADS`.

    Attributes
    ----------
    offset_ : float
        A row is flagged if its score is under this. With an `estimator`, that holds only for rows
        without missing values.
    n_features_in_ : int
        The number of columns seen in fitting.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns, if they had names.

    References
    ----------
    Vovk, V., Gammerman, A. and Shafer, G. (2005). Algorithmic Learning in a Random World. Springer.

    Bates, S., Candès, E., Lei, L., Romano, Y. and Sesia, M. (2023). Testing for outliers with
    conformal p-values. The Annals of Statistics 51(1).

    Examples
    --------
    The second column is twice the first, and the third is noise. The last row breaks the relation,
    although each of its values is ordinary.

    >>> import numpy as np
    >>> from fastbayes import AnomalyDetector
    >>> X = np.random.RandomState(0).normal(size=(1000, 3))
    >>> X[:, 1] = 2 * X[:, 0] + 0.1 * X[:, 1]
    >>> detector = AnomalyDetector(false_alarm_rate=0.01, random_state=0).fit(X)
    >>> detector.predict([[0.5, 1, 0], [0.5, -1, 0]])
    array([ 1, -1])
    >>> print(f"{np.mean(detector.predict(X) == -1):.0%}")
    1%
    >>> detector.explain([0.5, 1, 9])[0].column
    2
    """

    false_alarm_rate: Annotated[float, _RATE] = field(default=0.01, kw_only=False)
    trim: Annotated[float, _SHARE] = 0.0
    window: Annotated[int, integer(3)] | None = None
    estimator: Annotated[DensityEstimator, _DENSITY] | None = None
    shuffle: bool = True
    random_state: Seed = None
    n_threads: Count | None = None

    _input_tags: ClassVar = {"allow_nan": True, "string": True, "dict": True}
    _state_type = DetectorState

    n_features_in_ = FittedAttribute[int]("model.schema.count")
    feature_names_in_ = FittedAttribute[Array]("model.schema.names")
    offset_ = FittedAttribute[float](
        lambda state: threshold(state.model.calibration_scores, state.model.rate)
    )

    def fit(self, X: Data, y: None = None) -> Self:
        """Learn what normal rows are like, and set the threshold.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The training rows, of which there must be at least 3.
        y : None
            Ignored.

        Returns
        -------
        self : AnomalyDetector
            The fitted detector.
        """
        with self._learning():
            history = self._read(X, known=None)
            if empty := [key for key, kind in history.schema.kind_of.items() if kind is None]:
                warn(f"The column(s) {empty} have only missing values, and are ignored.")
            n_rows = history.source.n_rows
            if n_rows < 3:
                raise ValueError(f"X has {n_rows} sample(s), but a detector needs at least 3.")
            window = range(n_rows)[-(self.window or n_rows) :]
            random = generator_for(self.random_state)
            if self.estimator is None:
                model = fit_neighbour_detector(self._settings(), history, window, random)
                self._state = DetectorState(mixture=None, neighbours=model)
            else:
                mixture = fit_mixture_detector(self.estimator, self, history, window, random)
                self._state = DetectorState(mixture=mixture)
        return self

    @available_if(lambda self: self.estimator is None)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: None = None) -> Self:
        """Score the next rows of a stream, to update the threshold, and then learn them.

        A detector with an `estimator` does not have this method.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The next rows.
        y : None
            Ignored.

        Returns
        -------
        self : AnomalyDetector
            The updated detector.
        """
        with self._learning():
            state = self._state
            settings = self._settings()
            if state is None:
                model = learn_first_batch(settings, self._read(X, known=None))
            else:
                previous = _as_stream(settings, state)
                history = self._read(X, known=previous.schema)
                model = learn_batch(settings, previous, history, range(history.source.n_rows))
            self._state = DetectorState(mixture=None, neighbours=model)
        return self

    @lazy_on_dask
    def predict(self, X: Data) -> Array:
        """Say whether each row is an anomaly.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The rows to test.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an anomaly, and 1 for a normal row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @lazy_on_dask
    def score_samples(self, X: Data) -> Array:
        """Score each row, so that a more unusual row has a lower score.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The scores. With an `estimator`, each is the log-density of the row's values.
        """
        return self._evaluate(X, "score")

    @lazy_on_dask
    def decision_function(self, X: Data) -> Array:
        """Compute each row's score less the threshold.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            The differences, which are negative for anomalies.
        """
        return self._evaluate(X, "margin")

    @lazy_on_dask
    def p_values(self, X: Data) -> Array:
        """Compute, for each row, the chance that a normal row is at least as unusual.

        Parameters
        ----------
        X : array or table of shape (n_samples, n_features)
            The rows to test.

        Returns
        -------
        p_values : ndarray of shape (n_samples,)
            The conformal p-values. With n calibration scores, they range from 1 / (n + 1) to 1.
        """
        return self._evaluate(X, "p_value")

    def explain(self, row: Data) -> list[Oddity]:
        """List the columns of one row, most unusual first.

        Parameters
        ----------
        row : array, dict or table
            A single row.

        Returns
        -------
        oddities : list of Oddity
            A tuple of (column, value, expected, surprise) for each modelled column that has a
            value. The surprise is the rise in score if the column took the expected value.
        """
        model = self._fitted().model
        schema = model.schema
        table = matched(open_table(as_batch(row)), schema, type(self).__name__)
        if table.n_rows != 1:
            raise ValueError(f"explain takes one row, but was given {table.n_rows}.")
        (encoded,) = to_matrix(encode_table(table, schema, 1, "detecting"), schema)

        keys = column_keys(schema)
        has_levels = is_categorical(schema)
        n_levels = level_counts(schema)
        groups = [(group, index) for group in schema.groups for index in range(len(group.keys))]
        oddities = []
        for column, expected, surprise in explain_row(model, encoded):
            key = keys[column]
            if has_levels[column]:
                codes, levels = table[key].levels()
                value = levels[codes[0]]
            else:
                value = float(table[key].numbers()[0])
            group, index = groups[column]
            is_unseen = has_levels[column] and expected >= n_levels[column]
            decoded = None if np.isnan(expected) or is_unseen else group.decode(index, expected)
            oddities.append(Oddity(key, value, decoded, surprise))
        return oddities

    def _answer_type(self, method: str, X: Data) -> tuple[tuple[int, ...], type[np.generic]]:
        return (), np.intp if method == "predict" else np.float64

    def _evaluate(self, X: Data, output: Output) -> Array:
        """Read X, and compute the requested output for its rows in parallel."""
        model = self._fitted().model
        schema = model.schema
        table = open_rows(X, schema)
        if table.from_dicts:
            given = set(table.keys)
            known = set(schema.keys)
            # An absent key beside an unknown one is likely to be misspelt.
            if given - known and known - given and given & known:
                warn(f"X lacks {known - given}, which count as missing, but has {given - known}.")
        parts = read_table(table, schema, type(self).__name__, self.n_threads, "detecting")
        results = Block(parts, n_threads=self.n_threads).map_reduce(
            lambda block: [model.evaluate(to_matrix(block.X, schema), output, block.n_threads)],
            cost=model.cost(parts),
            exact=True,
        )
        return np.concatenate(results)

    def _settings(self) -> DetectorSettings:
        return DetectorSettings(
            rate=float(self.false_alarm_rate),
            trim=float(self.trim),
            window=self.window,
            shuffle=bool(self.shuffle),
            n_threads=self.n_threads,
        )

    def _read(self, X: Data, known: Schema | None) -> History:
        """Read training rows. `known` is the schema of the stream so far, if there is one."""
        kinds = getattr(self.estimator, "column_kinds", None)
        # "auto" would bin some columns, which hides how far out a row is.
        is_binned = getattr(self.estimator, "numbers", None) == "binned"
        numbers: NumberKindName = "binned" if is_binned else "gaussian"
        reader = HistoryReader(type(self).__name__, kinds, self.n_threads, known, numbers=numbers)
        return History.read(reader, X)


def _as_stream(settings: DetectorSettings, state: DetectorState) -> NeighbourDetector:
    """Return a model that a stream can continue from.

    A mixture, or a model from an earlier release that lacks some views, is replaced with a default
    model of the normal rows that it holds.
    """
    model = state.model
    if isinstance(model, MixtureDetector):
        rows = model.reference[: reservoir_size(model.schema.count)]
        return start_stream(settings, rows, model.schema, n_seen=len(rows))
    reservoir = model.reservoir
    if model.view_scores is None or reservoir.is_core is None:
        return start_stream(settings, reservoir.rows, model.schema, reservoir.n_seen)
    return model
