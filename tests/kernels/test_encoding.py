import numpy as np
import pytest

from fastbayes._data.labels import read_labels
from fastbayes._kernels.encoding import code_frequencies, encode_items, encode_objects, recode


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f8", "U3", "U7", "S5", "O"])
@pytest.mark.parametrize("n_distinct", [1, 100, 5000])
def test_codes_follow_first_appearance(dtype, n_distinct):
    values = np.random.default_rng(0).integers(n_distinct, size=20_000).astype(dtype)
    codes, firsts = (encode_objects if dtype == "O" else encode_items)(values)
    np.testing.assert_array_equal(firsts, np.sort(np.unique(values, return_index=True)[1]))
    np.testing.assert_array_equal(values[firsts][codes], values)


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8"])
@pytest.mark.parametrize("out_dtype", ["u1", "i4"])
def test_codes_out_of_range_are_set_apart(dtype, out_dtype):
    codes, out = np.array([0, 2, 2, 3, -1], dtype), np.empty(5, out_dtype)
    recode(codes, [7, 8, 9], 5, out)
    assert out.tolist() == [7, 9, 9, 5, 5]
    assert code_frequencies(codes, 3).tolist() == [1, 0, 2]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", ">i4", ">i8"])
@pytest.mark.parametrize("distinct", [[0, 1, 2], [5], [1, 100], [-1, 1], [0, 4095], [3, 4096]])
def test_many_small_labels(dtype, distinct):
    y = np.random.default_rng(0).choice(distinct, 20_001).astype(dtype)[::-2]
    before = y.copy()
    for found, expected in zip(
        read_labels(y, len(y)), np.unique(y, return_inverse=True), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(y, before)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("row", [0, 2048, 9000, 20_000])
def test_a_label_that_comes_once(dtype, row):
    bounds = np.iinfo(dtype)
    for rare in 0, 3, 5, 4096, -1, bounds.min, bounds.min + 1, bounds.max, bounds.max // 2 + 2:
        y = np.arange(20_001, dtype=dtype) % 2 + 1
        y[row] = rare
        for found, expected in zip(
            read_labels(y, len(y)), np.unique(y, return_inverse=True), strict=True
        ):
            np.testing.assert_array_equal(found, expected)
