import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from fastbayes._kernels.text import bag_fingerprints


@pytest.mark.parametrize("k", [2, 7, 17])
@pytest.mark.parametrize("n_priors", [1, 37])
def test_the_loss_and_its_derivatives(float64, k, n_priors):
    random = np.random.default_rng(0)
    evidence, shifts = 5 * random.normal(size=(37, k)), random.normal(size=k)
    shift_shares, weights, factors = random.random((3, 37))
    log_priors = np.log(random.dirichlet(np.ones(k), n_priors))
    log_priors[1:9, 0] = -np.inf
    kernel = float64.CalibrationLoss(evidence, log_priors, shift_shares, weights)
    total, by_text, by_class = kernel.sums(factors, shifts)

    margins = factors[:, None] * evidence
    scores = log_priors + np.outer(shift_shares, shifts) + margins
    p = softmax(scores, axis=1)
    means = (p * margins).sum(axis=1)
    variances = (p * margins**2).sum(axis=1) - means**2
    assert_allclose(total, weights @ logsumexp(scores, axis=1))
    assert_allclose(by_text, weights * [means, variances], atol=1e-10)
    expected = (weights * shift_shares) @ p, (weights * shift_shares**2) @ (p * (1 - p))
    assert_allclose(by_class, expected)


def test_a_bags_fingerprint_is_the_sum_of_its_terms():
    prints, starts = np.uint32([2**32 - 1, 5, 7]), np.int64([0, 2, 2, 3])
    assert bag_fingerprints(prints, np.int32([1, 0, 2]), starts).tolist() == [4, 0, 7]
    with pytest.raises(ValueError, match="out of range"):
        bag_fingerprints(prints, np.int32([1, 0, 3]), starts)
