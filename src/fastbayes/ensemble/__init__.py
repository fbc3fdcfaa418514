"""Boosting."""

from ._adaboost import AdaBoostClassifier

__all__ = ["AdaBoostClassifier"]
