"""Save a model to a file atomically, and load it."""

import io
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from .._estimator.base import Estimator
from .._info import __version__
from ..exceptions import ModelFileError
from ..family import Family
from .archive import read_archive, refusal, write_archive
from .codec import Decoder, Encoder

_LARGEST_WRITE = 2**20  # bytes, so that a short write does not make us copy all the rest again


def save(model: object, path: str | os.PathLike[str] | BinaryIO) -> None:
    """Write a model to exactly this path, with no pickle. If that fails, an old file stays whole.

    Parameters
    ----------
    model : estimator
        Any estimator of fastbayes, fitted or not.
    path : str, Path, or a binary file object
        A file object is written from where it stands, and stays open.

    Examples
    --------
    >>> from fastbayes import GaussianNB, load, save
    >>> model = GaussianNB().fit([[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"])
    >>> save(model, "model.fastbayes")
    >>> load("model.fastbayes").predict([[7.0]]).tolist()
    ['high']
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"save takes an estimator of fastbayes, not {type(model).__name__}.")
    encoder = Encoder()
    header = {"written_by": __version__, "model": encoder.encode(model)}
    if isinstance(path, str | os.PathLike):
        with _replacing(path) as file:
            write_archive(file, header, encoder.arrays)
    else:
        buffer = io.BytesIO()  # not every file object can seek
        write_archive(buffer, header, encoder.arrays)
        _write_all(path, buffer.getvalue())


def _write_all(file: BinaryIO, data: bytes) -> None:
    """Write all the bytes, although a raw file or a socket may take only a part at each call."""
    n_written = 0
    while n_written < len(data):
        part = data[n_written : n_written + _LARGEST_WRITE]
        n_taken: int | None = file.write(part)
        if n_taken is None and not isinstance(file, io.RawIOBase):
            n_taken = len(part)  # many file-like objects take all, and return nothing
        if not n_taken:
            raise OSError(f"The file took only {n_written} of the model's {len(data)} bytes.")
        n_written += n_taken


@contextmanager
def _replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a draft file, which takes the target's place once it is wholly on disk."""
    target = Path(path).resolve()
    target.parent.resolve(strict=True)  # so that the error does not name the draft
    if target.exists() and not target.is_file():
        raise OSError(f"{path} exists, and is not a regular file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                _copy_access(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # not every system can open a folder, or sync one
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _copy_access(old: Path, new: Path) -> None:
    """Give a new file an old one's group, owner and permissions, as far as the system allows."""
    status = old.stat()
    for owners in [(-1, status.st_gid), (status.st_uid, -1)] if hasattr(os, "chown") else []:
        with suppress(OSError):  # only a member may keep the group, and only root the owner
            os.chown(new, *owners)
    # Mounts such as CIFS and gcsfuse refuse these calls, and give all their files the same mode.
    with suppress(OSError):
        shutil.copymode(old, new)
    with suppress(OSError):
        shutil.copystat(old, new)  # for any access control list. Writing renews the time.


def load(
    path: str | os.PathLike[str] | BinaryIO, *, families: Iterable[type[Family] | Family] = ()
) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, Path, or a binary file object
        A file object is read from where it stands to its end.
    families : list of Family classes, default=()
        Those of your own that the model uses.

    Returns
    -------
    estimator
        The model, with the arguments and the state that it was saved with.

    Raises
    ------
    ValueError
        If the file is truncated, altered, oversized, foreign, or from a newer release.

    Examples
    --------
    >>> from fastbayes import GaussianNB, load, save
    >>> model = GaussianNB().fit([[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"])
    >>> save(model, "model.fastbayes")
    >>> load("model.fastbayes").predict([[7.0]]).tolist()
    ['high']
    """
    with (
        open(path, "rb") if isinstance(path, str | os.PathLike) else io.BytesIO(path.read()) as file
    ):
        header, arrays = read_archive(file)
    decoder = Decoder(arrays, header["version"], families)
    try:
        model = decoder.decode(header["model"])
    except (ModelFileError, MemoryError):
        raise
    except Exception as error:  # a forged file can fail in any way
        raise refusal("altered", error) from error
    if not isinstance(model, Estimator):
        raise refusal("altered", "it holds no estimator.")
    return model
