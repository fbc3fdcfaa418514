"""Every estimator, with data that suits it. The contract suite runs over this list."""

import pickle
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fastbayes

METHODS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "predict_joint_log_proba",
    "decision_function",
    "score_samples",
    "p_values",
    "impute",
    "transform",
)

# The arguments that give scikit-learn's models.
PLAIN_EM = {"tol": 1e-3, "reg_covar": 1e-6, "max_iter": 100}
TEXTBOOK = {"analyzer": "word", "alpha": 1.0, "calibrate": False}


def textbook(**arguments):
    return fastbayes.TextNB(**TEXTBOOK | arguments)


def transferred(value, dumps=pickle.dumps):
    """Over a network, a message's arrays follow one another in one buffer, at any byte."""
    buffers = []
    rest = dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(rest, buffers=(memoryview(bytearray(1) + it.raw())[1:] for it in buffers))


def blobs(n=200, d=5, k=3, seed=0, spread=3.0):
    random = np.random.default_rng(seed)
    y = np.arange(n) % k
    random.shuffle(y)
    return random.normal(size=(n, d)) + spread * random.normal(size=(k, d))[y], y


def counts(n=200, d=5, k=3, seed=0):
    """Small whole numbers, which every dtype holds exactly."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % k
    random.shuffle(y)
    return random.poisson(random.uniform(0.2, 6, size=(k, d))[y]).astype(np.float64), y


def table(n=200, d=5, k=3, seed=0):
    """Numbers, words, booleans and missing values."""
    X, y = counts(n, d, k, seed)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(d)])
    frame["x0"] += random.normal(size=n)
    frame["x1"] = [f"level {value:.0f}" for value in X[:, 1]]
    frame["x2"] = X[:, 2] > 2
    return frame.mask((random.random((n, d)) < 0.1) & (np.arange(d) < 2)), y


def crossed(n=200, d=5, k=3, seed=0):
    """A table in which two columns tell much only together."""
    frame, y = table(n, d, k, seed)
    side = np.random.default_rng(seed + 1).integers(k, size=n)
    return frame.assign(x3=(side + y) % k, x4=[f"side {it}" for it in side]), y


def texts(n=200, d=5, k=3, seed=0):
    """About 3 d words each, from a vocabulary with a long tail."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n) % k)
    words = (random.zipf(1.5, random.poisson(3 * d)) + label for label in y)
    return np.array([" ".join(f"wörd{word}" for word in text) for text in words], object), y


def fleet(n=200, d=5, k=3, seed=0):
    """A table in which each of twenty hosts has a usual load of its own."""
    frame, y = table(n, d, k, seed)
    hosts = np.random.default_rng(seed + 1).integers(20, size=n)
    return frame.assign(x0=frame["x0"] + 30 * hosts, x1=[f"host {it}" for it in hosts]), y


def reviewed(n=200, d=5, k=3, seed=0):
    """A table with a column of prose, some of which is missing."""
    frame, y = table(n, d, k, seed)
    random = np.random.default_rng(seed + 1)
    words = random.zipf(1.5, (n, 8)) + y[:, None]
    prose = pd.Series([" ".join(f"wörd{word}" for word in text) for text in words])
    return frame.assign(x4=prose.mask(random.random(n) < 0.1)), y


def stamped(n=200, d=5, k=3, seed=0):
    """A table with a timestamp whose hour matters, and a ratio that can be infinite."""
    frame, y = table(n, d, k, seed)
    random = np.random.default_rng(seed + 1)
    hours = 24 * random.integers(999, size=n) + 6 * y + random.integers(9, size=n)
    when = pd.Timestamp("2020") + pd.to_timedelta(hours, "h")
    return frame.assign(x3=frame["x4"].clip(1) / frame["x3"], x4=when), y


def typed(n=200, d=5, k=3, seed=0):
    """The same with emoji, Chinese and line feeds."""
    X, y = texts(n, d, k, seed)
    letters = str.maketrans({"1": "免费", "2": "😍", "3": "\nÉ\u0301", "4": "\0"})
    return np.array([text.translate(letters) for text in X], object), y


