import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from subjects import textbook, typed

from fastbayes import SemiSupervisedNB, TextNB, save

CHINESE = [
    "今天免费领取大奖",
    "点击链接免费抽奖",
    "我们明天一起吃饭",
    "会议改到下午三点",
    "请把报告发给我",
]
LABELS = ["spam"] * 2 + ["ham"] * 3


def universal(**settings):
    return textbook(analyzer="universal", **settings)


def test_chinese():
    model = TextNB().fit(CHINESE, LABELS)
    assert model.predict(["免费领取奖品"]) == ["spam"]
    assert "免费" in model.explain("免费领取奖品").evidence
    semi = SemiSupervisedNB(TextNB()).fit([*CHINESE, "免费奖品"], [*LABELS, None])
    assert semi.predict(["品"]) == ["spam"]


@pytest.mark.parametrize(
    ("texts", "new"),
    [(["今日は晴れ", "雨です"], "明日も晴れ"), (["วันนี้อากาศดี", "ไปไหน"], "อากาศดีมาก")],
)
def test_the_default_reads_scripts_without_spaces(texts, new):
    assert TextNB().fit(texts, [1, 0]).predict([new]) == [1]


def test_emoji():
    model = universal().fit(
        ["the film 😍", "the food 😍", "the film 😡", "the food 😡"], [0, 0, 1, 1]
    )
    assert_allclose(model.predict_proba(["the film 😍"]), [[0.75, 0.25]])


@pytest.mark.parametrize(
    "disguise", ["fr\u00adee pri\u00adze", "ＦＲＥＥ 𝐩𝐫𝐢𝐳𝐞", "f\u200bree\u00a0prize"]
)
def test_disguises(disguise):
    model = universal().fit(["a free prize", "lunch"], [0, 1])
    assert_allclose(model.predict_proba([disguise]), model.predict_proba(["free prize"]))


def test_stop_words_are_folded_too():
    model = universal(stop_words=["ＴＨＥ", "的"], ngram_range=(1, 2)).fit(["The $5 我的书包"], [0])
    assert set(model.vocabulary_) == {"$", "5", "我", "书", "包", "$ 5", "5 我", "我 书", "书包"}
    with pytest.raises(ValueError, match="no stop_words"):
        TextNB(analyzer="char", stop_words="english").fit(["ab"], [0])


def pieces(text):
    return iter(text.split("d"))


@pytest.mark.parametrize("analyzer", ["char", "char_wb", pieces])
def test_the_model_is_scikit_learns(analyzer):
    X, y = typed()
    X[0] = "dd\ud800"
    settings = {"analyzer": analyzer} | ({} if callable(analyzer) else {"ngram_range": (1, 4)})
    theirs = make_pipeline(CountVectorizer(**settings), MultinomialNB()).fit(X[:150], y[:150])
    ours = textbook(**settings).fit(X[:99], y[:99])
    ours = pickle.loads(pickle.dumps(ours)).partial_fit(X[99:150], y[99:150])
    assert ours.vocabulary_ == theirs[0].vocabulary_
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_a_callable_must_give_strings_and_is_not_saved(tmp_path):
    for wrong in str.lower, len, lambda text: [1]:
        with pytest.raises(ValueError, match="list of strings"):
            TextNB(analyzer=wrong).fit(["ab"], [0])
    with pytest.raises(TypeError):
        save(TextNB(analyzer=pieces).fit(["ab", None], [0, 1]), tmp_path / "model")


def test_the_first_batch_fixes_the_analyzer():
    with pytest.raises(ValueError, match="analyzer.* changed"):
        TextNB().fit(["ab"], [0]).set_params(analyzer="char").partial_fit(["ab"], [0])


@pytest.mark.parametrize(
    "tags",
    [[["a", "b"], ["a"]], [{"a"}, {"b"}], ["a", ["b"]], np.eye(2), np.array([["a"], []], object)],
)
def test_lists_of_labels_point_to_one_versus_rest(tags):
    with pytest.raises(ValueError, match="OneVsRestClassifier"):
        TextNB().fit(["aa", "bb"], tags)
    assert_allclose(
        OneVsRestClassifier(TextNB()).fit(["aa", "bb"], np.eye(2)).predict(["bb"]), [[0, 1]]
    )
