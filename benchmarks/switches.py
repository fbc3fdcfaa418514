"""Time k-means on either side of each switch between its strategies.

Along each line of shapes, it finds the neighbours that take different strategies. Their times
should be alike, and both should lead every rival.
"""

import warnings
from itertools import pairwise

import numpy as np
from harness import match_blas_kernels
from sweep import FORMS, brief_time, contest, means
from synthetic import blobs

import fastbayes
from fastbayes._data.arrays import read_new_rows
from fastbayes._families.centroids import Centroids
from fastbayes._parallel import Block
from fastbayes.cluster._exact import choice

# Rows, columns and centres, of which one is a range, and the form.
LINES = [
    *(((300, 300_000), d, k, "float64") for d, k in [(1, 8), (2, 60), (4, 30), (20, 8), (80, 100)]),
    *(((300, 300_000), d, k, "float32") for d, k in [(3, 64), (30, 20)]),
    *((50_000, (1, 300), k, "float32") for k in (8, 60)),
    *((50_000, d, (2, 300), "float64") for d in (2, 20, 200)),
    (3000, (100, 20_000), 20, "sparse"),
]
# Shapes with little arithmetic for each row or each iteration.
HARD = [
    (1025, 651, 3, "float64, F"),
    (933, 684, 5, "float64"),
    (433, 150, 11, "sparse"),
    (551_000, 1, 28, "sparse"),
]


def strategies(n, d, k, form):
    X = FORMS[form](np.ones((n, d), np.float32 if form == "float32" else float))
    source, centroids = Block(read_new_rows(X, "", True)[0]), Centroids(np.ones((k, d), X.dtype))
    seeding = choice.potentials_for(source, centroids.kernels(source.X), k, 2 + int(np.log(k)))
    lloyd = next((it.strategy.__name__ for it in choice.shortcuts_for(source, centroids)), "plain")
    return seeding.__name__, lloyd


def switches(shape, low, high):
    """The pairs of sizes, within 2% or one of each other, that take different strategies."""
    if strategies(*shape(low)) == strategies(*shape(high)):
        return []
    if high <= max(low + 1, 1.02 * low):
        return [(low, high)]
    middle = max(int(np.sqrt(low * high)), low + 1)
    return [pair for ends in pairwise([low, middle, high]) for pair in switches(shape, *ends)]


def report(n, d, k, form):
    """Prints the time of a whole fit, and the leads from a given start. Returns that time."""
    X, y = blobs(n, d, k)
    rows, y[:k] = FORMS[form](X), np.arange(k)
    model = fastbayes.KMeans(k, max_iter=20, tol=0, random_state=0)
    seconds = min(brief_time(lambda: model.fit(rows))[0] for _ in range(3))
    leads = [contest(*calls[1:])[1:] for calls in means("", X, y, form)]
    chosen = " + ".join(strategies(n, d, k, form))
    print(
        f"{n} × {d}, k {k}, {form}: {chosen}, {seconds * 1e3:.3g} ms for "
        f"{model.n_iter_} iterations; fit and predict lead by",
        *(f"{lead:.1f}× ({rival})" for lead, rival in leads),
    )
    return seconds


if __name__ == "__main__":
    match_blas_kernels()
    warnings.simplefilter("ignore")
    for hard in HARD:
        report(*hard)
    for line in LINES:
        (ends,) = (part for part in line if isinstance(part, tuple))

        def shape(size, line=line):
            return [size if isinstance(part, tuple) else part for part in line]

        for pair in switches(shape, *ends):
            before, after = (report(*shape(size)) for size in pair)
            print(f"    the time changes by {after / before:.2f}×", flush=True)
