"""`likelihood_ratio_test`: whether a mixture's last component is more than chance would give."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._em.loop import Run
from .._estimator.arguments import Count, Seed, check_arguments, generator_for
from .._families.model import F, Model
from .._parallel import Block
from .._types import Data
from ..mixture._base import MaximumLikelihoodMixture
from .mixtures import refitter_for
from .refitters import EMRefitter
from .resampling import are_counts, for_each_seed

_N_NULL_SEARCHES = 3  # for the observed rows. A poor null fit would inflate the statistic.
# The quick fits end once a step gains so many nats over all the rows. These are heuristics.
# They are so short that acceleration would double their time.
_QUICK_NULL_GAIN = 0.05
_QUICK_GAIN = 0.2
# A full fit is taken to add at most this to a quick fit's statistic, and so much for each further
# parameter. In eleven simulations with 3 to 27 such parameters, it added at most 49.
_USUAL_REACH = 50
_REACH_PER_PARAMETER = 4


class LikelihoodRatioTest(NamedTuple):
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the log-likelihood that the last component gains.
    p_value : float
        The chance of so large a gain if there were one component fewer.
    """

    statistic: float
    p_value: float


def likelihood_ratio_test(
    model: BaseEstimator,
    X: Data,
    n_resamples: Count = 199,
    random_state: Seed = None,
    *,
    sample_weight: Data | None = None,
    verbose: bool = True,
) -> LikelihoodRatioTest:
    """Test a mixture's k components against k - 1, by the parametric bootstrap.

    The statistic has no chi-squared distribution here. So rows are drawn from the fit of k - 1
    components, with the missing values of X, and both sizes are fitted to each such set.

    Parameters
    ----------
    model : GaussianMixture, StudentMixture or Mixture
        A fitted mixture of at least 2 components. It is not changed.
    X : array-like or data frame of shape (n_samples, n_features)
        The rows that it was fitted on, which must be independent of one another.
    n_resamples : int, default=199
        The number of simulated sets. The least possible p-value is 1 / (n_resamples + 1).
    random_state : int or RandomState, default=None
        The seed. An integer makes the result repeatable, on any number of threads.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with, which must be counts of rows.
    verbose : bool, default=True
        Whether a run that takes over two seconds shows a progress bar.

    Returns
    -------
    LikelihoodRatioTest
        It has `statistic` and `p_value`. A small p-value speaks for k components.

    References
    ----------
    McLachlan (1987). On bootstrapping the likelihood ratio test statistic for the number of
    components in a normal mixture.

    Examples
    --------
    >>> import numpy as np
    >>> from fastbayes import GaussianMixture, likelihood_ratio_test
    >>> X = np.random.RandomState(0).normal(size=(200, 1))
    >>> X[:100] += 5
    >>> model = GaussianMixture(2, random_state=0).fit(X)
    >>> likelihood_ratio_test(model, X, n_resamples=99, random_state=0).p_value
    0.01
    """
    check_arguments(likelihood_ratio_test, locals())
    if not isinstance(model, MaximumLikelihoodMixture):
        raise TypeError(
            "Expected fastbayes's GaussianMixture, StudentMixture or Mixture, which are fitted by "
            f"maximum likelihood; got {type(model).__module__}.{type(model).__name__}."
        )
    refitter: Any = refitter_for(model, X, sample_weight)
    if refitter.n_components < 2:
        raise ValueError("The model has 1 component, so there is no smaller one to test against.")
    if not are_counts(refitter.rows):
        raise ValueError(
            "sample_weight must count rows, but these look like a survey's weights: they are not "
            "whole, or hardly any is 1 or 2. The likelihood ratio would then not have the "
            "distribution that is simulated. If they are counts, repeat the rows instead."
        )

    random = generator_for(random_state)
    rows = refitter.compacted(refitter.rows)
    null = _null_fit(refitter, rows, random)
    statistic = _statistic(rows, refitter.run(rows, refitter.original), null)
    reached = for_each_seed(
        partial(_is_reached_by_chance, refitter, null.model, statistic),
        random.randint(2**31, size=n_resamples),
        refitter.pass_cost,
        model.n_threads,
        "Likelihood ratio test" if verbose else None,
    )
    return LikelihoodRatioTest(statistic, (1 + sum(reached)) / (1 + len(reached)))


def _null_fit(refitter: EMRefitter[F], rows: Block, random: np.random.RandomState) -> Run[F]:
    """Return the likeliest of a few fits that have one component fewer."""
    k = refitter.n_components - 1
    n_searches = _N_NULL_SEARCHES if k > 1 else 1
    starts = [refitter.start(rows, k, random, "full") for _ in range(n_searches)]
    runs = [refitter.run(rows, start) for start in starts]
    return max(runs, key=lambda run: run.lower_bound)


def _statistic(rows: Block, larger: Run[F], smaller: Run[F]) -> float:
    return max(2 * rows.total_weight * (larger.lower_bound - smaller.lower_bound), 0.0)


def _is_reached_by_chance(
    refitter: EMRefitter[F], null: Model[F], observed: float, random: np.random.RandomState
) -> bool:
    """Simulate rows under the null, and return whether their statistic reaches the observed one.

    The larger mixture is fitted just as the user's was, or the test would reject too often. That
    takes long, so it is skipped if a quick fit shows that the statistic is far out of reach.
    """
    rows = refitter.simulated(null, random)
    k = refitter.n_components
    smaller = refitter.run(rows, null, _QUICK_NULL_GAIN, accelerate=False)
    start = refitter.start(rows, k, random, "quick")
    quick = refitter.run(rows, start, _QUICK_GAIN, accelerate=False)
    n_further = quick.model.n_parameters - null.n_parameters
    reach = _USUAL_REACH + _REACH_PER_PARAMETER * n_further
    if _statistic(rows, quick, smaller) + reach < observed:
        return False
    larger = refitter.run(rows, refitter.start(rows, k, random, "full"))
    return _statistic(rows, larger, refitter.run(rows, smaller.model)) >= observed
