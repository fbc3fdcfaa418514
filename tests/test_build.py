"""The choice of instruction set and of the number of threads."""

import os
import platform
import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import fastbayes
from fastbayes import _kernels
from fastbayes._kernels import cpu

SETUP = Path(__file__).parents[1] / "setup.py"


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


def test_only_levels_that_were_built_are_chosen(monkeypatch):
    monkeypatch.delenv("FASTBAYES_SIMD", raising=False)
    monkeypatch.setattr(_kernels, "find_spec", lambda name: None)
    assert _kernels._choose_level()[0] == "baseline"


@pytest.mark.skipif(not SETUP.exists(), reason="needs the source")
@pytest.mark.parametrize(
    ("machine", "flags", "n_levels"),
    [
        ("x86_64", "", 3),
        ("arm64", "", 1),
        ("arm64", "-arch x86_64", 3),
        ("x86_64", "-arch x86_64 -arch arm64", 1),
    ],
)
def test_a_universal_python_builds_for_the_real_target(machine, flags, n_levels, monkeypatch):
    for name in "Cython", "Cython.Build", "setuptools":
        monkeypatch.setitem(sys.modules, name, MagicMock())
    monkeypatch.setattr(os, "environ", {"ARCHFLAGS": flags})
    monkeypatch.setattr(sysconfig, "get_platform", lambda: "macosx-10.13-universal2")
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(Path, "exists", lambda path: True)  # so that no stub is written
    assert len(runpy.run_path(str(SETUP))["LEVELS"]) == n_levels
    assert os.environ["ARCHFLAGS"] == (flags or f"-arch {machine}")
