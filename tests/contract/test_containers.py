"""Each library's own word on nulls and names, for X, y and weights alike."""

import enum
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from PIL import Image
from scipy.sparse import csr_array
from subjects import answers, assert_same, blobs, each, main_method

import fastbayes

pl = pytest.importorskip("polars")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def spelled(name):
    return name.title().replace("Ui", "UI")


def in_pandas(dtype):
    return lambda values: pd.Series(pd.array(values, dtype))


def objects_with(marker):
    return lambda values: pd.Series([marker if it is None else it for it in values], dtype=object)


def in_chunks(values):
    whole = pa.array([0, *values])
    return pa.chunked_array([whole[1:40], whole[:0], whole[40:]])


def masked(values, dtype):
    hidden = [99 if it is None else it for it in values]
    return np.ma.masked_array(hidden, [it is None for it in values], dtype)


def floats(values):
    return np.array(values, float)


# From a list of small whole numbers, with None for a missing value, to a column.
SERIES = {
    "pandas": [
        *(in_pandas(spelled(name)) for name in [*INTEGERS, "float64"]),
        *(in_pandas(f"{name}[pyarrow]") for name in [*INTEGERS, "float64"]),
        *map(objects_with, [None, np.nan, pd.NA, pd.NaT]),
        lambda values: pd.Series(floats(values)),
        lambda values: pd.Series(pd.Categorical(values)),
        lambda values: pd.Series(floats(values), dtype=pd.SparseDtype(float)),
        lambda values: pd.Series(floats(values), dtype=pd.SparseDtype(float, 0)),
        lambda values: pd.Series(floats(values), dtype=pd.SparseDtype(float, 2)),
        lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pc.dictionary_encode(values))),
    ],
    "polars": [
        *(
            lambda values, name=name: pl.Series(values).cast(getattr(pl, spelled(name)))
            for name in [*INTEGERS, "int128", "float64"]
        ),
        lambda values: pl.Series(values).cast(pl.Decimal(5, 0)),
        lambda values: pl.Series(values).cast(getattr(pl, "UInt128", pl.UInt64)),
        lambda values: pl.Series(floats(values)),
        lambda values: pl.concat([pl.Series(it, dtype=pl.Int8) for it in (values[:9], values[9:])]),
    ],
    "arrow": [
        *(lambda values, name=name: pa.array(values, name) for name in [*INTEGERS, "double"]),
        in_chunks,
        lambda values: pa.array(floats(values)),
        lambda values: pa.array(floats(values).astype("f2"), from_pandas=True),
        lambda values: pa.array(values, pa.decimal128(5, 1)),
        lambda values: pa.array(pd.Categorical(values)),
        lambda values: pc.dictionary_encode(values, null_encoding="encode"),
        lambda values: pc.run_end_encode(pa.array([0, *values]))[1:],
    ],
}
FRAMES = {
    "pandas": ("pandas", pd.DataFrame),
    "polars": ("polars", pl.DataFrame),
    "arrow table": ("arrow", pa.table),
    "arrow batch": ("arrow", lambda columns: pa.table(columns).combine_chunks().to_batches()[0]),
}
ROWS = {
    "lists": lambda rows: rows,
    "objects": lambda rows: np.array(rows, object),
    "pd.NA": lambda rows: [[pd.NA if it is None else it for it in row] for row in rows],
    "masked rows": lambda rows: [masked(row, "f8") for row in rows],
    "masked integers": lambda rows: np.ma.vstack([masked(row, "i2") for row in rows]),
    "masked values": lambda rows: [list(masked(row, "i8")) for row in rows],
}
ALL_SERIES = [
    *(pytest.param(it, id=f"{name}-{at}") for name in SERIES for at, it in enumerate(SERIES[name])),
    pytest.param(lambda values: masked(values, "i4"), id="masked integers"),
    pytest.param(lambda values: masked(values, "f8"), id="masked floats"),
]


