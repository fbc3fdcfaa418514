"""AdaBoost with stumps on Adult, one-hot encoded: the first 24,000 rows train."""

from functools import partial

import datasets
import pandas as pd
from harness import Problem
from sklearn import ensemble

import fastbayes


def adult():
    frame, y = datasets.labelled_table("adult.csv.gz", "income")
    X, y = pd.get_dummies(frame).to_numpy(float), y.to_numpy(str)
    return (X[:24_000], y[:24_000]), (X[24_000:], y[24_000:])


def boosting():
    training, (X, _) = adult()
    ours, theirs = (
        library.AdaBoostClassifier(n_estimators=200) for library in (fastbayes, ensemble)
    )
    yield Problem(
        "`AdaBoostClassifier.fit`, Adult, 200 rounds",
        lambda: ours.fit(*training).estimator_errors_,
        {"scikit-learn": lambda: theirs.fit(*training).estimator_errors_},
        10,
    )
    yield Problem(
        "`AdaBoostClassifier.predict`, 8,561 rows",
        partial(ours.predict, X),
        {"scikit-learn": partial(theirs.predict, X)},
        10,
        lambda a, b: (a == b).all(),
    )


SUITES = [boosting]
