"""A level, or a label, is the same whatever type it comes in."""

import datetime
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from fastbayes import GaussianNB, MixedNB, Mixture, MultinomialNB, load, merge, save

pl = pytest.importorskip("polars")

LABELS = [0, 0, 1, 1]
KNOWN = [[0.75, 0.25]] * 2 + [[0.25, 0.75]] * 2  # (2 + 1) / (2 + 2) for a class's own level
TIMES = {
    "m8": [datetime.timedelta(days=it) for it in (1, 1, 30, 30)],
    "M8": [datetime.datetime(2024, 1, it, 12) for it in (1, 1, 30, 30)],
}


def holders(kind):
    yield [{"t": time} for time in TIMES[kind]]
    yield pl.DataFrame({"t": TIMES[kind]})
    for unit in "s", "us", "ns":
        values = np.array(TIMES[kind], f"{kind}[{unit}]")
        frame = pd.DataFrame({"t": values})
        yield from (frame, frame.astype("category"), frame.to_dict("records"))
        yield from (pa.table({"t": values}), [{"t": time} for time in values])


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_the_same_levels_in_any_unit_and_container(kind):
    for fitted_on in holders(kind):
        file = io.BytesIO()
        save(MixedNB(column_kinds={"t": "categorical"}).fit(fitted_on, LABELS), file)
        model = load(io.BytesIO(file.getvalue()))
        for asked in holders(kind):
            assert_allclose(model.predict_proba(asked), KNOWN)


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_a_model_whose_durations_were_spelled_by_their_unit_still_knows_them(unit):
    waits = np.array(TIMES["m8"], f"m8[{unit}]")
    spelled = np.array([[time.item()] for time in waits], object)
    spelled = spelled if unit == "ns" else spelled.astype(str)
    model = MixedNB(column_kinds={0: "categorical"}).fit(spelled, LABELS)
    if unit == "us":
        waits = np.array(TIMES["m8"], object)
    assert_allclose(model.predict_proba(waits[:, None]), KNOWN)


@pytest.mark.parametrize("fit", [MixedNB().fit, MixedNB().partial_fit, Mixture(1).fit])
def test_one_level_under_two_types_is_refused(fit):
    X = np.array([101, 101, 102, 102, "101", "102", "B2"], object)[:, None]
    with pytest.raises(ValueError, match="'101'.* 101.* one type"):
        fit(X, [0, 0, 1, 1, 0, 1, 1])


@pytest.mark.parametrize("kind", [GaussianNB, MultinomialNB, MixedNB])
def test_labels_of_two_integer_types_merge_exactly(kind):
    large = np.array([2**60 + 1, 2**60 + 2], np.uint64)
    shards = [kind().fit([[1.0], [2.0]], labels) for labels in (large, np.array([0, 1]))]
    assert merge(shards).classes_.tolist() == [0, 1, 2**60 + 1, 2**60 + 2]


def test_a_column_with_no_known_level_is_named():
    ages = pd.DataFrame({"age": np.arange(20, 70), "plan": ["a", "b"] * 25})
    model = MixedNB().fit(ages.assign(age=pd.cut(ages.age, 5)), ages.age > 40)
    for asked in ages, ages[:1]:
        with pytest.warns(UserWarning, match="'age' has no level"):
            model.predict(asked)
    with pytest.warns(UserWarning, match="'plan' has no level"):
        model.predict([{"plan": "c"}, {"plan": "d"}])
