"""Run the benchmarks, and print a Markdown table. Exits with 1 if any answers differ."""

import argparse
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import boosting
import clustering
import core
import datasets
import defaults
import mixtures
import quantisers
import scorecards
import text
import wide_clustering
from harness import HEADER, match_blas_kernels, measure
from sklearn.exceptions import ConvergenceWarning

MODULES = [core, defaults, text, scorecards, mixtures]
MODULES += [clustering, wide_clustering, quantisers, boosting]
SUITES = {suite.__name__: suite for module in MODULES for suite in module.SUITES}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--data", type=Path, default=datasets.FOLDER, help="the public data sets")
    parser.add_argument("--memory", action="store_true", help="measure peak memory too")
    arguments = parser.parse_args()
    datasets.FOLDER = arguments.data
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # iteration counts are fixed on purpose

    match_blas_kernels()
    print(*(f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "faiss-cpu")), sep=", ")
    print(HEADER)
    agreed = [
        measure(problem, arguments.memory)
        for name in arguments.suites or SUITES
        for problem in SUITES[name]()
    ]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
