"""Compile the vector kernels once per instruction set and precision."""

import os
import platform
import re
import sysconfig
from multiprocessing import get_start_method
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/fastbayes/_kernels")
STUBS = Path("build/stubs")

# A Mac's Python may be universal, but an instruction set's flags suit only one architecture. So
# the build is for this machine's, unless ARCHFLAGS asks for others.
PLATFORM = sysconfig.get_platform()
if PLATFORM.startswith("macosx"):
    os.environ["ARCHFLAGS"] = os.environ.get("ARCHFLAGS") or f"-arch {platform.machine()}"
    targets = set(os.environ["ARCHFLAGS"].split()) - {"-arch"}
    if len(targets) == 1:
        PLATFORM = f"{PLATFORM.rpartition('-')[0]}-{targets.pop()}"
        os.environ["_PYTHON_HOST_PLATFORM"] = PLATFORM  # which names the wheel
    else:
        PLATFORM = "universal2"

if PLATFORM.startswith("win"):
    FLAGS = ["/std:c++17", "/O2"]
    LEVELS = {"baseline": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    # Fused multiply-adds are written out in the kernels, so that every path rounds alike.
    FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
    FLAGS += ["-fvisibility=hidden", "-Wno-psabi"]
    FLAGS += os.environ.get("FASTBAYES_FLAGS", "").split()  # last, so that they win
    AVX2 = ["-mavx2", "-mfma", "-mf16c"]
    AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
    LEVELS = {"baseline": [], "avx2": AVX2, "avx512": AVX512}
if not PLATFORM.endswith(("x86_64", "amd64")):
    LEVELS = {"baseline": []}

# These passes took a third of GCC's time, mostly on Cython's generated code, and made no kernel
# faster. The kernels ask for their own inlining, and x86 processors reorder instructions anyway.
SLOW_PASSES = ["inline-functions", "thread-jumps", "split-paths", "gcse", "schedule-insns2"]
COMPILER = os.environ.get("CXX") or os.environ.get("CC") or sysconfig.get_config_var("CC") or ""
if PLATFORM == "linux-x86_64" and re.search(r"\b(gcc|g\+\+)", COMPILER):
    FLAGS += [f"-fno-{name}" for name in SLOW_PASSES]

VECTOR_MODULES = {"float64": 64, "float32": 32}  # with their precisions, in bits
PLAIN_MODULES = ["text", "binning", "encoding", "breaks", "transport", "cpu"]

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
    # These two leave out generated code that only slows the build.
    "binding": False,
    "optimize.unpack_method_calls": False,
}


def extension(name: str, source: Path, flags: list[str], depends: list[str]) -> Extension:
    """Describe one compiled module of `fastbayes._kernels`."""
    return Extension(
        f"fastbayes._kernels.{name}",
        [source.as_posix()],
        language="c++",
        include_dirs=[KERNELS.as_posix(), numpy.get_include()],
        depends=[header.as_posix() for header in KERNELS.rglob("*.hpp")] + depends,
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags,
    )


def for_level(name: str, generated: str, level: str) -> Extension:
    """Describe the build of a vector module's generated C++ for one instruction set."""
    # setuptools cannot build one source twice, so each build gets a short source of its own. That
    # also renames the entry point, by which Python finds the module.
    stub = STUBS / f"{level}_{name}.cpp"
    if not stub.exists():
        STUBS.mkdir(parents=True, exist_ok=True)
        included = Path(os.path.relpath(generated, STUBS)).as_posix()
        stub.write_text(f'#define PyInit_{name} PyInit_{stub.stem}\n#include "{included}"\n')
    flags = [*LEVELS[level], f"-DFASTBAYES_BITS={VECTOR_MODULES[name]}"]
    return extension(stub.stem, stub, flags, [generated])


translated = cythonize(
    [
        extension(name, KERNELS / f"{name}.pyx", [], [])
        for name in [*VECTOR_MODULES, *PLAIN_MODULES]
    ],
    build_dir="build/cython",
    include_path=[KERNELS.as_posix()],
    compiler_directives=DIRECTIVES,
    # Processes that are spawned, and not forked, would run this file again.
    nthreads=os.cpu_count() if get_start_method() == "fork" else 0,
)
extensions = []
for module in translated:
    name = module.name.rpartition(".")[2]
    if name in VECTOR_MODULES:
        extensions += [for_level(name, module.sources[0], level) for level in LEVELS]
    else:
        extensions.append(module)

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
