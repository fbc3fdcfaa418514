"""The product quantizer, against SciPy's distances and scikit-learn's k-means."""

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from subjects import peak_bytes

from fastbayes import ProductQuantizer


def error(model, X):
    return np.square(X - model.inverse_transform(model.transform(X)), dtype=float).sum()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1"])
@pytest.mark.parametrize("n_subvectors", [1, 3, 15, 30])
def test_a_code_names_the_nearest_codeword(dtype, n_subvectors):
    X = (np.random.default_rng(0).normal(size=(333, 30)) * 20).astype(dtype)
    model = ProductQuantizer(n_subvectors, 37, random_state=0).fit(X)
    assert model.codebooks_.shape == (n_subvectors, 37, 30 // n_subvectors)
    assert model.codebooks_.dtype == ("f8" if dtype == "f8" else "f4")
    codes = model.transform(X)
    decoded = np.hsplit(model.inverse_transform(codes), n_subvectors)
    for run, columns in enumerate(np.hsplit(X, n_subvectors)):
        distances = cdist(columns, model.codebooks_[run])
        assert_allclose(distances[np.arange(333), codes[:, run]], distances.min(axis=1), rtol=1e-6)
        assert_array_equal(decoded[run], model.codebooks_[run][codes[:, run]])


def test_the_error_is_that_of_k_means_on_each_run():
    X = load_digits().data
    theirs = sum(KMeans(32, random_state=0).fit(run).inertia_ for run in np.hsplit(X, 8))
    assert error(ProductQuantizer(8, 32, random_state=0).fit(X), X) < 1.01 * theirs


def test_rare_values_among_copies_get_codewords():
    X = np.zeros((8000, 4))
    X[::800] = np.arange(40).reshape(10, 4)
    assert error(ProductQuantizer(2, 16, random_state=0).fit(X), X) == 0


def test_memory_does_not_grow_with_the_rows(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float16, (400_000, 32))
    X[:] = np.random.default_rng(0).normal(size=X.shape)
    model = ProductQuantizer(4, 16, random_state=0)
    assert peak_bytes(lambda: model.fit(X).transform(X)) < X.nbytes / 4


def test_dask_is_answered_lazily_and_alike():
    X = np.random.default_rng(0).normal(size=(5000, 8)).astype("f4")
    lazy = dask.array.from_array(X, (700, 8))
    model = ProductQuantizer(2, 4, random_state=0).fit(lazy)
    assert_array_equal(model.codebooks_, ProductQuantizer(2, 4, random_state=0).fit(X).codebooks_)
    decoded = model.inverse_transform(model.transform(lazy))
    assert_array_equal(decoded.compute(), model.inverse_transform(model.transform(X)))


def test_bad_shapes_and_codes():
    X = np.random.default_rng(0).normal(size=(50, 6))
    with pytest.raises(ValueError, match=r"6 feature.* n_subvectors=4"):
        ProductQuantizer(4, 8).fit(X)
    with pytest.raises(ValueError, match="n_codes=256"):
        ProductQuantizer(3).fit(X)
    model = ProductQuantizer(3, 8).fit(X)
    for codes in [[0, 1, 8]], [[0, -1, 2]], [[0, 0.5, 1]], [[0, np.nan, 1]], [["a"] * 3]:
        with pytest.raises(ValueError, match="from 0 to 7"):
            model.inverse_transform(codes)
    with pytest.raises(ValueError, match="Expected 3 codes"):
        model.inverse_transform([[0, 1]])
