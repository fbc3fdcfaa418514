"""Draw the README's chart from the figures in docs/benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
# The start of a row there, and its name here.
SHOWN = {
    "`GaussianNB.fit`, 1M": "GaussianNB, fit",
    "`GaussianNB.predict_proba`": "GaussianNB, predict_proba",
    "`GaussianNB.predict`, one row": "GaussianNB, one row",
    "`MultinomialNB.fit`, CSR": "MultinomialNB, sparse, fit",
    "`TextNB().fit`, 20": "TextNB, raw text, fit",
    "10 EM iterations, full, 500k": "EM steps, 2 columns",
    "10 EM iterations, full, 100k × 16": "EM steps, 16 columns",
    "10 EM iterations, full, 20k": "EM steps, 64 columns",
    "`KMeans.fit`, china": "KMeans, a photo's pixels",
    "`KMeans.fit`, Fashion": "KMeans, Fashion-MNIST",
    "`AdaBoostClassifier.fit`": "AdaBoost, fit",
}


def leads(page, start):
    """By rival. A problem's later rivals are in the rows under it, which have no title."""
    rows = re.search(rf"^\| {re.escape(start)}.*\n(\| +\|.*\n)*", page, re.M)[0]
    return {name: float(it) for name, it in re.findall(r"\| ([^|]+) \|[^|]+\| ([\d.]+)× \|", rows)}


def label(lead):
    return f"{lead:.{int(lead < 10)}f}×"


page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
jobs = [leads(page, start) for start in SHOWN]
over_scikit_learn = [job["scikit-learn"] for job in jobs]
strongest = [min(job, key=job.get) for job in jobs]
over_strongest = [job[name] for job, name in zip(jobs, strongest, strict=True)]

pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastbayes"})
figure, ax = pyplot.subplots(figsize=(7, 4.6), layout="constrained")
places = np.arange(len(jobs))
bars = ax.barh(places - 0.2, over_scikit_learn, 0.4, color="#0072B2", label="scikit-learn")
ax.bar_label(bars, list(map(label, over_scikit_learn)), padding=3, size=8)
bars = ax.barh(places + 0.2, over_strongest, 0.4, color="#E69F00", label="the strongest rival")
names = [f"{label(lead)} {name}" for lead, name in zip(over_strongest, strongest, strict=True)]
ax.bar_label(bars, names, padding=3, size=8)
ax.set_yticks(places, SHOWN.values())
ax.set(xlim=(0, 1.2 * max(over_scikit_learn)), ylim=(len(jobs) - 0.5, -0.6))
ax.spines[["top", "right"]].set_visible(False)
figure.legend(title="times as fast as", loc="outside lower center", ncols=2, frameon=False)
figure.savefig(DOCS / "speed-ups.svg", metadata={"Date": None, "Creator": None})
