import numpy as np
import pytest
from edges import assert_near, laid_out, log_density, shapes
from scipy.special import log_softmax, logsumexp, softmax

TWINS = {
    "joint": lambda joint: joint,
    "peak": lambda joint: joint.max(axis=1),
    "log_density": lambda joint: logsumexp(joint, axis=1),
    "probability": lambda joint: softmax(joint, axis=1),
    "log_probability": lambda joint: log_softmax(joint, axis=1),
    "distance": lambda joint: np.sqrt(-joint),
}


def evaluate(kernels, scores, log_prior, output, out):
    scorer = kernels.Scorer([kernels.GivenScores(len(log_prior))], log_prior)
    return scorer.evaluate(scores, output, out)


@pytest.mark.parametrize("output", TWINS)
def test_outputs(kernels, output):
    for random, n, _, k in shapes():
        scores = -random.exponential(5, (n, k)).astype(kernels.dtype)
        log_prior = np.log(random.dirichlet(np.ones(k)))
        expected = TWINS[output](scores + log_prior)
        out = np.empty(expected.shape, kernels.dtype)
        assert evaluate(kernels, laid_out(random, scores), log_prior, output, out) == 0
        assert_near(kernels, out, expected)


def test_ties_go_to_the_first(kernels):
    for random, n, _, k in shapes():
        scores, labels = random.integers(3, size=(n, k)).astype(kernels.dtype), np.empty(n, np.intp)
        evaluate(kernels, scores, np.zeros(k), "label", labels)
        np.testing.assert_array_equal(labels, scores.argmax(axis=1))


def test_small_probabilities_keep_their_digits(kernels):
    deltas = np.linspace(0, 79 if kernels.dtype == np.float32 else 699, 5000).astype(kernels.dtype)
    scores = np.c_[np.zeros_like(deltas), -deltas]
    out = np.empty_like(scores)
    evaluate(kernels, scores, np.zeros(2), "probability", out)
    expected = softmax(scores.astype(np.float64), axis=1)
    np.testing.assert_allclose(out, expected, rtol=5 * np.finfo(kernels.dtype).eps)


def test_an_impossible_row_gets_the_prior(kernels):
    scores, prior = np.array([[-np.inf, 0], [-np.inf, -np.inf]], kernels.dtype), [0.25, 0.75]
    out, densities = np.empty((2, 2)), np.empty(2)
    assert evaluate(kernels, scores, np.log(prior), "probability", out) == 1
    np.testing.assert_allclose(out, [[0, 1], prior], rtol=1e-6)
    evaluate(kernels, scores, np.log(prior), "log_density", densities)
    np.testing.assert_allclose(densities, [np.log(0.75), -np.inf], rtol=1e-6)


def test_known_labels_rule_out_the_rest(kernels):
    for random, n, _, k in shapes():
        labels = random.integers(-1, k, size=(n, 1), dtype=np.int32)
        expected = np.where((labels == np.arange(k)) | (labels < 0), 0, -np.inf)
        assert_near(kernels, log_density(kernels, kernels.KnownLabels(k), labels), expected)


def test_densities_add_up_over_their_own_inputs(kernels):
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, 70, 3)).astype(kernels.dtype)
    out = np.empty((70, 3))
    scorer = kernels.Scorer([kernels.GivenScores(3), kernels.GivenScores(3)], np.zeros(3))
    scorer.evaluate((first, second), "joint", out)
    assert_near(kernels, out, first + second)


@pytest.mark.parametrize(
    ("X", "out"),
    [
        (np.zeros((4, 3)), np.empty((4, 2))),
        (np.zeros((4, 2)), np.empty((3, 2))),
        (np.zeros((4, 2)), np.empty((4, 2), np.int8)),
        (np.zeros((4, 2)), np.empty((4, 4))[:, ::2]),
        (np.zeros(4), np.empty((4, 2))),
    ],
)
def test_shapes_are_checked(kernels, X, out):
    with pytest.raises(ValueError, match="Expected"):
        evaluate(kernels, X, np.zeros(2), "joint", out)


def test_a_background_takes_weight_that_no_accumulator_sees(kernels):
    for random, n, d, k in shapes():
        X, centres = (random.normal(size=(size, d)).astype(kernels.dtype) for size in (n, k + 1))
        own, last = kernels.SquaredDistance(centres[:k]), kernels.SquaredDistance(centres[k:])
        scorer = kernels.Scorer([own], np.zeros(k + 1), True, last)
        sums = kernels.Scatter(np.zeros((k, d)), False)
        _, weight, _ = scorer.expect(X, None, [sums], [X])
        shares = softmax(-np.square(X[:, None].astype(float) - centres).sum(axis=2), axis=1)
        np.testing.assert_allclose(weight, shares.sum(axis=0), 1e-3, 1e-3)
        np.testing.assert_allclose(sums.totals()[0], shares[:, :k].T @ X, 1e-3, 1e-3)
    with pytest.raises(ValueError, match="background"):
        kernels.Scorer([own], np.zeros(k + 1), True, kernels.GivenScores(2))


def test_each_stacked_mixture_has_its_own_posteriors_and_weights(float64):
    for random, n, d, k in shapes():
        X = random.normal(size=(n, d))
        scores = -random.exponential(5, (n, 3, k))
        priors = random.dirichlet(np.ones(k), 3)
        weights = random.poisson(1, (n, 3)).astype(float)
        scorer = float64.StackedScorer([float64.GivenScores(3 * k)], np.log(priors).ravel(), 3)
        sums = float64.Scatter(np.zeros((3 * k, d)), False)
        log_likelihood, totals, _ = scorer.expect(scores.reshape(n, 3 * k), weights, [sums], [X])
        joint = scores + np.log(priors)
        shares = (weights[..., None] * softmax(joint, axis=2)).reshape(n, 3 * k)
        assert log_likelihood == pytest.approx((weights * logsumexp(joint, axis=2)).sum())
        assert_near(float64, totals, shares.sum(axis=0))
        assert_near(float64, sums.totals()[0], shares.T @ X)


def test_a_row_that_one_stacked_mixture_rules_out_counts_only_if_it_has_weight_there(float64):
    scorer = float64.StackedScorer([float64.GivenScores(4)], np.log([0.5] * 4), 2)
    scores = np.array([[0, 0, -np.inf, -np.inf]])
    for weights, expected in ([1.0, 0.0], 0), ([1.0, 2.0], 1):
        _, totals, n_impossible = scorer.expect(scores, np.array([weights]), [], [])
        assert n_impossible == expected
        np.testing.assert_allclose(totals, np.repeat(weights, 2) / 2)
    with pytest.raises(ValueError, match="Expected"):
        scorer.expect(scores, np.ones(1), [], [])
    with pytest.raises(ValueError, match="shared equally"):
        float64.StackedScorer([float64.GivenScores(4)], np.zeros(4), 3)
