"""The tokeniser against a regular expression that says the same."""

import re
import sys
import unicodedata
from collections import Counter

import numpy as np
import pytest

from fastbayes._kernels.text import Tokeniser, Vocabulary, count_terms

CHARACTERS = [chr(point) for point in range(sys.maxunicode + 1)]
MARKS = "".join(c for c in CHARACTERS if unicodedata.category(c).startswith("M"))
WORD = re.compile(rf"\w[\w{MARKS}]+")


def twin(text, lowercase=True):
    text = unicodedata.normalize("NFC", text)
    return Counter(WORD.findall(text.lower() if lowercase else text))


def bags(texts, lowercase=True):
    vocabulary, numbers, counts, sizes = count_terms(
        Tokeniser(lowercase, 1, 1, Vocabulary()), texts
    )
    terms = np.array(vocabulary.spelling().decode().split("\n"), object)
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
