"""Accelerated EM reaches the optimum in fewer steps, and its likelihood never falls."""

import numpy as np
import pytest
from sklearn import mixture
from subjects import blobs

from fastbayes import GaussianMixture

LIMITS = {"tol": 1e-8, "max_iter": 5000, "random_state": 0}


@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_it_reaches_scikit_learns_likelihood_in_a_third_of_the_steps(kind):
    X, _ = blobs(1500, 2, 3, seed=2, spread=1)
    ours = GaussianMixture(3, covariance_type=kind, accelerate=True, **LIMITS).fit(X)
    theirs = mixture.GaussianMixture(3, covariance_type=kind, **LIMITS).fit(X)
    assert ours.score(X) > theirs.score(X) - 1e-9
    assert 3 * ours.n_iter_ < theirs.n_iter_


@pytest.mark.parametrize("kind", ["full", "tied", "spherical", "VEI", "EVE", "VEV", "EVV"])
@pytest.mark.parametrize(("share", "noise"), [(0, False), (0.2, False), (0, True)])
def test_the_likelihood_never_falls(kind, share, noise):
    X, random = blobs(800, 3, 3, spread=1)[0], np.random.default_rng(0)
    X[random.random(X.shape) < share] = np.nan
    settings = {"covariance_type": kind, "noise": noise, "reg_covar": 0, **LIMITS}
    model = GaussianMixture(3, accelerate=True, **settings).fit(X)
    assert np.diff([*model.lower_bounds_, model.score(X)]).min() > -1e-12
