from itertools import count, islice
from math import log

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from fastbayes import HypothesisSpace, bayes_theorem, learn_in_the_limit


def die(sides, roll):
    return (1 <= roll <= sides) / sides


def divides(number, example):
    return (example[0] % number == 0) == example[1]


def test_mitchells_lab_test():
    assert bayes_theorem(0.008, 0.98, 0.03) == approx(0.2085, abs=5e-5)
    np.testing.assert_allclose(
        bayes_theorem([0, 0.5, 1], 0.9, [[0.1], [0.9]]), [[0, 0.9, 1], [0, 0.5, 1]]
    )
    assert bayes_theorem(1e-200, 1e-200, 0) == 1


@pytest.mark.parametrize(
    "values", [(-0.1, 1, 1), (0.5, 1.1, 1), (0.5, 1, np.nan), (0.5, 0, 0), (1, 0, 1)]
)
def test_bad_probabilities_and_impossible_evidence(values):
    with pytest.raises(ValueError, match="probability|NaN|impossible"):
        bayes_theorem(*values)


def test_dice():
    sides = [4, 6, 8, 12, 20]
    space = HypothesisSpace(sides, die)
    assert space.ml_hypothesis == 4
    assert space.update([6]) is space
    expected = {4: 0, 6: 20 / 51, 8: 15 / 51, 12: 10 / 51, 20: 6 / 51}
    assert space.posterior == approx(expected)
    assert space.log_evidence == approx(log(51 / 120 / 5))
    assert space.predictive(10) == approx(10 / 51 / 12 + 6 / 51 / 20)
    with pytest.raises(ValueError, match="No hypothesis"):
        space.update([1, 21])
    assert space.posterior == approx(expected)


@pytest.mark.parametrize("prior", [[1, 99], {20: 0.99, 6: 0.01}])
def test_a_prior_parts_map_from_ml(prior):
    space = HypothesisSpace([6, 20], die, prior=prior).update([3])
    assert (space.ml_hypothesis, space.map_hypothesis) == (6, 20)


def test_many_observations_and_ties():
    space = HypothesisSpace([0.3, 0.7], lambda p, heads: p if heads else 1 - p)
    space.update(flip % 2 for flip in range(100_000))
    assert space.log_evidence == approx(50_000 * log(0.21))
    assert space.posterior == approx({0.3: 0.5, 0.7: 0.5})
    assert space.map_hypothesis == space.ml_hypothesis == 0.3


def test_a_grid_of_a_million_gives_the_beta_posterior():
    grid = np.linspace(0, 1, 10**6 + 1)
    space = HypothesisSpace(
        grid, log_likelihood=lambda p, heads: np.log(p if heads else 1 - p), vectorized=True
    )
    space.update([1, 1, 0, 1])
    np.testing.assert_allclose(space.probabilities * 10**6, stats.beta(4, 2).pdf(grid), atol=1e-9)
    assert (space.map_hypothesis, space.predictive(1)) == approx((0.75, 4 / 6))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hypotheses": [4, 4]}, "distinct"),
        ({"hypotheses": []}, "some"),
        ({"likelihood": None}, "one of"),
        ({"prior": {4: 1}}, "differ"),
        ({"prior": [1, -1]}, "non-negative"),
        ({"likelihood": lambda h, x: -1}, "negative"),
        ({"likelihood": lambda h, x: None}, "missing"),
        ({"likelihood": lambda h, x: 1, "vectorized": True}, "each hypothesis"),
    ],
)
def test_bad_spaces(arguments, message):
    with pytest.raises(ValueError, match=message):
        HypothesisSpace(**{"hypotheses": [4, 6], "likelihood": die} | arguments).update([1])


def test_enumeration_is_map_learning_under_a_falling_prior():
    space = HypothesisSpace(range(1, 30), divides, prior=0.5 ** np.arange(29))
    guesses = learn_in_the_limit(count(1), ((n, n % 7 == 0) for n in count()), divides)
    for n, (guess, mind_changes) in enumerate(islice(guesses, 40)):
        assert guess == space.update([(n, n % 7 == 0)]).map_hypothesis == min(n + 1, 7)
        assert mind_changes == guess - 1


@pytest.mark.parametrize(
    ("hypotheses", "message"), [(range(1, 9), "exhausted"), (count(1), "max_hyp")]
)
def test_a_hopeless_search_ends(hypotheses, message):
    with pytest.raises(ValueError, match=message):
        list(learn_in_the_limit(hypotheses, [(0, False)], divides, max_hypotheses=100))
