"""The choice of instruction set and of the number of threads."""

import os
import subprocess
import sys

import pytest

import fastbayes
from fastbayes._kernels import cpu


def reported_level(cap):
    return subprocess.run(
        [sys.executable, "-c", "import fastbayes; print(fastbayes.build_info()['simd'])"],
        env=os.environ | {"FASTBAYES_SIMD": cap},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("level", cpu.supported_levels())
def test_the_instruction_set_can_be_capped(level):
    assert reported_level(level.upper()).stdout.strip() == level


def test_an_unknown_instruction_set_is_refused():
    assert "FASTBAYES_SIMD must be one of" in reported_level("avx9").stderr


def test_the_thread_count_can_be_capped(monkeypatch):
    monkeypatch.setenv("FASTBAYES_NUM_THREADS", "1")
    assert fastbayes.build_info()["n_threads"] == 1
    monkeypatch.setenv("FASTBAYES_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="FASTBAYES_NUM_THREADS"):
        fastbayes.build_info()
