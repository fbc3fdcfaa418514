"""How often the 95% intervals of `WeightedNB.scorecard` cover effects that are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

from fastbayes import WeightedNB

LEVEL_EFFECTS = np.array([0.5, -0.5, 0, 0.3, -0.3, 0.1, 1, 0])
EFFECTS = {
    "wave": lambda x: np.sin(2 * x),
    "line": lambda x: 0.7 * x,
    "step": lambda x: 1.0 * (x > 0.5),
    "bowl": lambda x: 0.3 * x**2,
    "job": lambda job: LEVEL_EFFECTS[job],
}
NUMBERS = list(EFFECTS)[:-1]
SETTINGS = {
    "1,000 rows": (1000, 0, {}),
    "30,000 rows": (30_000, 0, {}),
    "columns correlated by 0.6": (5000, 0.6, {}),
    "max_bins=6": (5000, 0, {"max_pairs": 0, "max_bins": 6}),
    "given edges": (5000, 0, {"max_pairs": 0, "bins": dict.fromkeys(NUMBERS, (-1, 0, 0.5, 1))}),
    "two directions": (5000, 0, {"monotonic_cst": {"line": 1, "step": 1}}),
}


def shares_covered(n_rows, correlation, arguments, random):
    """Simulate one table, and yield each column's share of bins whose interval is right."""
    own, shared = random.normal(size=(n_rows, len(NUMBERS))), random.normal(size=(n_rows, 1))
    X = pd.DataFrame(
        np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared, columns=NUMBERS
    )
    X["job"] = random.integers(len(LEVEL_EFFECTS), size=n_rows)
    truth = pd.DataFrame({name: effect(X[name]) for name, effect in EFFECTS.items()})
    y = random.random(n_rows) < expit(truth.sum(axis=1) - 1.5)
    card = WeightedNB(column_kinds={"job": "categorical"}, **arguments).fit(X, y).scorecard()
    for name, lines in card[card["column"].isin(EFFECTS)].groupby("column"):
        if name == "job":
            bins = X[name].map({it: at for at, own in enumerate(lines["levels"]) for it in own})
        else:
            bins = np.searchsorted(lines["upper"], X[name], "right")
        # An effect is defined only up to a constant, so both get the same mean.
        true = (truth[name] - truth[name].mean()).groupby(bins).mean().to_numpy()
        true = true + np.average(lines["log_odds"], weights=lines["count"])
        yield ((lines["low"] <= true) & (true <= lines["high"])).mean()


if __name__ == "__main__":
    for title, setting in SETTINGS.items():
        runs = (shares_covered(*setting, np.random.default_rng(seed)) for seed in range(30))
        print(f"{title}: {np.mean([share for run in runs for share in run]):.1%}")
