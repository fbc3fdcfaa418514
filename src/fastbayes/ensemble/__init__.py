"""Boosting."""

from ._adaboost import AdaBoostClassifier
from ._stumps import Stump

__all__ = ["AdaBoostClassifier", "Stump"]
