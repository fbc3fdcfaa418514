"""Bayes' theorem, and exact learning over hypotheses that can be listed."""

import os
import threading
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from math import inf
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from ._data.containers import as_array, open_frame
from ._estimator.arguments import Count, Function, check_arguments, finite_array
from ._types import Array

__all__ = ["HypothesisSpace", "bayes_theorem", "learn_in_the_limit"]

Hypothesis = TypeVar("Hypothesis")

_TIE = 1e-13  # logarithms that differ by this share of their size differ only by rounding
_VALUES_IN_A_BATCH = 2**16  # log-likelihoods that are in memory at once, which is half a megabyte

# One lock serves all spaces, so that none is pickled. A forked child makes a new one.
_updating = cache(threading.Lock)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_updating.cache_clear)


def bayes_theorem(
    prior: ArrayLike, likelihood: ArrayLike, false_positive_rate: ArrayLike
) -> float | Array:
    """Compute the probability of a fact F, given some evidence E. Arrays broadcast.

    Parameters
    ----------
    prior : float or array-like
        P(F).
    likelihood : float or array-like
        P(E | F).
    false_positive_rate : float or array-like
        P(E | not F).

    Returns
    -------
    float or ndarray
        P(F | E).

    Raises
    ------
    ValueError
        If a value is outside [0, 1], or the evidence is impossible.

    Examples
    --------
    >>> from fastbayes import bayes_theorem
    >>> round(bayes_theorem(0.01, 0.99, 0.01), 3)
    0.5
    """
    p = _probabilities(prior, "prior")
    hit = _probabilities(likelihood, "likelihood")
    false_alarm = _probabilities(false_positive_rate, "false_positive_rate")
    scale = np.maximum(np.maximum(hit, false_alarm), 1e-300)  # so that no product underflows
    joint = p * (hit / scale)
    evidence = joint + (1 - p) * (false_alarm / scale)
    if not evidence.all():
        raise ValueError("The evidence is impossible: P(E) is 0.")
    return joint / evidence if evidence.ndim else float(joint / evidence)


def _probabilities(value: ArrayLike, name: str) -> Array:
    """Return an argument as an array, which must hold probabilities."""
    array = finite_array(value, name)
    if array.min() < 0 or array.max() > 1:
        raise ValueError(f"{name} must be a probability, from 0 to 1; got {value!r:.100}.")
    return array


