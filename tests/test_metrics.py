import pytest

from fastbayes import mallows_cp, prediction_error


@pytest.mark.parametrize("predicted", [[2, 2, 6], [[2], [2], [6]]])
def test_errors_of_1_0_and_3(predicted):
    expected = {
        "mspe": 10 / 3,
        "rmspe": (10 / 3) ** 0.5,
        "sspe": 10,
        "bias": 4 / 3,
        "variance": 14 / 9,
    }
    assert prediction_error([1, 2, 3], predicted)._asdict() == pytest.approx(expected)
    assert mallows_cp([1, 2, 3], predicted, 2, 0.5) == pytest.approx(20 - 3 + 4)


@pytest.mark.parametrize("predicted", [[1], [1, float("nan")], ["1", "2"]])
def test_bad_predictions(predicted):
    with pytest.raises(ValueError, match="y_pred"):
        prediction_error([1, 2], predicted)


def test_the_noise_variance_is_positive():
    with pytest.raises(ValueError, match="noise_variance"):
        mallows_cp([1], [1], 1, 0)
