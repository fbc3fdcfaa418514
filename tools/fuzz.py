"""Fuzz with atheris: `fuzz.py tokeniser|analyzers|sparse|load [libFuzzer's flags]`.

A ValueError is the right answer to bad input. A crash, a wrong answer or another error is a find.
"""

import pickle
import re
import runpy
import sys
import tempfile
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

import atheris
import numpy as np
from scipy.sparse import coo_array, csc_array, csr_array
from sklearn.feature_extraction.text import CountVectorizer

with atheris.instrument_imports(include=["fastbayes"]):
    import fastbayes
    from fastbayes._io.archive import read_archive, write_archive

TESTS = Path(__file__).parents[1] / "tests"
SAVED = sorted(TESTS.glob("saved/*/*.fastbayes"))
universal_terms = runpy.run_path(TESTS / "universal.py")["universal_terms"]
ODD_VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**70, 0.5, "", "full", "poisson", [], {"tuple": []}]


def tokeniser(data):
    """Against the definition of a word, as a regular expression."""
    pieces = [data.ConsumeUnicode(data.ConsumeIntInRange(0, 40)) for _ in range(4)]
    text = data.ConsumeBytes(200).decode(errors="ignore").join(pieces) + " ok"
    folded = unicodedata.normalize("NFC", text).lower()
    marks = "".join({letter for letter in folded if unicodedata.category(letter)[0] == "M"})
    expected = Counter(re.findall(rf"\w[\w{marks}]+", folded))
    model = fastbayes.TextNB().fit([text], [0])
    assert dict(zip(model.vocabulary_, model.feature_count_[0], strict=True)) == expected
    fastbayes.TextNB(ngram_range=(1, 3)).fit([text, "ok"], [0, 1]).predict([*pieces, text])


def analyzers(data):
    """Against scikit-learn's, and against the universal one in plain Python."""
    analyzer = data.PickValueInList(["universal", "char", "char_wb"])
    lengths = data.PickValueInList([(1, 1), (1, 3), (2, 2)])
    text = data.ConsumeUnicode(20) + data.ConsumeBytes(300).decode(errors="ignore") + " o k"
    settings = {"analyzer": analyzer, "ngram_range": lengths}
    if analyzer == "universal":
        expected = universal_terms(text, True, lengths)
    else:
        expected = Counter(CountVectorizer(**settings).build_analyzer()(text))
    model = fastbayes.TextNB(**settings).fit([text], [0])
    assert dict(zip(model.vocabulary_, model.feature_count_[0], strict=True)) == expected
    model.partial_fit([text[::-1]], [1]).unlearn([text], [0]).predict([text])


def sparse(data):
    X = data.PickValueInList([csr_array, csc_array, coo_array])(np.arange(24.0).reshape(6, 4) % 3)
    parts = ["row", "col", "data"] if X.format == "coo" else ["indices", "indptr", "data"]
    model = data.PickValueInList(
        [
            fastbayes.GaussianNB(),
            fastbayes.MultinomialNB(),
            fastbayes.BernoulliNB(),
            fastbayes.KMeans(2, refine=True, random_state=0),
            fastbayes.KMeans(2, metric="cosine", random_state=0),
            fastbayes.SoftKMeans(2, max_iter=3, random_state=0),
            fastbayes.MiniBatchKMeans(2, max_iter=3, random_state=0),
            fastbayes.AdaBoostClassifier(n_estimators=2),
        ]
    ).fit(X, [0, 1, 1, 0, 1, 1])
    for _ in range(data.ConsumeIntInRange(1, 4)):
        name = data.PickValueInList(parts)
        values = getattr(X, name).astype(data.PickValueInList([getattr(X, name).dtype, np.int64]))
        at = data.ConsumeIntInRange(0, max(len(values) - 1, 0))
        values[at : at + 1] = data.ConsumeInt(data.PickValueInList([1, 4])) // 8
        setattr(X, name, values[: len(values) - (data.ConsumeIntInRange(0, 9) == 9)])
    with suppress(ValueError):
        model.predict(X)
    with suppress(ValueError):
        model.fit(X, [0, 1, 1, 0, 1, 1])


def places_in(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places_in(item)


def forged(array, data):
    flat = np.array(array).ravel()
    if flat.size and flat.dtype.kind in "iuf":
        flat[data.ConsumeIntInRange(0, flat.size - 1)] = np.int64(data.ConsumeInt(4)).astype(
            flat.dtype
        )
    return data.PickValueInList(
        [flat.reshape(array.shape), flat, flat[:1], flat[:0], array.T, array[None]]
    )


@cache
def rows_for(path):
    return pickle.loads(path.with_suffix(".pickle").read_bytes())[1]


def load(data):
    """Changed bytes; or changed contents under a digest that matches."""
    path = data.PickValueInList(SAVED)
    with path.open("rb") as file:
        header, arrays = read_archive(file)
    for _ in range(data.ConsumeIntInRange(0, 2)):
        owner, key = data.PickValueInList(list(places_in(header["model"])))
        owner[key] = data.PickValueInList(ODD_VALUES)
    for _ in range(data.ConsumeIntInRange(0, 2)):
        at = data.ConsumeIntInRange(0, len(arrays) - 1)
        arrays[at] = forged(arrays[at], data)
    with tempfile.NamedTemporaryFile() as file:
        write_archive(file, header, arrays)
        file.seek(data.ConsumeIntInRange(0, file.tell()))
        file.write(data.ConsumeBytes(4 * (data.ConsumeIntInRange(0, 3) == 3)))
        file.flush()
        try:
            model = fastbayes.load(file.name)
        except ValueError:
            return
    with suppress(Exception):  # a forgery that is consistent may be nonsense, but may not crash
        model.predict(rows_for(path))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    target = {it.__name__: it for it in (tokeniser, analyzers, sparse, load)}[sys.argv.pop(1)]
    atheris.Setup(
        [*sys.argv, "-len_control=0", "-max_len=400"],
        lambda raw: target(atheris.FuzzedDataProvider(raw)),
    )
    atheris.Fuzz()
