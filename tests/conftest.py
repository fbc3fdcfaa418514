from importlib import import_module

import pytest

from fastbayes._kernels import cpu


def _module(level, bits):
    return import_module(f"fastbayes._kernels.{level}_float{bits}")


@pytest.fixture(params=cpu.supported_levels())
def float64(request):
    """The double-precision kernels, at each instruction set that this machine runs."""
    return _module(request.param, 64)


@pytest.fixture(
    params=[(level, bits) for level in cpu.supported_levels() for bits in (32, 64)],
    ids=lambda pair: f"{pair[0]}-float{pair[1]}",
)
def kernels(request):
    """The same in both precisions."""
    return _module(*request.param)
