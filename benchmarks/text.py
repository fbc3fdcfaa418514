"""The textbook `TextNB`, against the pipeline that does its job in scikit-learn."""

from functools import partial
from itertools import cycle

import numpy as np
from datasets import labelled_texts, newsgroups
from harness import TEXTBOOK, Problem
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from fastbayes import TextNB

MESSAGE = "Are you coming to the game tonight? Call me when you get there"


def mostly_equal(ours, theirs):
    """A few texts have combining marks, which the two tokenise differently."""
    return np.isclose(ours, theirs, atol=1e-6).all(axis=1).mean() > 0.995


def text_problems(name, train, y, test, floors):
    def pipeline():
        return make_pipeline(CountVectorizer(), MultinomialNB())

    yield Problem(
        f"textbook `TextNB.fit`, {name}",
        lambda: TextNB(**TEXTBOOK).fit(train, y),
        {"scikit-learn": lambda: pipeline().fit(train, y)},
        floors[0],
        lambda a, b: mostly_equal(a.predict_proba(test), b.predict_proba(test)),
    )
    ours, theirs = TextNB(**TEXTBOOK).fit(train, y), pipeline().fit(train, y)
    yield Problem(
        "`TextNB.predict_proba`, the same",
        partial(ours.predict_proba, test),
        {"scikit-learn": partial(theirs.predict_proba, test)},
        floors[0],
        mostly_equal,
    )
    words, counter = theirs[0], theirs[1]
    yield Problem(
        "`TextNB.predict`, one short message, the same model",
        partial(ours.predict, [MESSAGE]),
        {"scikit-learn": lambda: counter.predict(words.transform([MESSAGE]))},
        floors[1],
        np.array_equal,
    )

    def learner(model, stream, probe):
        def step():
            # Enough messages to include the occasional merge of our layers.
            for _ in range(100):
                message, label = next(stream)
                model.partial_fit(message, label).predict(message)
            return model.predict(probe)

        return step

    messages = [([text], [label]) for text, label in zip(train, y, strict=True)]
    rows = words.transform(train)
    counted = [(rows[at : at + 1], label) for at, (_, label) in enumerate(messages)]
    yield Problem(
        "`TextNB.partial_fit` then `predict`, 100 messages in turn, the same model",
        learner(ours, cycle(messages), train[:1]),
        {"scikit-learn": learner(counter, cycle(counted), rows[:1])},
        floors[2],
        np.array_equal,
    )


def text():
    yield from text_problems(
        "20 Newsgroups", *newsgroups("train"), newsgroups("test")[0], (15, 100, 20)
    )


def short_text():
    messages, labels = labelled_texts("sms_spam.csv")
    yield from text_problems("SMS spam", messages, labels, messages, (None, None, 10))


def character_ngrams():
    (train, y), test = newsgroups("train"), newsgroups("test")[0]
    for settings in (
        {"analyzer": "char", "ngram_range": (1, 3)},
        {"analyzer": "char_wb", "ngram_range": (2, 5)},
    ):
        ours, theirs = (
            TextNB(**TEXTBOOK | settings),
            make_pipeline(CountVectorizer(**settings), MultinomialNB()),
        )
        yield Problem(
            "textbook `TextNB.fit`, 20 Newsgroups, {analyzer} {ngram_range}".format(**settings),
            partial(ours.fit, train, y),
            {"scikit-learn": partial(theirs.fit, train, y)},
            20,
            lambda a, b: np.array_equal(a.feature_count_, b[1].feature_count_),
        )
        yield Problem(
            "`TextNB.predict_proba`, the same",
            partial(ours.predict_proba, test),
            {"scikit-learn": partial(theirs.predict_proba, test)},
            20,
        )


SUITES = [text, short_text, character_ngrams]
