"""Data as users hold it gives the answers of a clean float64 array."""

from operator import methodcaller

import numpy as np
import pandas as pd
import pytest
from edges import unaligned
from scipy import sparse
from subjects import answers, assert_same, each, peak_bytes

pl = pytest.importorskip("polars")


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


def in_packed_records(X):
    records = np.zeros(len(X), [("flag", "u1"), ("row", X.dtype, X.shape[1])])
    records["row"] = X
    return records["row"]


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def unsorted_with_duplicates(X):
    X = sparse.csr_array(X[:, ::-1])
    parts = np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr
    return sparse.csr_array(parts, shape=X.shape)


DENSE_FORMS = {
    "Fortran order": np.asfortranarray,
    "read-only": read_only,
    "unaligned": unaligned,
    "unaligned, Fortran order": lambda X: unaligned(X.T).T,
    "unaligned, int64": lambda X: unaligned(X.astype(np.int64)),
    "unaligned, a record's field": in_packed_records,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "lists": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "masked": np.ma.masked_invalid,
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": pl.DataFrame,
    "bfloat16": lambda X: X.astype(pytest.importorskip("ml_dtypes").bfloat16),
    **{np.dtype(code).name: methodcaller("astype", code) for code in "bhiqBQegO"},
}
SPARSE_FORMS = {
    "int64 indices": wide_indices,
    "unsorted, with duplicates": unsorted_with_duplicates,
    "int16 values": lambda X: sparse.csr_array(X.astype(np.int16)),
    "csr_matrix": sparse.csr_matrix,
    **{
        name: getattr(sparse, f"{name}_array")
        for name in ("csr", "csc", "coo", "lil", "bsr", "dok")
    },
}


@each("array")
@pytest.mark.parametrize("form", DENSE_FORMS)
@pytest.mark.unpatched
def test_dense_forms(subject, form):
    model, X, y = subject.fitted()
    other = DENSE_FORMS[form](X)
    assert_same(answers(subject.new().fit(other, y), other), answers(model, X))


@each("sparse")
@pytest.mark.parametrize("form", SPARSE_FORMS)
@pytest.mark.unpatched
def test_sparse_forms(subject, form):
    model, X, y = subject.fitted()
    other = SPARSE_FORMS[form](X)
    assert_same(answers(subject.new().fit(other, y), other), answers(model, X), 1e-9)


@each("array")
@pytest.mark.parametrize(("fitted_on", "asked_in"), [("f4", "f4"), ("f4", "f8"), ("f8", "f4")])
def test_precisions_mix(subject, fitted_on, asked_in):
    model, X, y = subject.fitted()
    other = subject.new().fit(X.astype(fitted_on), y)
    assert_same(answers(other, X.astype(asked_in)), answers(model, X), 2e-3)


@each("missing array")
def test_every_spelling_of_a_missing_value(subject):
    X, y = subject.data()
    X[::3, 1] = X[1::4, 3] = np.nan
    expected = answers(subject.new().fit(X, y), X)
    hidden = np.ma.masked_array(np.nan_to_num(X, nan=99), np.isnan(X))
    forms = [hidden, pd.DataFrame(X).astype("Int64"), pl.DataFrame(X, nan_to_null=True)]
    forms.append(np.where(np.isnan(X), None, X).tolist())
    if "sparse" in subject.traits:
        forms.append(sparse.csr_array(X))
    for form in forms:
        assert_same(answers(subject.new().fit(form, y), form), expected, 1e-9)


@each("labels")
@pytest.mark.parametrize(
    "form",
    [list, np.array, pd.Series, pd.Categorical, pl.Series, lambda y: np.array(y, dtype="T")],
)
def test_string_labels(subject, form):
    model, X, y = subject.fitted()
    names = np.array(["ant", "bee", "éland"])
    named = subject.new().fit(X, form(names[y].tolist()))
    assert named.predict(X).tolist() == names[model.predict(X)].tolist()


@each("array", without="copies")
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, unaligned, lambda X: X.astype("f4")]
)
def test_input_is_read_in_place(subject, form):
    model = subject.new(n_threads=1)
    starts_on_a_sample = getattr(model, "reg_covar", 0) == "auto"  # of thousands of rows
    X, y = subject.data(n=300_000, d=16) if starts_on_a_sample else subject.data(n=20_000, d=64)
    X = form(X)
    assert peak_bytes(lambda: model.fit(X, y).predict(X)) < X.nbytes / 2
