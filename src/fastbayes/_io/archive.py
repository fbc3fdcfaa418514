"""Write and read the container: an uncompressed .npz with a JSON header, arrays and a digest."""

import hashlib
import io
import json
import zipfile
import zlib
from math import prod
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from .._format import FORMAT_VERSION
from .._types import Array
from ..exceptions import ModelFileError

FORMAT = "fastbayes"
_ZIP_START = b"PK\x03\x04"
_HEADER = "header.npy"
_DIGEST = "digest.npy"
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError


def refusal(fault: str, cause: object) -> ModelFileError:
    """Return the error for a file that cannot be opened. `docs/saving.md` lists the faults."""
    return ModelFileError(f"The model file is {fault}: {cause}")


def write_archive(file: BinaryIO, header: dict[str, object], arrays: list[Array]) -> None:
    """Write a header and the arrays that it refers to by number."""
    text = json.dumps({"format": FORMAT, "version": FORMAT_VERSION} | header, allow_nan=False)
    members = {"header": np.frombuffer(text.encode(), np.uint8)}
    members |= {str(number): array for number, array in enumerate(arrays)}
    named: dict[str, Any] = members | {"digest": _digest(list(members.values()))}
    np.savez(file, **named)


def read_archive(file: BinaryIO) -> tuple[dict[str, Any], list[Array]]:
    """Return a file's header and arrays, allocating no more than a few times its size."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if not _ZIP_START.startswith(file.read(len(_ZIP_START))):
        raise refusal("foreign", "it is not an .npz file. A pickle needs pickle.load.")
    try:
        archive = zipfile.ZipFile(file)
    except (*_ZIP_ERRORS, ValueError) as error:
        raise refusal("truncated or altered", "its table of contents is lost.") from error
    with archive:
        names = archive.namelist()
        if _HEADER not in names and _DIGEST not in names:
            raise refusal("foreign", "fastbayes.save did not write it.")
        if sum(max(member.file_size, member.compress_size) for member in archive.infolist()) > size:
            raise refusal("oversized", f"it declares more than the {size} bytes that it has.")
        try:
            text = _read_array(archive, _HEADER, size)
            header = _parsed(text)
            arrays = [_read_array(archive, f"{at}.npy", size) for at in range(len(names) - 2)]
            digest = _read_array(archive, _DIGEST, size)
        except ModelFileError:
            raise
        except Exception as error:  # zipfile, NumPy and json each fail in ways of their own
            raise refusal("altered", error) from error
    if digest.tobytes() != _digest([text, *arrays]).tobytes():
        raise refusal("altered", "its contents do not match its digest.")
    return header, arrays


def _parsed(text: Array) -> dict[str, Any]:
    """Return the header, if it is ours and of a format that this release reads."""
    header = json.loads(text.tobytes())
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise refusal("foreign", "fastbayes.save did not write it.")
    if header["version"] > FORMAT_VERSION:
        cause = f"it has format {header['version']}, and this reads {FORMAT_VERSION}. Upgrade."
        raise refusal("from a newer fastbayes", cause)
    return header


def _read_array(archive: zipfile.ZipFile, name: str, file_size: int) -> Array:
    """Read one member, after checking that it has the bytes that its shape declares."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed.")
    with archive.open(member) as stream:
        data = io.BytesIO(stream.read(member.file_size))
    is_first_version = npy.read_magic(data) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(data)
    # An axis of length 0 makes an array empty, but code may still loop over its other axes.
    n_cells = prod(abs(size) or 1 for size in shape)
    n_bytes = prod(shape) * dtype.itemsize
    if n_cells > file_size or n_bytes > member.file_size:
        raise refusal("oversized", f"{name} declares the shape {shape}, but is small.")
    data.seek(0)
    return npy.read_array(data, allow_pickle=False)


def _digest(arrays: list[Array]) -> Array:
    """Return the SHA-256 digest of some arrays' dtypes, shapes and bytes."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(json.dumps([array.dtype.descr, array.shape]).encode())
        digest.update(np.ravel(array).view(np.uint8).data)
    return np.frombuffer(digest.digest(), np.uint8)
