"""All rows' shares at once."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from families import Exponential
from numpy import log
from numpy.testing import assert_allclose
from scipy.sparse import csr_array, issparse
from subjects import counts, crossed, each, textbook

from fastbayes import BernoulliNB, MixedNB, MultinomialNB, SemiSupervisedNB, WeightedNB

pl = pytest.importorskip("polars")


def dense(shares):
    return shares.toarray() if issparse(shares) else np.asarray(shares)


@each("reasons")
@pytest.mark.parametrize(("toward", "versus"), [(None, None), (2, None), (None, 1), (0, 2)])
def test_a_row_sums_to_its_log_odds(subject, toward, versus):
    model, X, _ = subject.fitted()
    if "array" in subject.traits:
        X[::2, 1] = np.nan
    for rows in [X, csr_array(X)] if "sparse" in subject.traits else [X]:
        logs, each_row = model.predict_log_proba(rows), np.arange(len(X))
        first = logs.argmax(axis=1) if toward is None else toward
        others = np.where(np.arange(3) == np.reshape(first, (-1, 1)), -np.inf, logs)
        rival = others.max(axis=1) if versus is None else logs[:, versus]
        shares = model.contributions(rows, toward, versus)
        assert issparse(shares) == (rows is not X or "text" in subject.traits)
        assert_allclose(dense(shares).sum(axis=1), logs[each_row, first] - rival, atol=1e-9)


@each("reasons", without="text")
def test_a_row_has_the_shares_of_its_explanation(subject):
    model, X, _ = subject.fitted()
    shares = pd.DataFrame(model.contributions(X, toward=1))
    for at in range(8):
        why = model.explain(X[at : at + 1], toward=1)
        own = {key: it for key, it in why.evidence.items() if key in shares}
        assert why.label == 1
        assert own == pytest.approx(shares.iloc[at][list(own)].to_dict())
        assert shares.iloc[at, -1] == pytest.approx(why.prior_log_odds)


@pytest.mark.parametrize("kind", [MixedNB, WeightedNB])
def test_the_result_is_a_table_like_x(kind):
    X, y = crossed()
    X.index = X.index[::-1] * 3
    model = kind().fit(X, y)
    shares = model.contributions(X)
    assert shares.index.equals(X.index)
    assert list(shares) == [*X, *["x3 × x4"] * (kind is WeightedNB), "(prior)"]
    for other in pl.from_pandas(X), pa.Table.from_pandas(X, preserve_index=False):
        assert type(found := model.contributions(other)) is type(other)
        assert found.to_pandas().equals(shares.reset_index(drop=True))
    assert model.contributions(X.to_dict("records")) == shares.to_dict("records")
    assert model.contributions(X.iloc[7]).equals(shares[7:8])
    assert_allclose(model.contributions(X.to_numpy()), shares)


def test_every_kind_of_column():
    X, y = counts()
    kinds = {0: Exponential(), 1: "poisson", 2: "ignore", 3: "lognormal", 4: "binned"}
    model = MixedNB(column_kinds=kinds).fit(X + 1, y)
    shares, logs = model.contributions(X + 1, 0, 1), model.predict_log_proba(X + 1)
    assert_allclose(shares.sum(axis=1), logs[:, 0] - logs[:, 1], atol=1e-9)
    assert not shares[:, 2].any()


@pytest.mark.parametrize("model", [textbook(), SemiSupervisedNB(textbook())])
def test_terms_are_in_the_vocabularys_order(model):
    model.fit(["win win", "lunch", "lunch"], ["spam", "ham", "ham"])
    shares = model.contributions(["Win, win now", "lunch", None], toward="spam").toarray()
    assert_allclose(shares, log([[1, 9, 1 / 2], [1 / 3, 1, 1 / 2], [1, 1, 1 / 2]]), atol=1e-12)


def test_what_is_absent_from_a_sparse_row_goes_with_the_prior():
    model, row = BernoulliNB().fit([[1, 0, 0], [0, 1, 1]], [0, 1]), np.array([[1, 0, 0]])
    assert_allclose(model.contributions(row), log([[2, 2, 2, 1]]), atol=1e-12)
    assert_allclose(model.contributions(csr_array(row)).toarray(), log([[2, 1, 1, 4]]), atol=1e-12)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_certain_and_impossible_rows(form):
    model = MultinomialNB(alpha=0).fit([[3, 0], [0, 3], [0, 3]], [0, 1, 1])
    shares = dense(model.contributions(form([[1, 0], [1, 1]]), toward=1))
    assert_allclose(shares, [[-np.inf, 0, log(2)], [0, 0, log(2)]])


def test_a_column_keeps_its_name_beside_the_prior():
    X = pd.DataFrame({"(prior)": [1.0, 2, 3, 5]})
    assert list(MixedNB().fit(X, [0, 0, 1, 1]).contributions(X)) == ["(prior)", "(prior)'"]


@pytest.mark.parametrize("classes", [{"toward": 7}, {"versus": [1]}, {"toward": 1, "versus": 1}])
def test_bad_classes_are_refused(classes):
    with pytest.raises(ValueError, match="toward|versus"):
        MixedNB().fit(*counts()).contributions(counts()[0], **classes)
