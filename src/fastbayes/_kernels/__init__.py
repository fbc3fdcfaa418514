"""The compiled kernels, at the widest instruction set that was built and that this machine runs."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from . import cpu


def _choose_level() -> tuple[str, bool]:
    """The instruction set, and whether its dot-product instruction is used too."""
    caps = [*cpu.LEVELS, *(f"{level}-vnni" for level in cpu.LEVELS[1:])]
    cap = os.environ.get("FASTBAYES_SIMD", "").strip().lower() or caps[-1]
    if cap not in caps:
        raise ValueError(f"FASTBAYES_SIMD must be one of {', '.join(caps)}; got {cap!r}.")
    widest, _, vnni = cap.partition("-")
    allowed = cpu.supported_levels()[: cpu.LEVELS.index(widest) + 1]
    level = [it for it in allowed if it == allowed[0] or find_spec(f"{__name__}.{it}_float64")][-1]
    return level, bool(vnni) and cpu.fuses_dots(level)


LEVEL, FUSED_DOTS = _choose_level()

if TYPE_CHECKING:
    from . import vector as float32
    from . import vector as float64
    from .vector import Accumulator, Density, Scorer
else:
    float32 = import_module(f"{__name__}.{LEVEL}_float32")
    float64 = import_module(f"{__name__}.{LEVEL}_float64")
    Accumulator = Density = Scorer = Any  # each precision has its own

Kernels = Any  # float32 or float64; a module cannot be named as a type
