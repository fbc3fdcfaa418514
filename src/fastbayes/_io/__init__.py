"""Model files, and conversion from and to scikit-learn."""

from .files import load, save
