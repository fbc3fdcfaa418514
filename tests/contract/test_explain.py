import numpy as np
import pandas as pd
import pytest
from numpy import log
from numpy.testing import assert_allclose
from subjects import each, textbook

from fastbayes import BernoulliNB, CategoricalNB, ComplementNB, MixedNB, MultinomialNB


@each("reasons")
def test_the_prior_and_the_evidence_add_up(subject):
    model, X, _ = subject.fitted()
    if "array" in subject.traits:
        X[::2, 1] = np.nan
    for at, joint in enumerate(model.predict_joint_log_proba(X[:12])):
        row = X.iloc[at] if hasattr(X, "iloc") else X[at]
        worst, runner_up, best = np.argsort(joint)
        for versus, rival in [(None, runner_up), (worst, worst)]:
            why = model.explain(row, versus)
            assert (why.label, why.versus) == (best, rival)
            assert_allclose(why.log_odds, joint[best] - joint[rival], atol=1e-10)
            assert_allclose(why.prior_log_odds + sum(why.evidence.values()), why.log_odds)
            assert sorted(why.evidence.values(), key=abs, reverse=True) == [*why.evidence.values()]
        assert model.explain(X[at : at + 1]) == model.explain(row)


@each("reasons")
def test_bad_requests(subject):
    model, X, _ = subject.fitted()
    with pytest.raises(ValueError, match="one row"):
        model.explain(X[:2])
    with pytest.raises(ValueError, match="versus"):
        model.explain(X[:1], versus="nobody")


def test_words():
    model = textbook().fit(["win win", "lunch", "lunch"], ["spam", "ham", "ham"])
    why = model.explain("Win, win now")
    assert (why.label, why.versus, why.ignored) == ("spam", "ham", ["now"])
    assert why.prior_log_odds == pytest.approx(log(1 / 2))
    assert why.evidence == pytest.approx({"win": 2 * log(3)})


def test_missing_values_and_unseen_levels_are_ignored():
    model = MixedNB().fit([{"a": "x", "b": 1, "c": "u"}, {"a": "y", "b": 2, "c": "v"}], [0, 1])
    why = model.explain({"a": "z", "c": "v"})
    assert (why.ignored, why.evidence) == (["a", "b"], pytest.approx({"c": log(2)}))
    frame = pd.DataFrame({"a": [0, 1], "b": [0, 1]})
    assert CategoricalNB().fit(frame, [0, 1]).explain(frame[:1] + [0, 5]).ignored == ["b"]


def test_absent_features_are_one_entry():
    why = BernoulliNB().fit([[1, 0, 0], [0, 1, 1]], [0, 1]).explain([1, 0, 0])
    assert why.evidence == pytest.approx({"(absent)": 2 * log(2), 0: log(2)})


def test_the_complement_model_has_no_prior():
    assert (
        ComplementNB().fit([[1, 0], [1, 0], [0, 1]], [0, 0, 1]).explain([1, 0]).prior_log_odds == 0
    )


def test_certain_and_impossible_rows():
    model = MultinomialNB(alpha=0).fit([[3, 0], [0, 3], [0, 3]], [0, 1, 1])
    assert model.explain([1, 0]).evidence == {0: np.inf}
    with pytest.warns(RuntimeWarning):
        assert model.explain([1, 1]).log_odds == pytest.approx(log(2))


def test_names_stay_text():
    rows = [{"<script>": "a", "x\ny": "a"}, {"<script>": "b", "x\ny": "b"}]
    why = MixedNB().fit(rows, ["<b>", "&"]).explain(rows[0])
    assert "&lt;b&gt; rather than &amp;" in why._repr_html_()
    assert "<script>" not in why._repr_html_()
    assert [line[:12] for line in str(why).splitlines()[3:5]] == ["<script> = a", r"'x\ny = a'  "]
