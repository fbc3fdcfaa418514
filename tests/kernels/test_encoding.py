import numpy as np
import pytest

from fastbayes._kernels.encoding import encode_items, encode_objects, renumber


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "f8", "U3", "U7", "S5", "O"])
@pytest.mark.parametrize("n_distinct", [1, 100, 5000])
def test_codes_follow_first_appearance(dtype, n_distinct):
    values = np.random.default_rng(0).integers(n_distinct, size=20_000).astype(dtype)
    codes, firsts = (encode_objects if dtype == "O" else encode_items)(values)
    np.testing.assert_array_equal(firsts, np.sort(np.unique(values, return_index=True)[1]))
    np.testing.assert_array_equal(values[firsts][codes], values)


def test_renumber_marks_what_is_out_of_range():
    codes = np.array([0, 2, 1, 3, -1], np.int32)
    renumber(codes, np.array([7, 8, 9]))
    assert codes.tolist() == [7, 9, 8, -1, -1]
