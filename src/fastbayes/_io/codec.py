"""Encode Python values as JSON and arrays. Anything but a plain value is {"tag": contents}."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from importlib import import_module
from math import isfinite
from typing import Any

import numpy as np

from .._estimator.base import ESTIMATOR_TYPES, Estimator, State
from .._format import fields_of, migrated, migrated_arguments, state_from
from .._types import Array
from ..exceptions import ModelFileError
from ..family import Family

_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, set, frozenset)}
_MOMENTS: dict[str, Any] = {kind.__name__: kind for kind in (datetime, date, time)}


class Encoder:
    """Turns a model into JSON, and collects the arrays to which that refers by number."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any) -> object:
        """Return a value as JSON, or raise `TypeError` if a file cannot hold it."""
        if isinstance(value, np.generic):
            return {"scalar": self.encode(np.asarray(value))}
        if value is None or isinstance(value, str | int):
            return value
        if isinstance(value, float):
            return value if isfinite(value) else {"float": repr(value)}
        if isinstance(value, list | range):
            return [self.encode(item) for item in value]
        if isinstance(value, Estimator) and type(value) in ESTIMATOR_TYPES.values():
            return {"estimator": self._estimator(value)}
        if isinstance(value, Family):
            return {"family": [type(value).__name__, self.encode(vars(value))]}
        if isinstance(value, type) and issubclass(value, Family):
            return {"family class": value.__name__}
        if isinstance(value, np.random.RandomState):
            return {"random": self.encode(value.get_state())}
        if isinstance(value, Mapping):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, Decimal):
            return {"decimal": str(value)}
        if type(value).__name__ == "Timestamp":
            return {"timestamp": value.isoformat()}
        if type(value).__name__ == "Interval":
            return {"interval": self.encode([value.left, value.right, value.closed])}
        if type(value).__name__ == "Period":
            return {"period": [value.ordinal, value.freqstr]}
        if type(value).__name__ == "Timedelta":
            return {"pandas timedelta": value.value}
        if isinstance(value, timedelta):
            return {"timedelta": [value.days, value.seconds, value.microseconds]}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        for tag, kind in (_COLLECTIONS | _MOMENTS).items():
            if isinstance(value, kind):
                return {tag: value.isoformat() if tag in _MOMENTS else self.encode(list(value))}
        if hasattr(value, "__array__") or hasattr(value, "toarray"):
            return self._array(value.toarray() if hasattr(value, "toarray") else np.asarray(value))
        raise TypeError(
            f"A model file holds no code, so it cannot hold {value!r:.100}. Use pickle; or if that "
            "is only an argument, replace it with set_params."
        )

    def _array(self, array: Array) -> object:
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist())]}
        self.arrays.append(array)
        return {"array": len(self.arrays) - 1}

    def _estimator(self, model: Estimator[State]) -> list[object]:
        """Encode an estimator's class name, arguments, state and output settings."""
        arguments = model.get_params(deep=False)
        if hasattr(model, "_classes_may_grow") and model._classes_may_grow:
            prior = arguments["class_prior"]  # a Series has its meaning in its labels
            arguments["class_prior"] = dict(prior.items()) if hasattr(prior, "items") else prior
        state, output = model._state, getattr(model, "_sklearn_output_config", None)
        parts = arguments, state and fields_of(state), output
        return [type(model).__name__, *map(self.encode, parts)]


class Decoder:
    """Turns JSON back into values. It builds only the types that it lists, and given families."""

    def __init__(
        self, arrays: list[Array], version: int, families: Iterable[type[Family] | Family]
    ) -> None:
        self.arrays, self.version = dict(enumerate(arrays)), version
        kinds = [kind if isinstance(kind, type) else type(kind) for kind in families]
        if not all(issubclass(kind, Family) for kind in kinds):
            raise TypeError("families must hold subclasses or instances of Family.")
        self.families: dict[str, type[Family]] = {kind.__name__: kind for kind in kinds}

    def decode(self, value: object) -> Any:
        """Return the value that some JSON stands for, or raise `ValueError`."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, contents),) = value.items()
        match tag, self.decode(contents):
            case "array", int(number):
                return self.arrays.pop(number)  # once only, or a small file could fill memory
            case "objects", [list(shape), list(items)]:
                return np.fromiter(items, object, len(items)).reshape(shape)
            case "scalar", np.ndarray() as array:
                return array[()]
            case "float", str(text):
                return float(text)
            case "decimal", str(text):
                return Decimal(text)
            case "timestamp", str(text):
                return import_module("pandas").Timestamp(text)
            case "interval", [left, right, str(closed)]:
                return import_module("pandas").Interval(left, right, closed)
            case "period", [int(ordinal), str(frequency)]:
                return import_module("pandas").Period(ordinal=ordinal, freq=frequency)
            case "pandas timedelta", int(nanoseconds):
                return import_module("pandas").Timedelta(nanoseconds)
            case "timedelta", [int(days), int(seconds), int(microseconds)]:
                return timedelta(days, seconds, microseconds)
            case "bytes", str(text):
                return bytes.fromhex(text)
            case "dict", list(pairs):
                return dict(pairs)
            case "random", ("MT19937", _, int(position), _, _) as state if 0 <= position <= 624:
                random = np.random.RandomState(0)
                random.set_state(state)
                return random
            case "family class", str(name):
                return self._family(name)
            case "family", [str(name), dict(settings)]:
                family = object.__new__(self._family(name))
                vars(family).update(settings)
                return family
            case "estimator", [str(name), dict(arguments), state, output]:
                return self._estimator(name, arguments, state, output)
            case _, list(items) if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](items)
            case _, str(text) if tag in _MOMENTS:
                return _MOMENTS[tag].fromisoformat(text)
        raise ValueError(f"it has a malformed {tag!r:.50}.")

    def _family(self, name: str) -> type[Family]:
        if name not in self.families:
            raise ModelFileError(
                f"The model uses the Family {name!r:.100}. Pass that class to load, in families."
            )
        return self.families[name]

    @np.errstate(all="ignore")
    def _estimator(
        self, name: str, arguments: dict[str, object], state: Any, output: Any
    ) -> object:
        """Build an estimator, with a state that has been migrated and checked."""
        model = ESTIMATOR_TYPES[name](**migrated_arguments(name, arguments, self.version))
        if state is not None:
            model._state = state_from(model._state_type, migrated(state, self.version), {})
        if output is not None:
            model.set_output(transform=output["transform"])
        return model
