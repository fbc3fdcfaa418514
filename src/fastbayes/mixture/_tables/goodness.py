"""Compare a latent class model with the table of answer patterns, by G² (Goodman, 1974)."""

from math import prod
from typing import cast

import numpy as np

from ..._families.model import Model
from ..._parallel import Block, Source, joined
from ..._tables.distribution import TableDistribution
from ..._tables.encoding import EncodedTable
from ..._tables.patterns import distinct_rows
from ..._tables.schema import Schema

# With more patterns than this, nearly all occur once, and G² has no chi-squared distribution.
_MOST_PATTERNS = 2**17


def complete_patterns(source: Source, schema: Schema) -> Block | None:
    """Return the patterns of the rows that miss no value, or None if there are too many."""
    cost = 20 * source.n_columns
    return source.map_reduce(_block_patterns, schema, cost=cost, merge=_merged_patterns)


def _block_patterns(block: Block, schema: Schema) -> Block | None:
    patterns = distinct_rows(block)
    pairs = zip(schema.groups, cast(EncodedTable, patterns.X).matrices, strict=True)
    is_complete = np.all([(codes < group.missing_cells).all(axis=1) for group, codes in pairs], 0)
    return patterns.subset(is_complete) if is_complete.sum() <= _MOST_PATTERNS else None


def _merged_patterns(first: Block | None, second: Block | None) -> Block | None:
    if first is None or second is None:
        return None
    patterns = distinct_rows(joined([first, second], first.n_threads))
    return patterns if patterns.n_rows <= _MOST_PATTERNS else None


def goodness_of_fit(model: Model[TableDistribution], patterns: Block | None) -> tuple[float, float]:
    """Return G² = 2 Σ observed · log(observed / expected), and its degrees of freedom.

    As in poLCA, the rows cannot have more degrees of freedom than they are many.
    """
    if patterns is None or patterns.weights is None or not patterns.n_rows:
        return np.nan, np.nan
    observed, n = patterns.weights, patterns.total_weight
    log_expected = np.log(n) + model.evaluate(patterns.X, "log_density", 1)
    g_squared = 2 * float((observed * (np.log(observed) - log_expected)).sum())
    n_cells = prod(size for size in model.family.schema.n_codes if size)
    return g_squared, min(n, n_cells - 1) - model.n_parameters
