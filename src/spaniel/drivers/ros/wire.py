"""ROS 2's names and types on DDS. rosbags codes the bytes, and Cyclone only carries them."""

from functools import cache
from typing import Any

import numpy as np
from cyclonedds import idl
from cyclonedds.idl import types
from rosbags.interfaces import Nodetype

from spaniel.formats.ros_types import standard_types

_STORE = standard_types("humble")
_BASE = {"bool": bool, "string": str, "byte": types.uint8, "char": types.uint8}


def dds_type_name(kind: str) -> str:
    package, _, name = kind.split("/")
    return f"{package}::msg::dds_::{name}_"


def ros_type_name(dds_name: str) -> str:
    return dds_name.replace("::dds_", "").replace("::", "/").removesuffix("_")


@cache
def dds_type(kind: str, layout: str = "humble") -> Any:
    """A DDS type whose samples hold nothing but their `cdr` bytes. Cyclone checks them against its fields."""

    def field_type(node: Any) -> Any:
        form, detail = node
        if form == Nodetype.BASE:
            return _BASE.get(detail[0]) or getattr(types, detail[0])
        if form == Nodetype.NAME:
            return dds_type(detail, layout)
        inner = field_type(detail[0])
        holder: Any = types.array if form == Nodetype.ARRAY else types.sequence
        return holder[inner, detail[1]] if form == Nodetype.ARRAY else holder[inner]

    fields = {name: field_type(node) for name, node in _fields(kind, layout)}
    made: Any = idl.make_idl_struct(kind.replace("/", "_"), dds_type_name(kind), fields)
    made.serialize = lambda self, **_: self.cdr
    made.deserialize = classmethod(lambda cls, data, **_: sample(cls, data))
    made.deserialize_key = classmethod(lambda cls, data, **_: None)
    return made


def _fields(kind: str, layout: str) -> Any:
    """Node ids shrank from 24 to 16 bytes after Humble."""
    if kind == "rmw_dds_common/msg/Gid" and layout != "humble":
        return [("data", (Nodetype.ARRAY, ((Nodetype.BASE, ("char", 0)), 16)))]
    return _STORE.fielddefs[kind][1]


def sample(kind: Any, cdr: bytes) -> Any:
    made = kind.__new__(kind)
    made.cdr = cdr
    return made


def message(kind: str, /, **fields: Any) -> Any:
    """A message of a type such as "std_msgs/Header", whose other fields are zero or empty."""
    kind = kind if "/msg/" in kind else kind.replace("/", "/msg/")
    return _STORE.types[kind](**_blank(kind) | fields)


@cache
def _blank(kind: str) -> dict[str, Any]:
    def zero(form: Any, detail: Any) -> Any:
        if form == Nodetype.BASE:
            return "" if detail[0] == "string" else 0
        if form == Nodetype.NAME:
            return message(detail)
        (inner_form, inner), length = detail[0], detail[1] * (form == Nodetype.ARRAY)
        if inner_form == Nodetype.BASE and inner[0] != "string":
            return np.zeros(length, inner[0])
        return [zero(inner_form, inner)] * length

    return {name: zero(*node) for name, node in _STORE.fielddefs[kind][1]}


def encoded(content: Any) -> bytes:
    return bytes(_STORE.serialize_cdr(content, content.__msgtype__))