@dataclass(frozen=True)
class Subject:
    template: object
    traits: frozenset = field(default_factory=frozenset)
    data: Callable = counts

    def __str__(self):
        return "".join(f"{self.template!r}/{self.data.__name__}".split())

    def new(self, **arguments):
        return clone(self.template).set_params(**arguments)

    def fitted(self, **arguments):
        X, y = self.data()
        return self.new(**arguments).fit(X, y), X, y


def subject(template, traits="", data=counts):
    """Traits:

    array: takes numeric arrays of a fixed width     sparse: takes sparse matrices too
    table: takes mixed tables                        text: takes raw texts
    missing: skips NaN                               counts: refuses negative values
    labels: is a classifier                          stream: `partial_fit` ends where `fit` does
    weights: a weight of 2 is a repeated row         zero: a weight of 0 is a dropped row
    local: reads Dask collections in memory          streams: has a `partial_fit` that works
    bayes: is a naive Bayes                          copies: a fit copies some of the rows
    reasons: has `contributions`                     infinite: takes infinity as a value
    """
    found = (
        ["streams"]
        if hasattr(template, "partial_fit") and "bayes" not in traits and "text" not in traits
        else []
    )
    found += ["streams"] if "stream" in traits else []
    found += ["reasons"] if "bayes" in traits else []
    return Subject(template, frozenset(traits.split() + found), data)


