"""Translate the saved fields of earlier formats into today's. No other file knows an old name."""

import sys
from collections.abc import Container
from types import ModuleType
from typing import Any

import numpy as np

from .fields import Fields

FORMAT_VERSION = 3

# A pickle of format 1 names its estimator by one of these modules. Later ones name the package.
_MODULES_IN_1 = {
    "anomaly": ["_detector"],
    "cluster": ["_kmeans", "_minibatch", "_soft"],
    "ensemble": ["_adaboost"],
    "mixture": ["_gaussian", "_mixture", "_regressor"],
    "naive_bayes": [
        *("_bernoulli", "_categorical", "_complement", "_explanation"),
        *("_gaussian", "_mixed", "_multinomial", "_text"),
    ],
}

# Models of formats 1 and 2 may lack these arguments. They were fitted as these values say, and not
# as today's defaults do.
_IMPLIED_ARGUMENTS: dict[str, Fields] = {
    "GaussianMixture": {"accelerate": False},
    "Mixture": {"numbers": "gaussian"},
    "TextNB": {"analyzer": "word", "calibrate": False},
}

# Format 1 was a tree of records, each a dict with its type under "record". These fields are
# renamed. A record in any other field hands its own fields to its owner.
_RENAMED_IN_2 = {
    "AdaBoostState": {"weights": "learner_weights", "errors": "learner_errors", "stumps": "stumps"},
    "Bernoulli": {"totals": "class_count"},
    "Calibration": {"rate": "false_alarm_rate", "scores": "held_out_scores"},
    "Columns": {"count": "n_features", "names": "feature_names", "single": "fitted_on_float32"},
    "Counts": {"sums": "counts", "gaps": "gap_weight"},
    "Ensemble": {
        "gaussians": "gaussian_mixtures",
        "columns": "gaussian_columns",
        "tables": "table_mixtures",
    },
    "GaussianMixtureState": {
        "single": "answers_in_float32",
        "roots": "precisions_cholesky",
        "weight": "total_weight",
        "overall": "column_moments",
    },
    "Gaussians": {"roots": "precisions_cholesky"},
    "Layer": {"vocabulary": "terms"},
    "LevelCounts": {"sizes": "n_levels", "counts": "level_counts"},
    "Model": {"single": "answers_in_float32", "add_prior": "adds_prior"},
    "Moments": {"weight": "observed_weight", "squares": "centred_squares"},
    "Schema": {"keys": "columns"},
    "Smoothing": {"steps": "resolutions"},
    "TableStatistics": {"parts": "statistics"},
    "TermCounts": {"totals": "term_totals"},
    "Weighting": {"name": "weighting", "scale": "weighting_scale"},
}


def alias_former_modules(package: ModuleType) -> None:
    """Let pickle find the public classes under any module of format 1 that has since moved."""
    for folder, modules in _MODULES_IN_1.items():
        for module in modules:
            sys.modules.setdefault(f"{package.__name__}.{folder}.{module}", package)


def migrated(state: Fields, version: int) -> Fields:
    """Return the fields of a state that was saved in some format, as today's format has them."""
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"There is no format {version!r:.50}.")
    for migration in (_from_1, _from_2)[version - 1 :]:
        state = migration(state)
    return state


def migrated_arguments(estimator: str, arguments: Fields, version: int) -> Fields:
    """Return a saved model's arguments, with those that its release implied."""
    implied = _IMPLIED_ARGUMENTS.get(estimator, {}) if version < 3 else {}
    return implied | arguments


def saved_spelling(level: Any, time: Any, saved_levels: Container[Any]) -> Any:
    """Return the level of a date or a duration, as it is spelled among a model's levels.

    Formats 1 and 2 used the spelling of the time's library and unit. Such levels cannot be told
    from integers and strings in a file, so they are translated as rows are read.
    """
    if level in saved_levels:
        return level
    former = _time_in_2(time)
    return former if former in saved_levels else level


def _time_in_2(time: Any) -> Any:
    """Return the level under which formats 1 and 2 saved a date or a duration."""
    if isinstance(time, np.timedelta64):
        return time.item()
    time = time.astype("M8[us]").item() if isinstance(time, np.datetime64) else time
    return str(time).removesuffix(" 00:00:00")


def _from_2(state: Fields) -> Fields:
    """Translate the fields of format 2 into those of format 3."""
    names = state.get("feature_names")
    if names is not None and len(names) < state["n_features"]:
        # A Polars column of arrays had one name for all its features, which now go without.
        return state | {"feature_names": None}
    if state.get("neighbours"):
        return state | {"neighbours": _without_trimmed_scores(state["neighbours"])}
    return state


def _without_trimmed_scores(detector: Fields) -> Fields:
    """Drop the scores that a detector of format 2 kept, but left out of its threshold."""
    detector = dict(detector)
    scores, trim = detector["scores_in_order"], detector.pop("trim")
    counted = np.argsort(scores, kind="stable")[int(trim * len(scores) + 1e-9) :]
    return detector | {"scores_in_order": scores[np.sort(counted)]}


def _from_1(value: Any) -> Any:
    """Flatten format 1's tree of records into the named fields of format 2."""
    if isinstance(value, tuple):
        return tuple(map(_from_1, value))
    if not isinstance(value, dict):
        return value
    old, new = dict(value), Fields()
    record = old.pop("record")
    if record == "Vocabulary":
        return old["spelling"]
    if record == "TermCounts":
        old["layers"] = _as_one_layer(old["layers"])
    if record == "TextModel":
        old["adds_prior"] = old["variant"] != "complement" or len(old["prior"]) == 1
    renamed = _RENAMED_IN_2.get(record, {})
    for name, part in old.items():
        part = _from_1(part)
        if isinstance(part, dict) and name not in renamed:
            new |= part
        elif not (part is None and name == "columns"):
            new[renamed.get(name, name)] = part
    return new


def _as_one_layer(layers: tuple[Fields, ...]) -> Fields:
    """Join a text model's layers. A term's counts were those in the first layer that had it."""
    if len(layers) == 1:
        return layers[0]
    places: dict[bytes, int] = {}
    for at, term in enumerate(term for layer in layers[::-1] for term in _terms(layer)):
        places[term] = at
    counts = np.hstack([layer["counts"] for layer in layers[::-1]])[:, list(places.values())]
    spelling = np.frombuffer(b"".join(term + b"\n" for term in places), np.uint8)
    return {"record": "Layer", "vocabulary": spelling, "counts": counts}


def _terms(layer: Fields) -> list[bytes]:
    return layer["vocabulary"]["spelling"].tobytes().split(b"\n")[:-1]
