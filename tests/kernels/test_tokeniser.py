"""The tokeniser against plain Python that says the same."""

import re
import sys
import unicodedata
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from universal import universal_terms

from fastbayes._kernels.text import Tokeniser, Vocabulary, count_terms

CHARACTERS = [chr(point) for point in range(sys.maxunicode + 1)]
MARKS = "".join(c for c in CHARACTERS if unicodedata.category(c).startswith("M"))
WORD = re.compile(rf"\w[\w{MARKS}]+")


def twin(text, lowercase=True):
    text = unicodedata.normalize("NFC", text)
    return Counter(WORD.findall(text.lower() if lowercase else text))


def bags(texts, lowercase=True, analyzer="word", lengths=(1, 1)):
    vocabulary, numbers, counts, sizes = count_terms(
        Tokeniser(lowercase, *lengths, Vocabulary(), analyzer), texts
    )
    terms = np.array(vocabulary.terms(), object)
    parts = (np.split(values, np.cumsum(sizes)[:-1]) for values in (terms[numbers], counts))
    return [dict(zip(*bag, strict=True)) for bag in zip(*parts, strict=True)]


@pytest.mark.parametrize("lowercase", [True, False])
def test_every_character(lowercase):
    assigned = [c for c in CHARACTERS if unicodedata.category(c) not in ("Cn", "Co")]
    texts = [
        " ".join(f"{c} {c}x 1{c}" for c in assigned[start : start + 64])
        for start in range(0, len(assigned), 64)
    ]
    assert bags(texts, lowercase) == [twin(text, lowercase) for text in texts]


@pytest.mark.parametrize(
    "alphabet", ["aB_9 .\0", "abcdefghijklmnopqrs ", "aÉß ÿ", "aΣσİ\u0301 \ud800𝒜कि"]
)
def test_random_texts(alphabet):
    random = np.random.default_rng(0)
    texts = [
        "".join(alphabet[i] for i in random.integers(len(alphabet), size=n)) for n in range(300)
    ]
    assert bags(texts) == list(map(twin, texts))


def test_combining_marks():
    hindi, accents = bags(["किताब पानी दुनिया", "r\u00e9sum\u00e9 re\u0301sume\u0301"])
    assert list(hindi) == ["किताब", "पानी", "दुनिया"]
    assert accents == {"résumé": 2}


def test_long_words_that_differ_in_one_place():
    words = ["a" * at + "b" + "a" * (n - at) for n in range(1, 40) for at in range(n)]
    assert bags([" ".join(words * 2)]) == [dict.fromkeys(words, 2)]


@pytest.mark.parametrize("spelling", [b"aa", b"aa\n\n", b"aa\naa\n", b"a\0\n"])
def test_a_malformed_vocabulary_is_refused(spelling):
    with pytest.raises(ValueError, match="vocabulary"):
        Vocabulary(spelling)


def random_texts(alphabet, n=400):
    random = np.random.default_rng(0)
    return [
        "".join(alphabet[i] for i in random.integers(len(alphabet), size=at % 50))
        for at in range(n)
    ]


def all_characters(pattern):
    assigned = [c for c in CHARACTERS if unicodedata.category(c) not in ("Cn", "Co")]
    return [pattern.replace("#", c) for c in assigned if not "\u4e10" < c < "\u9f00"]


@pytest.mark.parametrize("analyzer", ["char", "char_wb"])
@pytest.mark.parametrize("lengths", [(1, 1), (1, 3), (2, 5), (4, 4)])
@pytest.mark.parametrize("lowercase", [True, False])
def test_character_ngrams_are_scikit_learns(analyzer, lengths, lowercase):
    texts = random_texts("aB \n\t\0\x1c") + random_texts("aΣİẞ\u0301 \xa0\u2003\ud800𐐀免")
    if lengths == (1, 1):
        characters = "".join(all_characters("#"))
        texts += [characters[at::500] for at in range(500)]
    peer = CountVectorizer(analyzer=analyzer, ngram_range=lengths, lowercase=lowercase)
    expected = map(Counter, map(peer.build_analyzer(), texts))
    assert bags(texts, lowercase, analyzer, lengths) == list(expected)


@pytest.mark.parametrize("lowercase", [True, False])
def test_every_character_in_the_universal_analyzer(lowercase):
    texts = all_characters("a# 免#")
    assert bags(texts, lowercase, "universal") == [universal_terms(it, lowercase) for it in texts]


@pytest.mark.parametrize("lengths", [(1, 1), (1, 2), (2, 3)])
@pytest.mark.parametrize(
    "alphabet",
    [
        "aB_9 .$",
        "免费カｶﾞ\u3099ー，a１ 😍",
        "ผู้ที่ำา๑ a",
        "eÉ\u0301\u0316\u0345\u00ad\u200d ẞΣİﬁᾼ",
        "🇫🇷👍🏽❤\ufe0f€ﷺ™1\u20e3 ",
        "가\u1100\u1161\u11a8ㄱㅏ\u0bc6\u0bbe\u0f73\u0f71 ",
    ],
)
def test_random_texts_in_the_universal_analyzer(alphabet, lengths):
    texts = [*random_texts(alphabet), alphabet * 200]
    assert bags(texts, True, "universal", lengths) == [
        universal_terms(it, True, lengths) for it in texts
    ]
