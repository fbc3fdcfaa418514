"""Draw the README's chart from the figures in docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parents[1] / "docs"
# The start of a row there, and its name here.
SHOWN = {
    "`GaussianNB.fit`": "GaussianNB, fit",
    "`GaussianNB.predict_proba`": "GaussianNB, predict_proba",
    "`GaussianNB.predict`, one row": "GaussianNB, one row",
    "`MultinomialNB.fit`": "MultinomialNB, sparse, fit",
    "`TextNB.fit`": "TextNB, raw text, fit",
    "10 EM iterations, full, 500k": "GaussianMixture, 2 columns",
    "10 EM iterations, full, 100k × 16": "GaussianMixture, 16 columns",
    "10 EM iterations, full, 20k": "GaussianMixture, 64 columns",
    "`KMeans.fit`, china": "KMeans, a photo's pixels",
    "`KMeans.fit`, Fashion": "KMeans, Fashion-MNIST",
    "`AdaBoostClassifier.fit`": "AdaBoost, fit",
}

page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
rows = (re.search(rf"^\| {re.escape(start)}.*?\| ([\d.]+)× \|", page, re.M) for start in SHOWN)
ratios = [float(row[1]) for row in rows]

pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fastbayes"})
figure, ax = pyplot.subplots(figsize=(7, 3.4), layout="constrained")
bars = ax.barh(list(SHOWN.values()), ratios, color="#0072B2")
ax.bar_label(bars, [f"{ratio:.0f}×" for ratio in ratios], padding=3)
ax.invert_yaxis()
ax.spines[["top", "right"]].set_visible(False)
ax.set_xlabel("times as fast as scikit-learn")
figure.savefig(DOCS / "speed-ups.svg", metadata={"Date": None, "Creator": None})
