import numpy as np
import pytest
from subjects import answers, assert_same, counts, each, peak_bytes

from fastbayes import GaussianMixture, GaussianNB, KMeans, MixedNB


class Sliced:
    """It only slices, and notes the most rows that were asked for."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.most = array, array.shape, array.dtype, 0

    def __getitem__(self, rows):
        assert isinstance(rows, slice)
        self.most = max(self.most, len(self.array[rows]))
        return self.array[rows].copy()


def mapped(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


def in_zarr(X, folder):
    return pytest.importorskip("zarr").create_array(folder / "rows", data=X, chunks=(7001, 16))


def in_hdf5(X, folder):
    file = pytest.importorskip("h5py").File(folder / "rows.h5", "w")
    return file.create_dataset("rows", data=X, chunks=(5000, 40))


@pytest.fixture(scope="module")
def rows():
    X, y = counts(27_000, 40)
    return X.astype(np.int16), y


@each("array")
def test_blocks_give_the_answers_of_the_whole(subject, rows):
    X, y = rows
    model = subject.new().fit(Sliced(X), y)
    assert_same(answers(model, Sliced(X)), answers(subject.new().fit(X, y), X), 1e-9)


@pytest.mark.parametrize("store", [mapped, in_zarr, in_hdf5])
@pytest.mark.parametrize("model", [GaussianNB(), KMeans(3, random_state=0)], ids=repr)
def test_stores(store, model, rows, tmp_path):
    X, y = rows
    stored, expected = store(X, tmp_path), answers(model.fit(X, y), X)
    assert_same(answers(model.fit(stored, y), stored), expected)


@pytest.mark.parametrize("store", [mapped, lambda X, folder: Sliced(X)], ids=["memmap", "sliced"])
@pytest.mark.parametrize(
    "model",
    [
        GaussianNB(),
        MixedNB(column_kinds={0: "categorical"}),
        GaussianMixture(2, covariance_type="diag", tol=1e9),
        KMeans(2, max_iter=2),
        KMeans(2, max_iter=2, metric="cosine"),
    ],
    ids=repr,
)
def test_the_rows_are_never_converted_whole(store, model, rows, tmp_path):
    X, y = np.tile(rows[0], (6, 3)), np.tile(rows[1], 6)  # 156 MB as float64
    stored = store(X, tmp_path)

    def peak_with(n_threads):
        return peak_bytes(
            lambda: model.set_params(n_threads=n_threads).fit(stored, y).predict(stored)
        )

    # One thread's peak is the same in every run. Two hold a block each, and how long a block
    # outlives its use depends on the scheduler, above all without the GIL.
    alone = peak_with(1)
    assert alone < 60e6
    assert peak_with(2) < max(2 * alone, 70e6)


def test_few_wide_rows_just_over_a_block():
    X = counts(2100, 500)[0].astype(np.float32)
    sliced, whole = (KMeans(2, random_state=0).fit_predict(rows) for rows in (Sliced(X), X))
    np.testing.assert_array_equal(sliced, whole)
