"""What this installation runs on."""

from importlib.metadata import version

from ._kernels import FUSED_DOTS, LEVEL, float32
from ._parallel import thread_count

__version__ = version("fastbayes")


def build_info() -> dict[str, str | int]:
    """Describe what this installation runs on.

    Returns
    -------
    dict
        The `"version"`, the instruction set in use (`"simd"`), the instructions that k-means uses
        for 8-bit products (`"int8"`), and the default `"n_threads"`.

    Examples
    --------
    >>> from fastbayes import build_info
    >>> sorted(build_info())
    ['int8', 'n_threads', 'simd', 'version']
    """
    return {
        "version": __version__,
        "simd": LEVEL,
        "int8": float32.dot_routes[FUSED_DOTS],
        "n_threads": thread_count(None),
    }