LEARNER = "bayes labels stream weights zero"
BAYES = f"{LEARNER} array missing"
MIXTURE = "array missing zero"
SUBJECTS = [
    subject(fastbayes.GaussianNB(), f"{BAYES} sparse"),
    subject(fastbayes.GaussianNB(var_smoothing=1e-9), f"{BAYES} sparse"),
    subject(fastbayes.MultinomialNB(), f"{BAYES} sparse counts"),
    subject(fastbayes.ComplementNB(), f"{BAYES} sparse counts"),
    subject(fastbayes.BernoulliNB(binarize=2), f"{BAYES} sparse"),
    subject(fastbayes.CategoricalNB(), f"{BAYES} counts"),
    subject(fastbayes.MixedNB(), f"{BAYES} table"),
    subject(fastbayes.MixedNB(column_kinds={3: "poisson"}), f"{LEARNER} table", table),
    subject(fastbayes.MixedNB(numbers="binned"), "bayes labels weights zero streams table", table),
    subject(fastbayes.MixedNB(column_kinds={4: "text"}), f"{LEARNER} table", reviewed),
    subject(
        fastbayes.WeightedNB(), "labels weights zero array missing table copies reasons infinite"
    ),
    subject(fastbayes.WeightedNB(), "labels weights zero table reasons", crossed),
    subject(fastbayes.WeightedNB(), "labels zero table reasons", reviewed),
    subject(
        fastbayes.WeightedNB(max_bins=4, bins={3: [2, 5]}, class_weight="balanced"),
        "labels weights zero table reasons",
        table,
    ),
    subject(fastbayes.WeightedNB(), "labels weights zero table reasons", stamped),
    subject(fastbayes.WeightedTextNB(), "labels weights zero text reasons local", typed),
    subject(textbook(), f"{LEARNER} text", texts),
    subject(textbook(variant="complement", ngram_range=(1, 2)), f"{LEARNER} text", texts),
    subject(textbook(variant="bernoulli"), f"{LEARNER} text", texts),
    subject(textbook(weighting="tfidf", min_df=3), "bayes labels weights zero text", texts),
    subject(textbook(weighting="length"), "bayes labels weights zero text", texts),
    subject(textbook(analyzer="universal"), f"{LEARNER} text", typed),
    subject(textbook(analyzer="char_wb", ngram_range=(2, 3)), f"{LEARNER} text", typed),
    subject(textbook(variant="bernoulli", analyzer="char"), f"{LEARNER} text", typed),
    subject(fastbayes.TextNB(), "labels weights zero streams reasons text", typed),
    subject(fastbayes.TextNB(variant="bernoulli"), "labels zero streams reasons text", texts),
    subject(fastbayes.TextNB(alpha=0.5), "labels zero streams reasons text", texts),
    subject(
        fastbayes.TextNB(variant="complement", weighting="tfidf"),
        "labels zero reasons text",
        texts,
    ),
    subject(
        fastbayes.SemiSupervisedNB(fastbayes.GaussianNB()), "weights zero array missing sparse"
    ),
    subject(fastbayes.SemiSupervisedNB(fastbayes.TextNB()), "weights zero text", texts),
    *(
        subject(fastbayes.GaussianMixture(3, covariance_type=kind, random_state=0), MIXTURE)
        for kind in ("full", "tied", "diag", "spherical")
    ),
    subject(fastbayes.GaussianMixture(2, standardize=True, random_state=0), f"{MIXTURE} copies"),
    subject(fastbayes.GaussianMixture(2, covariance_type="VVE", random_state=0), MIXTURE),
    subject(
        fastbayes.GaussianMixture(2, covariance_type="VEI", accelerate=True, random_state=0),
        MIXTURE,
    ),
    subject(fastbayes.GaussianMixture(2, noise=True, random_state=0), f"{MIXTURE} copies"),
    subject(fastbayes.GaussianMixture(3, random_state=0, **PLAIN_EM), MIXTURE),
    subject(fastbayes.BayesianGaussianMixture(3, random_state=0), MIXTURE),
    subject(
        fastbayes.BayesianGaussianMixture(
            2,
            covariance_type="spherical",
            weight_concentration_prior_type="dirichlet_distribution",
            tol=0.5,
            random_state=0,
        ),
        MIXTURE,
    ),
    subject(fastbayes.StudentMixture(2, random_state=0), f"{MIXTURE} copies"),
    subject(
        fastbayes.StudentMixture(2, covariance_type="diag", dof=4, random_state=0),
        f"{MIXTURE} copies",
    ),
    subject(fastbayes.Mixture(2, n_init=2, tol=1e-3, random_state=0), "zero table", table),
    subject(fastbayes.Mixture(2, numbers="binned", n_init=2, random_state=0), "zero table", table),
    subject(fastbayes.MixtureRegressor(2, tol=1e-3, random_state=0), f"{MIXTURE} copies"),
    subject(fastbayes.AnomalyDetector(0.05, random_state=0), "array missing table copies"),
    subject(fastbayes.AnomalyDetector(0.05, random_state=0), "table", table),
    subject(fastbayes.AnomalyDetector(0.05, trim=0.04, window=150), "table", crossed),
    subject(fastbayes.AnomalyDetector(0.06, random_state=0), "table", fleet),
    subject(fastbayes.KMeans(3, random_state=0), "array sparse zero"),
    subject(
        fastbayes.KMeans(3, metric="cosine", refine=True, random_state=0),
        "array sparse zero copies",
    ),
    subject(fastbayes.KMeans(3, algorithm="approximate", random_state=0), "array sparse zero"),
    subject(
        fastbayes.AdaBoostClassifier(n_estimators=9),
        "labels weights zero array sparse missing copies local",
    ),
    subject(
        fastbayes.AdaBoostClassifier(fastbayes.TextNB(alpha=30), n_estimators=3),
        "weights zero text local",
        texts,
    ),
    subject(fastbayes.SoftKMeans(3, random_state=0), "array sparse zero"),
    subject(fastbayes.MiniBatchKMeans(3, random_state=0), "array sparse zero"),
    subject(fastbayes.ProductQuantizer(1, 24, random_state=0), "array copies"),
]


def each(traits="", without=""):
    """Runs a test on every subject that has all of some traits, and none of others."""
    chosen = [
        subject
        for subject in SUBJECTS
        if subject.traits >= set(traits.split()) and subject.traits.isdisjoint(without.split())
    ]
    return pytest.mark.parametrize("subject", chosen, ids=str)


def answers(model, X):
    found = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    return {name: it.to_numpy() if type(it) is pd.DataFrame else it for name, it in found.items()}


def main_method(model):
    """`predict`, or for a model that has none, `transform`."""
    return model.predict if hasattr(model, "predict") else model.transform


def assert_same(actual, expected, tolerance=0.0):
    """Compares two results of `answers`. By default, bit for bit."""
    assert actual.keys() >= expected.keys()
    for name, values in expected.items():
        if tolerance and values.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], values, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], values, err_msg=name)


def fitted_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    return {name: getattr(model, name) for name in names if hasattr(model, name)}


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
