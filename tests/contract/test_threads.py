"""The promises of docs/threads.md that concern one model."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from inspect import CO_GENERATOR
from itertools import count

import numpy as np
import pytest
from subjects import answers, assert_same, each, main_method


@pytest.fixture(autouse=True)
def _switch_threads_often():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@each()
def test_a_call_sees_the_old_model_or_the_new_one(subject):
    (X, y), other = subject.data(), subject.data(n=150, k=2, seed=1)
    wholes = [answers(subject.new().fit(*data), X) for data in ((X, y), other)]
    model, done = subject.new().fit(X, y), threading.Event()

    def read():
        for calls in count():
            for name, out in answers(model, X).items():
                assert any(
                    np.array_equal(out, whole[name], out.dtype.kind == "f") for whole in wholes
                )
            if done.wait(1e-3):
                return calls + 1

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        try:
            for data in [other, (X, y)] * 2:
                model.fit(*data)
        finally:
            done.set()
        assert all(reader.result() for reader in readers)


@each("streams")
def test_concurrent_batches_lose_no_row(subject):
    """The batches are all alike, so their order cannot matter."""
    (model, X, y), (in_turn, _, _) = subject.fitted(), subject.fitted()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(X[:60], y[:60]).predict(X), range(16)))
    for _ in range(16):
        in_turn.partial_fit(X[:60], y[:60])
    assert_same(answers(model, X), answers(in_turn, X))


@each()
def test_an_interrupted_fit_changes_nothing(subject, monkeypatch):
    # Only this thread is traced, and with helpers its number of calls would vary from fit to fit.
    monkeypatch.setenv("FASTBAYES_NUM_THREADS", "1")
    model, X, _ = subject.fitted()
    before, other, calls = answers(model, X), subject.data(seed=1), count()

    def fit(model, interrupt_at):
        seen = count()

        def trace(frame, event, argument):
            if (
                "fastbayes" in frame.f_globals.get("__name__", "")
                and not frame.f_code.co_flags & CO_GENERATOR
            ):
                next(calls)
                if next(seen) == interrupt_at:
                    raise KeyboardInterrupt

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            model.fit(*other)
        finally:
            sys.settrace(previous)

    fit(subject.new(), None)
    for share in np.linspace(0, 0.9, 5) * next(calls):
        with pytest.raises(KeyboardInterrupt):
            fit(model, int(share))
        assert_same(answers(model, X), before)


def refit(model, X, y):
    return answers(model.fit(X, y), X[:50])


@each()
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit_while_the_parent_holds_the_lock(subject):
    X, y = subject.data(n=3000, d=10)
    model = subject.new(n_threads=2)
    expected, held, done = refit(model, X, y), threading.Event(), threading.Event()

    def hold():
        with model._write_lock():
            held.set()
            done.wait()

    threading.Thread(target=hold).start()
    held.wait()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(refit(model, X, y), expected), daemon=True
    )
    child.start()
    done.set()
    child.join(120)
    assert child.exitcode == 0


@pytest.fixture(scope="module")
def spawned():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield pool


@each()
@pytest.mark.unpatched
def test_a_spawned_child_gives_the_same_bits(subject, spawned):
    model, X, y = subject.fitted()
    theirs = spawned.submit(subject.new().fit, X, y).result()
    assert_same(answers(theirs, X), answers(model, X))
    method = main_method(model)
    np.testing.assert_array_equal(spawned.submit(method, X).result(), method(X))