def with_missing(subject, random):
    X, y = subject.data(seed=random.integers(100))
    X[random.random(X.shape) < 0.1 * ("missing" in subject.traits)] = np.nan
    return X, y, [[None if it != it else int(it) for it in row] for row in X]


def new(subject):
    """A declared category would make a table's column categorical."""
    kinds = dict.fromkeys(range(5), "gaussian")
    if isinstance(subject.template, fastbayes.AnomalyDetector):
        return subject.new(estimator=fastbayes.Mixture(1, column_kinds=kinds, random_state=0))
    return subject.new(column_kinds=kinds) if "table" in subject.traits else subject.new()


@each("array")
@pytest.mark.parametrize("container", FRAMES)
def test_the_same_values_in_any_frame_give_the_same_fit(subject, container):
    random = np.random.default_rng(list(f"{subject}{container}".encode()))
    (X, y, rows), (library, frame_of) = with_missing(subject, random), FRAMES[container]
    weights = random.integers(1, 4, len(y))
    more = {"sample_weight": weights} if "zero" in subject.traits else {}
    expected = answers(new(subject).fit(X, y, **more), X)
    kinds = random.permutation(np.resize(SERIES[library], (5, 5)).ravel()).reshape(5, 5)
    for *makers, for_y, for_weights in np.c_[kinds, kinds[::-1, :2]]:
        columns = zip("abcde", makers, zip(*rows, strict=True), strict=True)
        frame = frame_of({name: make(list(values)) for name, make, values in columns})
        more = more and {"sample_weight": for_weights(weights.tolist())}
        model = new(subject).fit(frame, for_y(y.tolist()), **more)
        assert_same(answers(model, frame), expected, 1e-9)


@each("array")
@pytest.mark.parametrize("form", ROWS)
@pytest.mark.unpatched
def test_the_same_values_in_any_rows_give_the_same_fit(subject, form):
    X, y, rows = with_missing(subject, np.random.default_rng(0))
    rows = ROWS[form](rows)
    assert_same(
        answers(subject.new().fit(rows, y), rows), answers(subject.new().fit(X, y), X), 1e-9
    )


@pytest.mark.parametrize("series", ALL_SERIES)
def test_a_null_label_is_unknown_and_a_null_weight_is_refused(series):
    X, y = blobs()
    some = series([None if at % 3 else label for at, label in enumerate(y.tolist())])
    with pytest.raises(ValueError, match="y contains NaN"):
        fastbayes.GaussianNB().fit(X, some)
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        fastbayes.GaussianNB().fit(X, y, some)
    labels = some, np.where(np.arange(len(y)) % 3, -1, y)
    fits = (fastbayes.SemiSupervisedNB(fastbayes.GaussianNB()).fit(X, it) for it in labels)
    assert_same(*(answers(fit, X) for fit in fits))


def test_nulls_behind_a_dictionary_are_not_counted():
    frame = pd.DataFrame({"a": pd.Categorical([0, 1, None, None, 0, 1, 0, 1])})
    model = fastbayes.CategoricalNB().fit(pa.Table.from_pandas(frame), [0, 1] * 4)
    assert model.category_count_[0].tolist() == [[3, 0], [0, 3]]


@each("array", without="table")
@pytest.mark.parametrize("container", FRAMES)
def test_swapped_columns_are_refused(subject, container):
    (X, y), frame_of = subject.data(), FRAMES[container][1]
    columns = dict(zip("abcde", X.T, strict=True))
    model = subject.new().fit(frame_of(columns), y)
    with pytest.raises(ValueError, match="order"):
        main_method(model)(frame_of(dict(reversed(columns.items()))))


@each("array")
def test_true_is_any_byte_but_zero(subject):
    X, y = subject.data(d=12)
    plain = X > 2
    image = np.asarray(Image.fromarray(plain.astype("u1") * 255).convert("1"))
    assert image.view("u1").max() == 255
    forms = [image, np.asfortranarray(image)] + [pd.DataFrame(image)] * ("table" in subject.traits)
    for form in forms:
        assert_same(
            answers(subject.new().fit(form, y), form), answers(subject.new().fit(plain, y), plain)
        )


