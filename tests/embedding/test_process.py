"""The promises of docs/threads.md that concern the process."""

import os
import subprocess
import sys
import sysconfig
import threading

import joblib
import pytest
from subjects import blobs

import fastbayes
from fastbayes._parallel import for_each, threads

SET_UP = """
import os, threading, numpy as np, fastbayes
X = np.random.default_rng(0).normal(size=(100_000, 8))
def fit(max_iter):
    return fastbayes.GaussianMixture(8, max_iter=max_iter, tol=0, n_threads=2).fit(X)
"""


def output_of(code):
    command = [sys.executable, "-W", "ignore", "-c", SET_UP + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout


def test_a_thread_may_outlive_the_main_one():
    code = """
def late():
    threading.main_thread().join()
    print(fit(2).n_iter_)
threading.Thread(target=late).start()
"""
    assert output_of(code) == "2\n"


def test_an_endless_fit_in_a_daemon_thread_does_not_delay_exit():
    code = "threading.Thread(target=fit, args=[10**9], daemon=True).start(); print(fit(3).n_iter_)"
    assert output_of(code) == "3\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
def test_a_child_has_a_pool_of_its_own_and_ctrl_c_ends_an_endless_fit():
    code = """
fit(1)
if not os.fork():
    fit(1)
    print(threading.active_count(), flush=True)
    os._exit(0)
os.wait()
import signal; signal.signal(2, signal.default_int_handler)  # a shell's background job ignores it
threading.Timer(0.5, os.kill, [os.getpid(), 2]).start()
try:
    fit(10**9)
except KeyboardInterrupt:
    print(fit(2).n_iter_)
"""
    assert output_of(code) == "2\n2\n"


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("FASTBAYES_NUM_THREADS", raising=False)
    infos = joblib.Parallel(2)(joblib.delayed(fastbayes.build_info)() for _ in range(2))
    assert [info["n_threads"] for info in infos] == [max(joblib.cpu_count() // 2, 1)] * 2


def test_callers_that_fill_the_cores_get_no_help(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda: 2)
    monkeypatch.setattr(threads._pool(), "working", {0})
    X, _ = blobs(50_000)
    workers = for_each(lambda _: (X.std(), threading.get_ident())[1], range(50), 2)
    assert set(workers) == {threading.get_ident()}


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="has a GIL")
def test_importing_leaves_the_gil_off():
    assert output_of("import sys; print(sys._is_gil_enabled())") == "False\n"


def test_a_system_without_semaphores_keeps_its_cores(monkeypatch):
    """There joblib counts one core, as it cannot start processes."""
    code = "print(fastbayes.build_info()['n_threads'])"
    usual = output_of(code)
    monkeypatch.setenv("JOBLIB_MULTIPROCESSING", "0")
    assert output_of(code) == usual
