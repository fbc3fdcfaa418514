"""Anomaly detection with a stated false-alarm rate."""

from ._detector import AnomalyDetector
from ._explanation import Oddity

__all__ = ["AnomalyDetector", "Oddity"]
