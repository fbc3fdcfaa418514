"""Model files."""

from .files import load, save
