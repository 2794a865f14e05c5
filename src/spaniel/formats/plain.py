"""Records as plain data: numbers, text, bytes, lists and maps that any MessagePack reader opens.

Unlike a pickle, the data names no module and no function. It can only fill in the attributes of the kinds of
record that its reader offers, and no constructor or other code of theirs is run.
"""

import dataclasses
import math
import sys
from abc import ABCMeta
from collections import Counter, deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import lz4.block
import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

_SCALARS = frozenset({type(None), bool, int, float, str})
_SEQUENCES: dict[str, Callable[[Iterable[Any]], Any]] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Callable[[dict[Any, Any]], Any]] = {"dict": dict, "Counter": Counter}
_LONG = 16
"""A longer list that starts and ends with floats, or with tuples of them, is taken to hold nothing else."""
_PACKED_FROM = 256
_LZ4_MOST_GAIN = 256


class MisfitError(Exception):
    """A value is not plain data, or stored data does not fit today's records."""


def attributes(record: object) -> dict[str, Any]:
    if hasattr(record, "__dict__"):
        return vars(record)
    return {name: getattr(record, name) for name in getattr(record, "__slots__", ())}


class Records:
    """Converts to plain data and back. Records are the classes of the loaded modules in `packages`."""

    def __init__(self, *packages: str) -> None:
        self._kinds = {
            f"{name.split('.')[1]}.{kind.__name__}": kind
            for name, module in list(sys.modules.items())
            if name.startswith(packages)
            for kind in list(vars(module).values())
            if type(kind) in (type, ABCMeta) and kind.__module__ == name
        }
        self._names = {kind: name for name, kind in self._kinds.items()}

    def to_plain(self, value: Any) -> Any:
        kind, plain = type(value), self.to_plain
        if kind in _SCALARS:
            return value
        if kind is np.ndarray:
            if value.dtype == object:
                return {"is": "objects", "shape": value.shape, "items": [plain(item) for item in value.flat]}
            return _plain_array(value)
        if kind is list:
            if len(value) > _LONG and _floats(value[0]) and _floats(value[-1]):
                return {"is": "rows" if type(value[0]) is tuple else "floats", "items": value[:]}
            return [plain(item) for item in value]
        if kind in self._names:
            fields = {name: plain(item) for name, item in attributes(value).items()}
            return {"is": "record", "kind": self._names[kind], "fields": fields}
        if isinstance(value, np.number | np.bool_ | np.str_):
            return value.item()
        if kind in (tuple, set, frozenset):
            return {"is": kind.__name__, "items": [plain(item) for item in value]}
        if kind in (dict, Counter):
            return {"is": kind.__name__, "items": [(plain(key), plain(item)) for key, item in value.items()]}
        if kind is deque:
            return {"is": "deque", "most": value.maxlen, "items": [plain(item) for item in value]}
        raise MisfitError(f"a {kind.__name__} is not plain data")

    def from_plain(self, plain: Any) -> Any:
        """A dataclass's new fields get their defaults, and those that it no longer has are passed over."""
        try:
            return self._build(plain)
        except (LookupError, TypeError, ValueError, AttributeError, lz4.block.LZ4BlockError) as error:
            raise MisfitError(f"{type(error).__name__}: {error}") from error

    def check_alike(self, stored: Any, fresh: Any) -> None:
        """Raise unless `stored` has the records, attributes and kinds of array that a `fresh` one has."""
        if isinstance(fresh, np.ndarray):
            if not isinstance(stored, np.ndarray) or (stored.dtype, stored.ndim) != (fresh.dtype, fresh.ndim):
                raise MisfitError("an array has changed its kind")
        elif type(fresh) in self._names:
            if type(stored) is not type(fresh) or attributes(stored).keys() != attributes(fresh).keys():
                raise MisfitError(f"{type(fresh).__name__} has changed")
            for name, value in attributes(fresh).items():
                self.check_alike(getattr(stored, name), value)

    def _build(self, plain: Any) -> Any:
        if isinstance(plain, list | tuple):
            return [self._build(item) for item in plain]
        if not isinstance(plain, dict):
            return plain
        tag = plain["is"]
        if tag == "array":
            return _array(plain)
        if tag == "record":
            return self._record(self._kinds[plain["kind"]], plain["fields"])
        if tag in ("rows", "floats"):
            return [tuple(row) if tag == "rows" else float(row) for row in plain["items"]]
        items = self._build(plain["items"])
        if tag == "objects":
            return np.fromiter(items, object, len(items)).reshape(plain["shape"])
        if tag == "deque":
            return deque(items, plain["most"])
        return _MAPPINGS[tag](dict(items)) if tag in _MAPPINGS else _SEQUENCES[tag](items)

    def _record(self, kind: type, stored: dict[str, Any]) -> Any:
        record: Any = object.__new__(kind)
        if dataclasses.is_dataclass(kind):
            values = {
                field.name: self._build(stored[field.name]) if field.name in stored else _default(field)
                for field in dataclasses.fields(kind)
            }
        else:
            values = {name: self._build(item) for name, item in stored.items() if not hasattr(kind, name)}
        for name, value in values.items():
            object.__setattr__(record, name, value)
        return record


def _floats(item: Any) -> bool:
    return all(isinstance(part, float) for part in (item if type(item) is tuple else (item,)))


def _default(field: "dataclasses.Field[Any]") -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise MisfitError(f'"{field.name}" was not stored')
    return field.default


@cache
def _description(dtype: np.dtype[Any]) -> Any:
    if dtype.hasobject:
        raise MisfitError("an array of records that hold objects is not plain data")
    return dtype_to_descr(dtype)


def _plain_array(array: Any) -> dict[str, Any]:
    plain = {"is": "array", "type": _description(array.dtype), "shape": array.shape}
    if array.nbytes < _PACKED_FROM:
        return plain | {"bytes": array.tobytes()}
    return plain | {"lz4": lz4.block.compress(np.ascontiguousarray(array), "fast", False, 8)}


def _array(plain: dict[str, Any]) -> Any:
    description = plain["type"]
    fields: Any = description if isinstance(description, str) else [*map(_field, description)]
    dtype = descr_to_dtype(fields)
    size = math.prod(plain["shape"]) * dtype.itemsize
    if "lz4" in plain and size > _LZ4_MOST_GAIN * len(plain["lz4"]):
        raise MisfitError("an array is larger than its data")
    content = lz4.block.decompress(plain["lz4"], size) if "lz4" in plain else plain["bytes"]
    return np.frombuffer(content, dtype).reshape(plain["shape"]).copy()


def _field(description: list[Any]) -> tuple[Any, ...]:
    name, kind, *shape = description
    return name, kind if isinstance(kind, str) else [*map(_field, kind)], *map(tuple, shape)
