"""Every public estimator and function has an example in `help()`, and the example is right."""

import doctest
import inspect
from itertools import pairwise

import pytest
from sklearn.base import BaseEstimator

import fastbayes
from fastbayes import plot

PLOTS = [
    "mixture",
    "bic",
    "clusters",
    "segments",
    "anomalies",
    "explanation",
    "effects",
    "items",
    "posterior",
]
PUBLIC = {name: getattr(fastbayes, name) for name in fastbayes.__all__}
PUBLIC |= {f"plot.{name}": getattr(plot, name) for name in PLOTS}
FUNCTIONS = [name for name, value in PUBLIC.items() if inspect.isfunction(value)]
CLASSES = [name for name, value in PUBLIC.items() if inspect.isclass(value)]
ESTIMATORS = [name for name in CLASSES if issubclass(PUBLIC[name], BaseEstimator)]


@pytest.mark.parametrize("name", [*ESTIMATORS, *FUNCTIONS, "Family", "HypothesisSpace"])
def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if name.startswith("plot."):
        pytest.importorskip("matplotlib").use("agg")
    if name == "to_onnx":
        pytest.importorskip("onnx")
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags).run(example)
    if name.startswith("plot."):
        pytest.importorskip("matplotlib.pyplot").close("all")
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("name", [*ESTIMATORS, *FUNCTIONS])
def test_every_argument_is_described(name):
    lines = inspect.getdoc(PUBLIC[name]).splitlines()
    described = set()
    for line, following in pairwise(lines):
        if " : " in line and not line.startswith(" ") and following.startswith("    "):
            described |= {it.strip("* ") for it in line.partition(" : ")[0].split(",")}
    assert set(inspect.signature(PUBLIC[name]).parameters) <= described


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_has_references_and_its_methods_say_what_they_return(name):
    assert "References\n---" in inspect.getdoc(PUBLIC[name])
    for method_name, method in inspect.getmembers(PUBLIC[name], inspect.isfunction):
        if method.__module__.startswith("fastbayes") and not method_name.startswith(("_", "set_")):
            assert "Returns\n---" in (inspect.getdoc(method) or ""), method_name


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_says_what_it_returns(name):
    returns_nothing = inspect.signature(PUBLIC[name]).return_annotation is None
    assert returns_nothing or "Returns\n---" in inspect.getdoc(PUBLIC[name])
