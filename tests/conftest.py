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


@pytest.fixture(
    params=[
        (level, fused)
        for level in cpu.supported_levels()
        for fused in {False, cpu.fuses_dots(level)}
    ],
    ids=lambda pair: pair[0] + "-fused" * pair[1],
)
def route(request):
    """The single-precision kernels, and whether to fuse: each route for 8-bit products."""
    return _module(request.param[0], 32), request.param[1]


@pytest.fixture
def calls(monkeypatch):
    """`calls(owner, name)` is a list that gains each call's arguments and result."""

    def watch(owner, name):
        function, seen = getattr(owner, name), []

        def watched(*arguments):
            result = function(*arguments)
            seen.append((*arguments, result))
            return result

        monkeypatch.setattr(owner, name, watched)
        return seen

    return watch
