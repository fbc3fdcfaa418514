"""Draw the README's chart from the headline table of docs/benchmarks.md."""

import re
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
TABLE = re.compile(r"^\| job \| fastbayes \|.*\n(?:\|.*\n)*", re.MULTILINE)
VERDICTS = {1: ("better", "#0072B2"), 0: ("within 1%", "#999999"), -1: ("worse", "#D55E00")}


def rows():
    """Yield a job's title, a rival, the speed-up with its range, and how our quality compares."""
    for line in TABLE.search(PAGE.read_text("utf-8"))[0].splitlines()[2:]:
        title, _, rival, _, speed_up, *own, theirs = (it.strip() for it in line.split("|")[1:-1])
        if title:
            measure, ours = own
        ours_value, their_value = (float(it.replace(",", "")) for it in (ours, theirs))
        gain = (ours_value - their_value) / abs(their_value) * (1 if "↑" in measure else -1)
        verdict = int(np.sign(gain)) if abs(gain) > 0.01 else 0
        yield title, rival, *map(float, re.findall(r"[\d.]+", speed_up)), verdict


def draw_chart():
    titles, rivals, middles, lows, highs, verdicts = map(np.array, zip(*rows(), strict=True))
    places = np.cumsum(np.where(titles != "", 1.5, 1))
    figure = Figure(figsize=(8.5, 0.19 * places[-1] + 1), layout="constrained")
    ax = figure.subplots()
    for verdict, (name, colour) in VERDICTS.items():
        own = verdicts == verdict
        ax.barh(places[own], middles[own] - 1, 0.8, left=1, color=colour, label=name)
    ax.hlines(places, lows, highs, color="black", lw=0.8)
    for place, middle, high, rival in zip(places, middles, highs, rivals, strict=True):
        text = f"  {middle:g}× {rival.replace('`', '')}"
        ax.text(max(high, 1), place, text, va="center", size=8)
    ax.axvline(1, color="black", lw=0.8)
    ax.set(
        xscale="log", xlim=(min(lows.min(), 1) / 1.2, 8 * highs.max()), ylim=(places[-1] + 1, 0.5)
    )
    ax.set_yticks(places[titles != ""], [it.replace("`", "") for it in titles if it], size=9)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set_xlabel("times as fast as the rival")
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(title="our answer is", loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastbayes"}):
        figure.savefig(PAGE.with_name("speed-ups.svg"), metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    draw_chart()
