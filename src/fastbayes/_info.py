"""What this installation runs on."""

from importlib.metadata import version

from ._kernels import LEVEL
from ._parallel import thread_count

__version__ = version("fastbayes")


def build_info() -> dict[str, str | int]:
    """The `"version"`, the instruction set in use (`"simd"`) and the default `"n_threads"`."""
    return {"version": __version__, "simd": LEVEL, "n_threads": thread_count(None)}
