"""The compiled kernels, at the widest instruction set that this machine runs."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import cpu


def _choose_level() -> str:
    cap = os.environ.get("FASTBAYES_SIMD", "").strip().lower() or cpu.LEVELS[-1]
    if cap not in cpu.LEVELS:
        raise ValueError(f"FASTBAYES_SIMD must be one of {', '.join(cpu.LEVELS)}; got {cap!r}.")
    return cpu.supported_levels()[: cpu.LEVELS.index(cap) + 1][-1]


LEVEL = _choose_level()

if TYPE_CHECKING:
    from . import vector as float32
    from . import vector as float64
else:
    float32 = import_module(f"{__name__}.{LEVEL}_float32")
    float64 = import_module(f"{__name__}.{LEVEL}_float64")

Kernels = Any  # float32 or float64; a module cannot be named as a type

__all__ = ["LEVEL", "Kernels", "float32", "float64"]
