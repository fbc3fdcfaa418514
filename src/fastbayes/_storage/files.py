import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._estimator import Estimator
from .._info import __version__
from ..exceptions import ModelFileError
from ..family import Family
from .archive import read_archive, refusal, write_archive
from .codec import Decoder, Encoder


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to exactly this path, with no pickle. If that fails, an old file stays whole.

    Parameters
    ----------
    model : any estimator of fastbayes
    path : str or Path
    """
    if not isinstance(model, Estimator):
        raise TypeError(f"save takes an estimator of fastbayes, not {type(model).__name__}.")
    encoder = Encoder()
    header = {"written_by": __version__, "model": encoder.encode(model)}
    target = Path(path).resolve()
    target.parent.resolve(strict=True)  # so that the error does not name the draft
    if target.exists() and not target.is_file():
        raise OSError(f"{path} exists, and is not a regular file.")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            write_archive(file, header, encoder.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], *, families: Iterable[type[Family] | Family] = ()) -> Any:
    """Read a model that `save` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or Path
    families : list of Family classes, default=()
        Those of your own that the model uses.

    Raises
    ------
    ValueError
        If the file is truncated, altered, oversized, foreign, or from a newer release.
    """
    with Path(path).open("rb") as file:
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
