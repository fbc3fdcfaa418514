"""Every way to hold a table gives the same model."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastbayes import MixedNB

pl = pytest.importorskip("polars")

COLUMNS = {
    "colour": ["red", "blue", None, "red", "grün", "blue", "a\0b", "a\0c"],
    "size": [1, 4, 2, None, 7, 3, 5, 9],
    "ripe": [True, False, True, None, False, False, True, True],
}
LABELS = [0, 1, 0, 0, 1, 1, 0, 1]
DICTS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
ROWS = [tuple(row.values()) for row in DICTS]
OBJECTS = pd.DataFrame(COLUMNS, dtype=object)
LEVELS = ["unused", "red", "blue", "grün", "a\0b", "a\0c"]
FORMS = {
    "rows": ROWS,
    "object array": np.array(ROWS, object),
    "dicts without their missing values": [
        {k: v for k, v in row.items() if v is not None} for row in DICTS
    ],
    "decimals": [row | {"size": row["size"] and Decimal(row["size"])} for row in DICTS],
    "pandas": pd.DataFrame(COLUMNS),
    "pandas, objects": OBJECTS,
    "pandas, objects with NA": OBJECTS.where(OBJECTS.notna(), pd.NA),
    "pandas, nullable": OBJECTS.astype(
        {"colour": "string[python]", "size": "Int8", "ripe": "boolean"}
    ),
    "pandas, Arrow": pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, categories": OBJECTS.astype(
        {"colour": pd.CategoricalDtype(LEVELS), "ripe": "category"}
    ),
    "pandas, another index": pd.DataFrame(COLUMNS, index=[9, 9, 3, 2, 1, 0, 7, 7]),
    "polars": pl.DataFrame(COLUMNS),
    "polars, categories": pl.DataFrame(COLUMNS, schema_overrides={"colour": pl.Categorical}),
    "polars, enum": pl.DataFrame(COLUMNS).cast(
        {"colour": pl.Enum(LEVELS), "size": pl.Decimal(5, 1)}
    ),
    "arrow": pa.table(COLUMNS),
    "arrow, chunked dictionaries": pa.concat_tables(
        pa.Table.from_pylist(part).cast(
            pa.schema(
                {
                    "colour": pa.dictionary(pa.int8(), pa.string()),
                    "size": pa.float32(),
                    "ripe": pa.bool_(),
                }
            )
        )
        for part in (DICTS[:3], DICTS[3:])
    ),
}
MODEL = MixedNB().fit(DICTS, LABELS)
EXPECTED = MODEL.predict_joint_log_proba(DICTS)


@pytest.mark.parametrize("form", FORMS)
def test_forms(form):
    X = FORMS[form]
    model = MixedNB().fit(X, LABELS)
    assert list(model.column_kinds_.values()) == ["categorical", "gaussian", "categorical"]
    assert_array_equal(model.predict_joint_log_proba(X), EXPECTED)
    assert_array_equal(MODEL.predict_joint_log_proba(X), EXPECTED)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(frame):
    shuffled = frame({"when": [datetime.date.min] * 8} | dict(reversed(COLUMNS.items())))
    assert_array_equal(MODEL.predict_joint_log_proba(shuffled), EXPECTED)
    with pytest.raises(ValueError, match="ripe"):
        MODEL.predict(frame({"colour": ["red"], "size": [1]}))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_rows_of_missing_values_and_unseen_levels_get_the_prior(frame):
    X = frame({"colour": ["pink", None], "size": [None, None], "ripe": [None, None]})
    assert_allclose(MODEL.predict_proba(X), 0.5)


def test_slips_of_spelling_are_named():
    with pytest.raises(ValueError, match="'Size '"):
        MODEL.predict({"colour": "red", "Size ": 3})
    assert_array_equal(*(MODEL.predict_proba({"colour": it}) for it in ("Red ", "red")))
    with pytest.raises(ValueError, match="'TRUE', but was fitted on True"):
        MODEL.predict({"ripe": "TRUE"})
    with pytest.raises(ValueError, match="'color'"):
        MixedNB(column_kinds={"color": "ignore"}).fit(DICTS, LABELS)


def test_spelled_numbers_are_read_in_a_numeric_column():
    spelled = [row | {"size": f" {row['size'] or ''}"} for row in DICTS]
    assert_array_equal(MODEL.predict_joint_log_proba(spelled), EXPECTED)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_are_refused_with_advice(frame):
    X = frame(COLUMNS | {"when": [datetime.datetime(2020, 1, 1)] * 8})
    with pytest.raises(ValueError, match="'when'.*'ignore'"):
        MixedNB().fit(X, LABELS)
    model = MixedNB(column_kinds={"when": "ignore"}).fit(X, LABELS)
    assert_array_equal(model.predict_joint_log_proba(DICTS), EXPECTED)


def test_bins_are_levels():
    X = pd.DataFrame({"age": pd.cut([1, 2, 8, 9], [0, 5, 10])})
    assert_allclose(MixedNB().fit(X, [0, 0, 1, 1]).predict_proba(X)[:, 0], [0.75, 0.75, 0.25, 0.25])


def test_a_column_of_names_is_doubted():
    X, y = pd.DataFrame({"odd": [f"name {i}" for i in range(20)]}), np.arange(20) % 2
    with pytest.warns(UserWarning, match="'odd'.*distinct"):
        MixedNB().fit(X, y)
    MixedNB(column_kinds={"odd": "categorical"}).fit(X, y)
    MixedNB().fit(X[:19], y[:19])


def test_numbers_that_are_held_as_strings_give_the_same_model():
    X, y = pd.DataFrame({"price": np.arange(60) / 4}), np.arange(60) % 2
    spelled = X.astype(str)
    assert_array_equal(*(MixedNB().fit(it, y).predict_proba(it) for it in (spelled, X)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*map(str, np.arange(59) / 4), "?"], r"'odd'.*'\?'"),
        ([f"1,{at}" for at in range(60)], "'odd'.*'1,0'"),
        ([str(100 + at) for at in range(60)], "'odd'.*'100'.*amounts or codes"),
    ],
)
def test_ambiguous_strings_name_the_column_and_the_value(values, message):
    X, y = pd.DataFrame({"odd": values}), np.arange(60) % 2
    with pytest.raises(ValueError, match=message):
        MixedNB().fit(X, y)
    assert MixedNB(column_kinds="categorical").fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([("a", 1), ("b",)], "differ in length"),
        (["a", "b"], "Reshape"),
        ({"colour": ["red", "blue"]}, "one row"),
        (pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), "unique"),
    ],
)
def test_malformed_tables(X, message):
    with pytest.raises(ValueError, match=message):
        MixedNB().fit(X, [0] * len(X))


def test_hundreds_of_levels():
    X = np.arange(600)[:, None] % 300
    model = MixedNB(column_kinds={0: "categorical"}).fit(X, X[:, 0] >= 150)
    assert_allclose(model.predict_proba([[0], [299], [300]])[:, 0], [0.75, 0.25, 0.5])


def test_record_batches_and_named_tuples_keep_their_names():
    shuffled = OBJECTS[["ripe", "size", "colour"]]
    for X in pa.RecordBatch.from_pandas(shuffled), list(shuffled.itertuples()):
        assert_array_equal(MODEL.predict_joint_log_proba(X), EXPECTED)
    assert MODEL.explain(pd.Series(ROWS[0])) == MODEL.explain(DICTS[0])


@pytest.mark.parametrize("values", [np.float32([0.1, 0.2]), pd.to_datetime(["2020", "2021"])])
def test_a_level_does_not_depend_on_its_container(values):
    X = pd.DataFrame({"a": values})
    model = MixedNB(column_kinds={"a": "categorical"}).fit(X, [0, 1])
    for form in X, pl.from_pandas(X), X.astype("category"), X.to_dict("records"):
        assert_allclose(model.predict_proba(form)[:, 0], [2 / 3, 1 / 3])


def test_batches_must_agree_on_types_and_kinds():
    model = MixedNB().partial_fit([["1"], ["x"]], [0, 1])
    with pytest.raises(ValueError, match="holds 1, but was fitted on '1'"):
        model.partial_fit([[1]], [0])
    with pytest.raises(ValueError, match="has changed"):
        model.set_params(column_kinds={0: "ignore"}).partial_fit([["x"]], [0])


def test_a_null_label_in_an_arrow_dictionary_is_refused():
    with pytest.raises(ValueError, match="None"):
        MixedNB().fit(ROWS[:3], pa.chunked_array([pa.array(["a", None, "b"]).dictionary_encode()]))


def test_a_renamed_key_is_no_missing_value():
    rows = [{"income": at, "debt": at % 7 or None} for at in range(40)]
    model = MixedNB().fit(rows, np.arange(40) > 19)
    with pytest.raises(ValueError, match="'income'.*'annual_income'"):
        model.predict({"annual_income": 3, "debt": 1})
    expected = model.predict_proba({"income": 3, "debt": None})
    assert_array_equal(model.predict_proba({"income": 3, "note": "new"}), expected)
