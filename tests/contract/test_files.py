"""Every estimator survives `save` and `load`, and what was once saved still opens."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from families import Exponential
from subjects import SUBJECTS, answers, assert_same, each, fitted_attributes

import fastbayes
from fastbayes._format import FORMAT_VERSION

SAVED = Path(__file__).parents[1] / "saved"
CASES = sorted(SAVED.glob("*/*.fastbayes"))


@each()
def test_a_loaded_model_has_the_same_bits_and_goes_on_learning(subject, tmp_path):
    model, X, y = subject.fitted()
    fastbayes.save(model, tmp_path / "model")
    loaded = fastbayes.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert repr(fitted_attributes(loaded)) == repr(fitted_attributes(model))
    assert_same(answers(loaded, X), answers(model, X))
    if "streams" in subject.traits:
        assert_same(*(answers(it.partial_fit(X[:40], y[:40]), X) for it in (loaded, model)))


def test_every_estimator_has_a_saved_case_in_this_format():
    names = {type(subject.template).__name__ for subject in SUBJECTS}
    assert names == {
        it.stem.partition("-")[0] for it in (SAVED / f"format{FORMAT_VERSION}").glob("*.pickle")
    }


def field_names(value):
    if isinstance(value, dict):
        return set(value).union(*map(field_names, value.values()))
    return set().union(*map(field_names, value)) if isinstance(value, tuple) else set()


@each()
def test_the_manual_has_every_saved_field(subject):
    manual = (Path(__file__).parents[2] / "docs/saving.md").read_text("utf-8")
    names = field_names(subject.fitted()[0].__getstate__()["_state"])
    assert names <= set(re.findall(r"`(\w+)`", manual.partition("## Saved fields")[2]))


def test_a_field_of_a_later_release_is_not_dropped():
    saved = fastbayes.KMeans(2).fit(np.eye(3)).__getstate__()
    with pytest.raises(ValueError, match="'radii'. Upgrade"):
        fastbayes.KMeans().__setstate__(saved | {"_state": saved["_state"] | {"radii": 1}})


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/learning/*.fastbayes")), ids=lambda it: it.stem
)
@pytest.mark.parametrize("form", ["file", "pickle"])
def test_a_released_model_goes_on_learning_as_it_did(path, form):
    pickled, X, y, before, after = pickle.loads(path.with_suffix(".pickle").read_bytes())
    model = fastbayes.load(path, families=[Exponential]) if form == "file" else pickled
    assert_same(answers(model, X), before, 1e-9)
    assert_same(answers(model.partial_fit(X, y), X), after, 1e-9)


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.parametrize("form", ["file", "pickle"])
def test_a_released_model_opens_and_answers_as_it_did(path, form):
    pickled, X, y, expected = pickle.loads(path.with_suffix(".pickle").read_bytes())
    model = fastbayes.load(path) if form == "file" else pickled
    assert_same(answers(model, X), expected, 1e-9)
    if path.parent.name in ("format1", "format2"):  # which had no "auto" for these
        names = "tol", "reg_covar", "accelerate", "numbers", "alpha", "calibrate", "var_smoothing"
        assert not any(repr(getattr(model, name, None)) == "'auto'" for name in names)
    if hasattr(model, "partial_fit") and getattr(model, "weighting", "count") == "count":
        assert np.shape(model.partial_fit(X, y).predict(X)) == np.shape(y)
