"""A file with a fresh digest is refused by `load`, or it gives a model that works."""

import io
import warnings

import numpy as np
from subjects import answers, each, fitted_attributes

import fastbayes
from fastbayes._io.archive import read_archive, write_archive


def other_values(value):
    if isinstance(value, np.ndarray) and value.dtype.kind in "fi":
        odd = [-1, 2**31 - 1] if value.dtype.kind == "i" else [-1, np.nan, np.inf]
        yield from (np.full_like(value, it) for it in odd)
    if isinstance(value, np.ndarray) and value.ndim:
        yield from (value[1:], value[:0], value[..., 1:], value[..., None])
    elif isinstance(value, list) and value:
        yield from (value[1:], [], value + value)
    elif isinstance(value, str):
        yield "other"
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield from (type(value)(it) for it in (-1, 0, value + 1.1, 2**31))
    if not isinstance(value, np.ndarray):
        yield None


def places(owner, path=()):
    """Every value in some JSON, and the names of the fields that it is in."""
    for key in owner if isinstance(owner, dict) else range(len(owner)):
        is_pair = isinstance(owner, list) and len(owner) == 2 and isinstance(owner[0], str)
        if not (is_pair and key == 0):
            own = (*path, owner[0]) if is_pair else path
            yield owner, key, own
            if isinstance(owner[key], dict | list):
                yield from places(owner[key], own)


def forgeries(model):
    file = io.BytesIO()
    fastbayes.save(model, file)
    header, arrays = read_archive(file)
    found = reversed(list(places(header["model"]["estimator"][2])))
    distinct = {(it[2], type(it[0][it[1]]), it[1] == "array"): it for it in found}
    for owner, key, path in distinct.values():
        owner, key = (arrays, owner[key]) if key == "array" else (owner, key)
        own = owner[key]
        for owner[key] in other_values(own):
            forged = io.BytesIO()
            write_archive(forged, header, arrays)
            yield f"{path}: {owner[key]!r:.60}", io.BytesIO(forged.getvalue())
        owner[key] = own


@each()
def test_a_file_that_loads_works(subject):
    model, X, _ = subject.fitted()
    failures, n_refused = [], 0
    for change, file in forgeries(model):
        try:
            loaded = fastbayes.load(file)
        except ValueError:
            n_refused += 1
            continue
        if change.startswith(("('columns',)", "('neighbours', 'columns')", "('beta',): None")):
            continue  # a table with other names, or centres that were assigned
        if not loaded.__sklearn_is_fitted__():
            continue  # a mixture that is partly assigned
        try:
            with warnings.catch_warnings(action="ignore"):
                fitted_attributes(loaded)
                for name, values in answers(loaded, X[:9]).items():
                    assert not (values != values).any(), f"{name} gives NaN"
        except Exception as error:
            failures.append(f"{change} {error!r:.100}")
    assert n_refused
    assert not failures, "\n".join(failures)
