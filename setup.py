"""Compile the vector kernels once per instruction set and precision."""

import os
import platform
import sysconfig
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


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    return Extension(
        f"fastbayes._kernels.{name}",
        [source.as_posix()],
        language="c++",
        include_dirs=[KERNELS.as_posix(), numpy.get_include()],
        depends=[header.as_posix() for header in KERNELS.rglob("*.hpp")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=FLAGS + flags,
    )


def vector_extension(level: str, bits: int) -> Extension:
    # setuptools cannot build one source twice, so each build gets a one-line source of its own.
    stub = STUBS / f"{level}_float{bits}.pyx"
    if not stub.exists():
        STUBS.mkdir(parents=True, exist_ok=True)
        stub.write_text(f'include "float{bits}.pyx"\n')
    return extension(stub.stem, stub, [*LEVELS[level], f"-DFASTBAYES_BITS={bits}"])


extensions = [vector_extension(level, bits) for bits in (64, 32) for level in LEVELS]
for name in "binning", "cpu", "encoding", "text":
    extensions.append(extension(name, KERNELS / f"{name}.pyx", []))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[KERNELS.as_posix()],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
