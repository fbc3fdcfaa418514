"""Memory in line with the job, and quick refusals. benchmarks/growth.py has the times."""

import unicodedata

import numpy as np
import pytest
from numpy.testing import assert_allclose
from subjects import peak_bytes, textbook

from fastbayes import CategoricalNB, GaussianMixture, MixedNB, merge
from fastbayes._kernels.text import in_normal_form
from fastbayes._tables.kinds.categorical import CategoricalColumns


def test_merging_shards_lays_each_level_out_a_few_times(calls):
    shards = [MixedNB().fit([[f"{at}a"], [f"{at}b"]], [0, 1]) for at in range(256)]
    seen = calls(CategoricalColumns, "realigned")
    assert len(merge(shards).parameters_[0]["levels"]) == 512
    assert sum(call[-1].sizes.sum() for call in seen) <= 2 * 512 * np.log2(256)


def test_dicts_of_one_key_each_are_not_made_dense():
    rows, y = [{f"key{at}": "yes"} for at in range(3000)], np.arange(3000) % 2
    model = MixedNB()
    assert peak_bytes(lambda: model.fit(rows, y).predict(rows)) < 3000**2 * 4
    assert_allclose(model.predict_proba(rows), 0.5)  # a column's only level says nothing


def test_past_their_limit_such_dicts_are_refused():
    with pytest.raises(ValueError, match="lack most of 40000 keys"):
        MixedNB().fit([{at: 1.0} for at in range(40_000)], np.arange(40_000) % 2)


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
@pytest.mark.parametrize("n_pairs", [1, 20, 500])
def test_long_runs_of_marks_keep_their_normal_form(form, n_pairs):
    text = "aa" + "\u0301\u0316" * n_pairs + " e\u0344\u0f73" * n_pairs + "\u0f73\u0316" * n_pairs
    assert in_normal_form(form, text) == unicodedata.normalize(form, text)


def test_a_run_of_marks_is_one_word_in_any_order():
    n = 40_000
    model = textbook().fit(["aa" + "\u0316" * n + "\u0301" * n, "bb"], [0, 1])
    assert_allclose(model.predict_proba(["aa" + "\u0301\u0316" * n]), [[2 / 3, 1 / 3]])


def test_a_tied_mixture_has_no_matrix_for_each_component():
    k, d = 100, 150
    X = np.random.default_rng(0).normal(size=(2000, d))
    model = GaussianMixture(k, covariance_type="tied", tol=1e9, random_state=0)
    assert peak_bytes(lambda: model.fit(X).predict(X)) < 8 * k * d * d


def test_far_codes_are_refused_before_a_table_is_made():
    def fit():
        with pytest.raises(ValueError, match="codes up to 60000000 in only 2 rows"):
            CategoricalNB().fit([[0], [6e7]], [0, 1])

    assert peak_bytes(fit) < 2**20
