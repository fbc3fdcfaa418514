"""The choice of instruction set and of the number of threads."""

import os
import subprocess
import sys

import pytest

import fastbayes
from fastbayes._kernels import cpu


def reported_level(cap, key="simd"):
    return subprocess.run(
        [sys.executable, "-c", f"import fastbayes; print(fastbayes.build_info()[{key!r}])"],
        env=os.environ | {"FASTBAYES_SIMD": cap},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("level", cpu.supported_levels())
def test_the_instruction_set_can_be_capped(level):
    assert reported_level(level.upper()).stdout.strip() == level


@pytest.mark.parametrize("level", cpu.supported_levels()[1:])
def test_the_cap_holds_for_8_bit_products(level):
    assert reported_level(level, "int8").stdout.strip() == level
    best = level + "-vnni" * cpu.fuses_dots(level)
    assert reported_level(f"{level}-vnni", "int8").stdout.strip() == best


def test_an_unknown_instruction_set_is_refused():
    assert "FASTBAYES_SIMD must be one of" in reported_level("avx9").stderr


def test_the_thread_count_can_be_capped(monkeypatch):
    monkeypatch.setenv("FASTBAYES_NUM_THREADS", "1")
    assert fastbayes.build_info()["n_threads"] == 1
    monkeypatch.setenv("FASTBAYES_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="FASTBAYES_NUM_THREADS"):
        fastbayes.build_info()
