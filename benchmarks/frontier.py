"""Cost against time for k-means on wide rows. Prints every point, and draws the manual's chart.

A point is a fit on all rows, and then each row's exact label, by the library's own search.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import datasets
import faiss
import numpy as np
import superkmeans
from harness import SETTLING_SECONDS, duration, match_blas_kernels, peak_megabytes
from matplotlib import pyplot
from wide_clustering import SETS, approximately, by_e_means, cost_of

CHART = Path(__file__).parents[1] / "docs/cost-against-time.svg"


def by_faiss(X, k, n_iter):
    model = faiss.SuperKmeans(
        X.shape[1], k, niter=n_iter, max_points_per_centroid=len(X), min_points_per_centroid=1
    )
    model.train(X)
    return model.centroids, faiss.knn(X, model.centroids, 1)[1].ravel()


def by_superkmeans(X, k, n_iter, hierarchical, quantizer):
    """In the hierarchy, the iterations are the refining ones that follow it."""
    model = superkmeans.SuperKMeans(
        k,
        X.shape[1],
        hierarchical=hierarchical,
        quantizer=quantizer,
        sampling_fraction=1.0,
        max_points_per_cluster=len(X),
        **{"iters_refinement" if hierarchical else "iters": n_iter},
    )
    centres = model.train(X)
    return centres, model.assign(X, centres)


def package(hierarchical, quantizer):
    return partial(by_superkmeans, hierarchical=hierarchical, quantizer=quantizer)


# The call, its budgets, and its line's style.
CONTESTANTS = {
    "fastbayes": (approximately, (0.5, 1, 2, 5, 10), "o-k"),
    "e-means": (by_e_means, (1, 2, 5), "s-C1"),
    "faiss.SuperKmeans": (by_faiss, (2, 10), "^-C2"),
    "superkmeans": (package(False, "f32"), (2, 10), "v-C0"),
    "superkmeans, 8-bit": (package(False, "sq8"), (2, 10), "v:C0"),
    "superkmeans, hierarchical": (package(True, "f32"), (0, 3), "D-C3"),
    "superkmeans, hierarchical, 8-bit": (package(True, "sq8"), (0, 3), "D:C3"),
}


def point(call, X):
    """The seconds, the cost, the imbalance and the memory. A brief call is run twice."""
    times, answers = [], []

    def timed():
        start = time.perf_counter()
        answers.append(call())
        times.append(time.perf_counter() - start)

    time.sleep(SETTLING_SECONDS)
    megabytes = peak_megabytes(timed)
    if not times or times[0] < 1.5:
        timed()
    centres, labels = answers[0]
    sizes = np.bincount(labels, minlength=len(centres))
    return min(times), cost_of(X, centres, labels), np.mean(sizes**2) / sizes.mean() ** 2, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="the public data sets")
    datasets.FOLDER = parser.parse_args().data
    match_blas_kernels()
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastbayes"})
    figure, axes = pyplot.subplots(1, len(SETS), figsize=(10, 4), layout="constrained")
    print("| problem | library | budget | time | cost | imbalance | MB |\n" + "|---" * 7 + "|")
    for ax, (title, load, k, _) in zip(axes, SETS, strict=True):
        X, title, curves = load(), f"{title}, k {k:,}", {}
        for name, (fit, budgets, _) in CONTESTANTS.items():
            curves[name] = np.array([point(partial(fit, X, k, it), X) for it in budgets])
            for budget, (seconds, cost, imbalance, size) in zip(budgets, curves[name], strict=True):
                figures = f"{duration(seconds)} | {cost:.6g} | {imbalance:.2f} | {size:.0f}"
                print(f"| {title} | {name} | {budget} | {figures} |", flush=True)
        lowest = min(curve[:, 1].min() for curve in curves.values())
        for name, curve in curves.items():
            excess = 100 * (curve[:, 1] / lowest - 1)
            ax.plot(curve[:, 0], excess, CONTESTANTS[name][2], label=name, markersize=4)
        ax.set(title=title, xlabel="seconds", xscale="log")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("cost, % over the lowest")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(CHART, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
