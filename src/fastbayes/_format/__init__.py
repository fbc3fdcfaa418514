"""The saved form of a fitted state, which files and pickles share: named fields, and a version."""

from .fields import fields_of, state_from
from .migrations import FORMAT_VERSION, migrated, migrated_arguments
