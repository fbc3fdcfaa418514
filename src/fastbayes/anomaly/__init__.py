"""Anomaly detection with a stated false-alarm rate."""

from ._detector import AnomalyDetector

__all__ = ["AnomalyDetector"]
