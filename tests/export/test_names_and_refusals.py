import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from families import Exponential
from sklearn.exceptions import NotFittedError
from subjects import blobs, counts, reviewed, texts

import fastbayes as fb

pytest.importorskip("sqlglot")
pytest.importorskip("onnx")

NAME = "a\"b'; DROP TABLE x; -- /* \\"
EXPORTS = [lambda model: fb.to_sql(model, "t"), fb.to_onnx]


def test_names_and_levels_stay_text(select):
    X = pd.DataFrame({NAME: [NAME, "'", "\\'", "'"], "peak": [1.0, 2, 4, 3], "id": [7, 8, 9, 10]})
    model = fb.MixedNB(column_kinds={"id": "ignore"}).fit(X, [NAME, "b", NAME, "b"])
    result = select(model, X, table=NAME, keep=["id", "peak", NAME])
    names = ["id", "peak", NAME, "label", f"probability_{NAME}", "probability_b"]
    assert list(result) == names
    assert result[["id", NAME]].to_numpy().tolist() == X[["id", NAME]].to_numpy().tolist()
    assert result.iloc[:, 4:].to_numpy() == pytest.approx(model.predict_proba(X))


def test_columns_name_those_of_an_array(select):
    X, y = blobs(d=2)
    model = fb.GaussianNB().fit(X, y)
    result = select(model, pd.DataFrame({"b": X[:, 1], "a": X[:, 0]}), columns=["a", "b"])
    assert result["label"].tolist() == model.predict(X).tolist()
    with pytest.raises(ValueError, match="a list of 2 names"):
        fb.to_sql(model, "t", columns=["a"])


def test_a_model_without_terms_gives_the_prior(run):
    X = pd.DataFrame({"x": [1.0] * 4})
    labels, probabilities = run(fb.WeightedNB().fit(X, [0, 1, 1, 1]), X)
    assert labels.tolist() == [1] * 4
    assert probabilities[0] == pytest.approx([0.25, 0.75])


def test_a_table_may_have_a_schema_and_must_have_the_columns():
    model = fb.KMeans(1).fit(pd.DataFrame({"x": [1.0]}))
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript('CREATE TABLE "v1.2" AS SELECT 1 x; CREATE TABLE t AS SELECT 1 y')
        assert database.execute(fb.to_sql(model, ("main", "v1.2"), "sqlite")).fetchall() == [(0,)]
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(fb.to_sql(model, "main.t", "sqlite"))


REFUSED = [
    (lambda: fb.WeightedNB().fit(*reviewed()), ValueError, "'x4' holds raw text"),
    (lambda: fb.MixedNB().fit(*reviewed()), ValueError, "'x4' holds raw text"),
    (lambda: fb.TextNB().fit(*texts()), TypeError, "TextNB cannot be exported.*raw text"),
    (lambda: fb.MixedNB(column_kinds={0: Exponential()}).fit(*counts()), ValueError, "a Family"),
    (lambda: fb.CategoricalNB(alpha=0).fit(*counts()), ValueError, "probability 0"),
    (lambda: fb.MixedNB().fit([{"x": "a"}, {"x": 1}], [0, 1]), ValueError, "strings and numbers"),
    (fb.GaussianNB, NotFittedError, "not fitted"),
]


@pytest.mark.parametrize("export", EXPORTS, ids=["sql", "onnx"])
@pytest.mark.parametrize(("make", "error", "message"), REFUSED, ids=[it[2] for it in REFUSED])
def test_what_cannot_be_exported_says_why(export, make, error, message):
    model = make()
    with pytest.raises(error, match=message):
        export(model)


def test_what_only_one_format_refuses():
    with pytest.raises(ValueError, match="full covariances"):
        fb.to_sql(fb.GaussianMixture(2).fit(blobs()[0]), "t")
    model = fb.MixedNB().fit([{"label": "a\0"}, {"label": "b"}], [0, 1])
    with pytest.raises(ValueError, match="NUL"):
        fb.to_sql(model, "t")
    with pytest.raises(ValueError, match="also the name of a result"):
        fb.to_sql(model, "t", keep="label")
    with pytest.raises(ValueError, match="Unknown dialect"):
        fb.to_sql(model, "t", "excel")
    with pytest.raises(ValueError, match="cannot be named 'label'"):
        fb.to_onnx(model)
    with pytest.raises(ValueError, match="beyond 2"):
        fb.to_onnx(fb.MixedNB(column_kinds="categorical").fit([[2**53 + 1], [1]], [0, 1]))


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-01-01", periods=2, tz="Asia/Tokyo"),
        pd.date_range("2024-01-01", periods=2, freq="500ms"),
        pd.to_timedelta([1, 2], "D"),
    ],
)
def test_times_as_levels_are_refused_where_spellings_differ(export, times):
    model = fb.MixedNB(column_kinds="categorical").fit(pd.DataFrame({"when": times}), [0, 1])
    with pytest.raises(ValueError, match="'when' has times as levels"):
        export(model)


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_names_that_differ_only_in_case_are_refused(dialect):
    model = fb.MixedNB().fit([{"a": 1, "A": 2}, {"a": 3, "A": 1}], [0, 1])
    with pytest.raises(ValueError, match="differ only in letter case"):
        fb.to_sql(model, "t", dialect)
