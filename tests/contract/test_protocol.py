"""scikit-learn's estimator protocol, and the rules of fitted state."""

import copy
import dataclasses
import inspect
import pickle
import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from subjects import (
    METHODS,
    SUBJECTS,
    answers,
    assert_same,
    each,
    fitted_attributes,
    main_method,
    transferred,
)

import fastbayes


def test_every_public_estimator_is_a_subject():
    public = (getattr(fastbayes, name) for name in fastbayes.__all__)
    estimators = {item for item in public if hasattr(item, "get_params")}
    assert estimators == {type(subject.template) for subject in SUBJECTS}


@each()
def test_an_unfitted_model_says_so(subject):
    model = subject.new()
    assert fitted_attributes(model) == {}
    for name in METHODS:
        if hasattr(model, name):
            with pytest.raises(NotFittedError):
                getattr(model, name)(subject.data()[0])


@each()
def test_a_clone_has_the_arguments_but_not_the_fit(subject):
    model, _, _ = subject.fitted()
    assert repr(clone(model)) == repr(model)
    assert fitted_attributes(clone(model)) == {}


@each()
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), transferred]
)
def test_a_copy_answers_with_the_same_bits(subject, duplicate):
    model, X, _ = subject.fitted()
    expected = answers(model, X)
    assert_same(answers(duplicate(model), X), expected)
    assert fitted_attributes(duplicate(model)).keys() == fitted_attributes(model).keys()


@each()
def test_a_pickle_names_nothing_private(subject):
    model, X, _ = subject.fitted()
    answers(model, X)
    assert b"fastbayes." not in pickle.dumps(model)


@each()
def test_every_type_that_reaches_a_user_is_exported(subject):
    model, X, _ = subject.fitted()
    found = list(fitted_attributes(model).values())
    found += [model.summary()] if hasattr(model, "summary") else []
    found += [model.explain(X[:1])] if hasattr(model, "explain") else []
    found += [item for it in found if isinstance(it, list) for item in it]
    ours = {type(it) for it in found if type(it).__module__.startswith("fastbayes")}
    assert ours <= {getattr(fastbayes, name) for name in fastbayes.__all__ if name[0].isupper()}


@each()
def test_a_choice_of_strings_is_a_literal_that_fit_checks(subject):
    X, y = subject.data(n=60)
    for name, argument in inspect.signature(type(subject.template)).parameters.items():
        if isinstance(argument.default, str):
            assert re.search(
                rf"Literal\[[^]]*{re.escape(argument.default)}", str(argument.annotation)
            )
            with pytest.raises(fastbayes.exceptions.InvalidParameterError, match=name):
                subject.new(**{name: "other"}).fit(X, y)


def test_a_subclass_may_have_a_constructor_of_its_own():
    class Three(fastbayes.KMeans):
        def __init__(self, seed=0):
            super().__init__(3, random_state=seed)
            self.seed = seed

    assert clone(Three(1)).fit(np.eye(5)).cluster_centers_.shape == (3, 5)
    assert not dataclasses.is_dataclass(Three)  # Dask would rebuild it from its arguments


def test_a_pickle_from_a_newer_release_is_refused():
    saved = fastbayes.KMeans().__getstate__()
    with pytest.raises(ValueError, match="newer"):
        fastbayes.KMeans().__setstate__(saved | {"_format": saved["_format"] + 1})


@each()
def test_a_second_fit_forgets_the_first(subject):
    model, X, y = subject.fitted()
    fresh = subject.new().fit(X[:150], y[:150])
    assert_same(answers(model.fit(X[:150], y[:150]), X), answers(fresh, X))


@each()
def test_fitted_arrays_are_read_only(subject):
    arrays = [a for a in fitted_attributes(subject.fitted()[0]).values() if type(a) is np.ndarray]
    assert not any(array.flags.writeable for array in arrays)


@each()
def test_an_assignment_is_never_ignored(subject):
    model, _, _ = subject.fitted()
    factor = -1 if getattr(model, "metric", None) == "cosine" else 2  # centres keep length 1
    for name, value in fitted_attributes(model).items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            try:
                setattr(model, name, value * factor)
            except AttributeError:
                continue
            np.testing.assert_allclose(getattr(model, name), value * factor, atol=1e-12)


@each("array")
def test_input_is_neither_changed_nor_kept(subject):
    X, y = subject.data()
    rows, labels = X.copy(), y.copy()
    model = subject.new().fit(rows, labels)
    expected = answers(model, rows)
    np.testing.assert_array_equal(rows, X)
    rows[:], labels[:] = 0, 0
    assert_same(answers(model, X), expected)


@each()
def test_works_in_a_pipeline_under_a_search(subject):
    X, y = subject.data()
    pipeline = Pipeline([("same", FunctionTransformer()), ("model", subject.new())])
    search = GridSearchCV(
        pipeline,
        {"model__n_threads": [1, 2]},
        scoring=lambda model, X, y: len(main_method(model)(X)),
        cv=2,
        error_score="raise",
    )
    expected = main_method(subject.fitted()[0])(X)
    np.testing.assert_array_equal(main_method(search.fit(X, y))(X), expected)


@each()
def test_a_rows_answer_does_not_depend_on_its_neighbours(subject):
    model, X, _ = subject.fitted()
    whole = answers(model, X)
    for rows in (slice(0, 1), slice(5, 8), slice(3, 20), slice(31, 130)):
        assert_same(answers(model, X[rows]), {name: out[rows] for name, out in whole.items()})
