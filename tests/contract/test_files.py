"""Every estimator survives `save` and `load`, and what was once saved still opens."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from subjects import SUBJECTS, answers, assert_same, each, fitted_attributes

import fastbayes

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


def test_every_estimator_has_a_saved_case():
    names = {type(subject.template).__name__ for subject in SUBJECTS}
    assert names == {path.stem.partition("-")[0] for path in CASES}


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.parametrize("form", ["file", "pickle"])
def test_a_released_model_opens_and_answers_as_it_did(path, form):
    pickled, X, y, expected = pickle.loads(path.with_suffix(".pickle").read_bytes())
    model = fastbayes.load(path) if form == "file" else pickled
    assert_same(answers(model, X), expected, 1e-9)
    if hasattr(model, "partial_fit") and getattr(model, "weighting", "count") == "count":
        assert np.shape(model.partial_fit(X, y).predict(X)) == np.shape(y)