def test_true_is_one_label_one_level_and_a_weight_of_one():
    odd = np.uint8([0, 1, 255, 2, 0, 0]).view(bool)
    model = fastbayes.MixedNB().fit(odd[:, None], odd, odd | np.uint8(4).view(bool))
    assert (model.classes_.tolist(), model.class_count_.tolist()) == ([False, True], [3, 3])
    assert fastbayes.GaussianNB().fit(np.eye(6), [0] * 6, odd).class_count_.tolist() == [3]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["c", "b", "a"])], ids=str)
@pytest.mark.parametrize("through", [lambda it: it, pa.table], ids=["polars", "arrow"])
def test_words_from_polars(dtype, through):
    words, y = ["a", "b", None, "a", "c", "b"], [0, 1, 1, 0, 1, 1]
    frame = through(pl.DataFrame({"word": pl.Series(words, dtype=dtype)}))
    rows = [{"word": word} for word in words]
    expected = answers(fastbayes.MixedNB().fit(rows, y), rows)
    assert_same(answers(fastbayes.MixedNB().fit(frame, y), frame), expected)


@pytest.mark.parametrize("model", [fastbayes.BernoulliNB(), fastbayes.MixedNB()], ids=repr)
def test_a_column_named_nan(model, tmp_path):
    X, y = pd.get_dummies(pd.Series(["a", "b", None] * 4), dummy_na=True), [0, 1, 2] * 4
    fastbayes.save(model.fit(X, y), tmp_path / "model")
    assert fastbayes.load(tmp_path / "model").predict(X).tolist() == y


@each("table")
def test_a_series_is_one_row(subject):
    X, y = subject.data()
    X = pd.DataFrame(X).rename(columns=lambda name: f"column {name}")
    model = subject.new().fit(X, y)
    assert_same(answers(model, X.iloc[3]), answers(model, X.iloc[3:4]), 1e-12)


def test_a_polars_column_of_arrays(tmp_path):
    X, y = blobs()
    frame = pl.DataFrame({"embedding": X})
    fastbayes.save(fastbayes.GaussianNB().fit(frame, y), tmp_path / "model")
    expected = answers(fastbayes.GaussianNB().fit(X, y), X)
    assert_same(answers(fastbayes.load(tmp_path / "model"), frame), expected)


def test_labels_of_a_string_enum_are_their_values():
    Kind = enum.Enum("Kind", {"first": "a", "second": "b"}, type=str)
    model = fastbayes.GaussianNB().fit([[0], [1], [5], [6]], [Kind.first] * 2 + [Kind.second] * 2)
    assert model.predict([[0], [6]]).tolist() == ["a", "b"]


def test_the_repeated_hour_of_a_time_zone_is_two_times():
    """Both are 01:30 in New York, and Python's datetimes call them equal."""
    times = [datetime(2023, 11, 5, hour, 30, tzinfo=UTC) for hour in (5, 6)] * 50
    table, y = pa.table({"t": pa.array(times, pa.timestamp("us", "America/New_York"))}), [0, 1] * 50
    for X in table, pl.from_arrow(table), table.to_pylist():
        assert fastbayes.WeightedNB().fit(X, y).score(X, y) == 1


def test_masked_dates_are_missing_values():
    days, is_masked, y = (
        np.arange(200).astype("M8[D]"),
        np.arange(200) % 9 == 0,
        np.arange(200) > 99,
    )
    forms = np.ma.array(days, mask=is_masked), np.where(is_masked, np.datetime64("NaT", "D"), days)
    assert_same(*(answers(fastbayes.WeightedNB().fit(X[:, None], y), X[:, None]) for X in forms))


def test_duplicate_boolean_entries_add_up_as_in_scipy():
    X = csr_array((np.ones(3, bool), [0, 0, 1], [0, 2, 3]), (2, 2))
    assert (fastbayes.MultinomialNB().fit(X, [0, 1]).feature_count_ == X.toarray()).all()
