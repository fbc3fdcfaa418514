"""The approximate k-means, on enough rows that it runs, is as good on any form of them."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster
from subjects import blobs

from fastbayes import KMeans
from fastbayes.cluster import _kmeans

pytestmark = pytest.mark.unpatched

X = (blobs(20_000, 16, 12, spread=1)[0] * 8).round()
FORMS = {
    "int8": lambda: X.astype(np.int8),
    "float16": lambda: X.astype(np.float16),
    "Fortran order": lambda: np.asfortranarray(X),
    "masked": lambda: np.ma.masked_array(X.astype(int)),
    "frame": lambda: pd.DataFrame(X),
    "csr": lambda: sparse.csr_array(X),
    "coo": lambda: sparse.coo_array(X),
}


def new():
    return KMeans(40, algorithm="approximate", random_state=0)


@pytest.fixture(scope="module")
def exact_cost():
    return cluster.KMeans(40, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("form", FORMS)
def test_any_form_costs_what_the_exact_fit_does(form, exact_cost, calls):
    verdicts = calls(_kmeans, "is_worthwhile")
    model = new().fit(FORMS[form]())
    assert verdicts[-1][-1]
    assert -model.score(X) == pytest.approx(exact_cost, rel=0.02)


@pytest.mark.parametrize(("dtype", "value"), [("f4", 1e9), ("f4", 3e38), ("f8", 1e200)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wild_rows_of_weight_zero_cost_nothing(dtype, value, form, exact_cost):
    rows = np.vstack([np.full((3, 16), value), X]).astype(dtype)
    weights = np.r_[np.zeros(3), np.ones(len(X))]
    model = new().fit(form(rows), sample_weight=weights)
    assert model.inertia_ == pytest.approx(exact_cost, rel=0.02)


def test_a_spawned_child_gives_the_same_bits():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        theirs = pool.submit(new().fit, X).result()
    np.testing.assert_array_equal(theirs.cluster_centers_, new().fit(X).cluster_centers_)