class HypothesisSpace:
    """Exact Bayesian learning over a finite set of hypotheses.

    Parameters
    ----------
    hypotheses : iterable of hashable values
        The hypotheses, which must be distinct.
    likelihood : callable, default=None
        `likelihood(hypothesis, observation)` is a probability or a density.
    log_likelihood : callable, default=None
        Its logarithm. Give just one of the two.
    prior : sequence or mapping, default=None
        It is normalised. By default it is uniform.
    vectorized : bool, default=False
        Whether the function takes all hypotheses at once, as an array, and returns a value for
        each. They are then numbers, or rows of numbers. That suits grids of millions.

    Examples
    --------
    A coin shows heads with a chance of 0.5 or of 1. Two heads make the odds 1 to 4.

    >>> from fastbayes import HypothesisSpace
    >>> coin = HypothesisSpace([0.5, 1.0], lambda p, is_heads: p if is_heads else 1 - p)
    >>> coin.update([True, True]).probabilities.round(3).tolist()
    [0.2, 0.8]
    """

    def __init__(
        self,
        hypotheses: Iterable[Hashable],
        likelihood: Function | None = None,
        *,
        log_likelihood: Function | None = None,
        prior: ArrayLike | Mapping[Any, float] | None = None,
        vectorized: bool = False,
    ) -> None:
        vectorized = bool(vectorized)
        check_arguments(HypothesisSpace.__init__, locals())
        if (likelihood is None) == (log_likelihood is None):
            raise ValueError("Give one of likelihood and log_likelihood.")
        self._function: Any = log_likelihood if likelihood is None else likelihood
        self._gives_logs = likelihood is None
        self._hypotheses = _read_hypotheses(hypotheses, vectorized)
        self._log_prior = self._read_prior(prior)
        self._log_likelihood = np.zeros(len(self._log_prior))

    def update(self, observations: Iterable[object]) -> Self:
        """Learn from independent observations, in place.

        Returns
        -------
        HypothesisSpace
            Itself.

        Raises
        ------
        ValueError
            If no hypothesis can explain them. Nothing is then changed.
        """
        if isinstance(observations, Mapping) or not isinstance(observations, Iterable):
            raise ValueError("update takes a sequence of observations. For one, pass [it].")
        if open_frame(observations):  # it would yield its columns, or their names
            observations = as_array(observations)
        gained = np.zeros(len(self._log_prior))
        remaining = iter(observations)
        while batch := list(islice(remaining, 1 + _VALUES_IN_A_BATCH // len(gained))):
            gained += self._log_terms(batch).sum(axis=1)
        with _updating():
            total = self._log_likelihood + gained
            if np.isneginf(total + self._log_prior).all():
                raise ValueError("No hypothesis can explain the observations.")
            self._log_likelihood = total
        return self

    def predictive(self, observation: object) -> float:
        """Return Σ P(hypothesis | observations) · likelihood(hypothesis, observation)."""
        return float(np.exp(logsumexp(self._log_posterior + self._log_terms([observation])[:, 0])))

    @property
    def posterior(self) -> dict[Hashable, float]:
        """A dict from each hypothesis to its probability."""
        return dict(zip(_keys(self._hypotheses), self.probabilities.tolist(), strict=True))

    @property
    def probabilities(self) -> Array:
        """The posterior as an array, in the order of the hypotheses."""
        return np.exp(self._log_posterior)

    @property
    def map_hypothesis(self) -> Hashable:
        """The most probable hypothesis. Ties go to the first."""
        return self._best(self._log_prior + self._log_likelihood)

    @property
    def ml_hypothesis(self) -> Hashable:
        """The hypothesis under which the observations are most likely. Ties go to the first."""
        return self._best(self._log_likelihood)

    @property
    def log_evidence(self) -> float:
        """The log-probability of all observations so far."""
        return float(logsumexp(self._log_prior + self._log_likelihood))

    @property
    def _log_posterior(self) -> Array:
        joint = self._log_prior + self._log_likelihood
        joint -= joint.max()
        return joint - logsumexp(joint)

    def _best(self, scores: Array) -> Hashable:
        """Return the first hypothesis whose score is the highest, to within rounding."""
        first = int(np.argmax(scores >= scores.max() - _TIE * abs(scores.max())))
        return _keys(self._hypotheses[first : first + 1])[0]

    @np.errstate(divide="ignore", invalid="ignore")
    def _log_terms(self, observations: list[object]) -> Array:
        """Return the log-likelihoods, as hypotheses × observations."""
        function, hypotheses = self._function, self._hypotheses
        if isinstance(hypotheses, np.ndarray):
            by_observation = [function(hypotheses, it) for it in observations]
            values = np.array(by_observation, np.float64).T.copy()
        else:
            values = np.array([[function(h, it) for it in observations] for h in hypotheses], float)
        if values.shape != (len(hypotheses), len(observations)):
            raise ValueError("The likelihood must give one number for each hypothesis.")
        logs = values if self._gives_logs else np.log(values)
        if not (logs < inf).all():
            at, seen = np.argwhere(~(logs < inf))[0]
            raise ValueError(
                f"The likelihood of {observations[seen]!r:.100} under {hypotheses[at]!r:.100} is "
                f"negative, infinite or missing: the function gave {values[at, seen]}."
            )
        return logs

    @np.errstate(divide="ignore")
    def _read_prior(self, prior: Any) -> Array:
        """Return the normalised log prior, in the order of the hypotheses."""
        n = len(self._hypotheses)
        if hasattr(prior, "items"):
            given, keys = dict(prior.items()), _keys(self._hypotheses)
            if odd := given.keys() ^ set(keys):
                raise ValueError(f"The prior and the hypotheses differ in {list(odd)!r:.200}.")
            prior = [given[key] for key in keys]
        weights = np.ones(n) if prior is None else finite_array(prior, "prior", (n,))
        if weights.min() < 0 or not weights.any():
            raise ValueError("The prior must be non-negative, and not all 0.")
        return np.log(weights) - logsumexp(np.log(weights))


def _read_hypotheses(given: Iterable[Hashable], vectorized: bool) -> Array | list[Hashable]:
    """Return the distinct hypotheses: a read-only array if vectorized, or else a list."""
    hypotheses: Any = np.array(given) if hasattr(given, "__array__") else list(given)
    if vectorized:
        hypotheses = np.array(hypotheses)
        if hypotheses.dtype.kind not in "fiub" or hypotheses.ndim > 2:
            raise ValueError("Vectorized hypotheses must be numbers, or rows of numbers.")
        hypotheses.setflags(write=False)
        n_distinct = len(hypotheses) and _count_distinct(hypotheses)
    else:
        hypotheses = _keys(hypotheses)
        n_distinct = len(set(hypotheses))
    if not n_distinct or n_distinct < len(hypotheses):
        raise ValueError("There must be some hypotheses, and they must be distinct.")
    return hypotheses


def _count_distinct(grid: Array) -> int:
    """Count the distinct rows of a grid."""
    rows = grid.reshape(len(grid), -1)
    rows = rows[np.lexsort(rows.T)]
    return 1 + int(np.count_nonzero((rows[1:] != rows[:-1]).any(axis=1)))


def _keys(hypotheses: Array | list[Hashable]) -> list[Hashable]:
    """Return the hypotheses as hashable Python values. A row of numbers becomes a tuple."""
    if not isinstance(hypotheses, np.ndarray):
        return hypotheses
    return hypotheses.tolist() if hypotheses.ndim == 1 else list(map(tuple, hypotheses.tolist()))


def learn_in_the_limit(
    hypotheses: Iterable[Hypothesis],
    examples: Iterable[object],
    consistent: Function,
    *,
    max_hypotheses: Count = 1_000_000,
) -> Iterator[tuple[Hypothesis, int]]:
    """Learn by enumeration: guess the first hypothesis that agrees with all examples so far.

    Parameters
    ----------
    hypotheses : iterable
        The hypotheses in order of preference. It may be endless.
    examples : iterable
        The examples. It may be endless too.
    consistent : callable
        `consistent(hypothesis, example)` says whether the two agree.
    max_hypotheses : int, default=1_000_000
        The most hypotheses to try.

    Returns
    -------
    iterator of (hypothesis, int)
        After each example, the guess and the number of times that it has changed.

    Raises
    ------
    ValueError
        If the hypotheses run out, or none of the first `max_hypotheses` agrees.

    References
    ----------
    Gold (1967), "Language identification in the limit", Information and Control 10.

    Examples
    --------
    >>> from itertools import count
    >>> from fastbayes import learn_in_the_limit
    >>> list(learn_in_the_limit(count(), [2, 1, 5], lambda limit, number: number <= limit))
    [(2, 0), (2, 0), (5, 1)]
    """
    check_arguments(learn_in_the_limit, locals())
    seen: list[object] = []

    def survivors() -> Iterator[Hypothesis]:
        for tried, hypothesis in enumerate(hypotheses):
            if tried == max_hypotheses:
                raise ValueError(
                    f"None of the first max_hypotheses={tried} agrees with the examples."
                )
            if all(consistent(hypothesis, example) for example in reversed(seen)):
                yield hypothesis
        raise ValueError("The hypotheses are exhausted: none agrees with all the examples.")

    def guesses() -> Iterator[tuple[Hypothesis, int]]:
        remaining, mind_changes = survivors(), -1
        guess: Any = None
        for example in examples:
            seen.append(example)
            if mind_changes < 0 or not consistent(guess, example):
                guess, mind_changes = next(remaining), mind_changes + 1
            yield guess, mind_changes

    return guesses()
