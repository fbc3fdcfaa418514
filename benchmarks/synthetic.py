"""Seeded data of any shape."""

import numpy as np
from scipy.sparse import csr_array


def size(n: int) -> str:
    return f"{n // 10**6}M" if n % 10**6 == 0 else f"{n // 1000}k" if n % 1000 == 0 else str(n)


def blobs(n: int, d: int, k: int, dtype=np.float64):
    """Unit Gaussians whose centres are about 4 apart. They overlap, so little can be skipped."""
    random = np.random.default_rng(0)
    labels = random.integers(k, size=n)
    X = random.standard_normal((n, d), dtype=dtype)
    X += (random.standard_normal((k, d)) * np.sqrt(8 / d)).astype(dtype)[labels]
    return X, labels


def codes(n: int, d: int, n_levels: int, k: int):
    random = np.random.default_rng(0)
    labels = random.integers(k, size=n)
    X = random.integers(n_levels, size=(n, d))
    X[:, ::2] = np.minimum(X[:, ::2], labels[:, None] + 2)
    return X, labels


def word_counts(n: int, d: int, words: int, k: int):
    """Words are drawn uniformly, which is the worst case for a cache."""
    random = np.random.default_rng(0)
    columns = random.integers(d, size=n * words, dtype=np.int32)
    counts = random.integers(1, 4, size=n * words).astype(np.float64)
    X = csr_array((counts, columns, np.arange(n + 1, dtype=np.int32) * words), shape=(n, d))
    X.sum_duplicates()
    return X, random.integers(k, size=n)
