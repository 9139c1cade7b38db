"""Numbers, arrays and labels as JSON values, the layout of the text, and checked reading."""

import base64
import json
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from schuss.aliases import Array

# Nobody reads more numbers than this, and decimals cost a hundred times as much to write.
MOST_READABLE = 10_000
NUMBER = (int, float)
_LABEL_TYPES = re.compile(
    r"bool|str|bytes|object|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[\w{1,2}\]"
)
_MOST_LABEL_CHARACTERS = 20_000_000  # in an array of fixed width


class Damaged(ValueError):
    """A part of the file is missing, or is not what the format says."""


def require(condition: Any, problem: str) -> None:
    """Raise `Damaged` unless the condition holds."""
    if not condition:
        raise Damaged(problem)


@dataclass(frozen=True)
class _Packed:
    """Bytes that are written as a base64 string."""

    content: Any


def number_to_json(value: float) -> float | str:
    """JSON has no NaN or infinity, so they are the strings "nan", "inf" and "-inf"."""
    return float(value) if math.isfinite(value) else str(float(value))


def array_to_json(values: Any) -> Any:
    """Nested lists, or if long or not finite, the shape and the bytes of little-endian doubles."""
    array = np.asarray(values, "<f8", order="C")
    if array.size <= MOST_READABLE and np.isfinite(array).all():
        return array.tolist()
    return {"shape": list(array.shape), "base64": _Packed(array.data)}


def plain_label(label: Any) -> Any:
    """A label as the JSON value that gives it back."""
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float) or label in (math.inf, -math.inf):
        raise ValueError(
            f"A model file holds labels that are text, numbers or booleans, but not {label!r}. "
            "Fit the model on the labels as text."
        )
    return label


def labels_to_json(labels: Array) -> dict[str, Any]:
    """The classes with their type, which predictions have too."""
    kind = labels.dtype.kind
    if kind in "mM":
        return {"type": labels.dtype.name, "values": labels.astype(np.int64).tolist()}
    values = [label.decode("latin-1") for label in labels] if kind == "S" else labels.tolist()
    name = {"U": "str", "S": "bytes", "T": "object"}.get(kind, labels.dtype.name)
    return {"type": name, "values": list(map(plain_label, values))}


class Fields:
    """A JSON object, whose fields are checked as they are taken. `place` names it in errors."""

    def __init__(self, content: Any, place: str = "") -> None:
        require(type(content) is dict, f"{place.rstrip('.') or 'its content'} is not an object")
        self.content: dict[str, Any] = content
        self.place = place

    def check(self, condition: Any, name: str, problem: str) -> None:
        """Raise `Damaged` about this field unless the condition holds."""
        require(condition, f"{self.place}{name} {problem}")

    def get(self, name: str, *kinds: type, optional: bool = False) -> Any:
        """A field of one of these types, or if `optional`, None."""
        self.check(name in self.content, name, "is missing")
        value = self.content[name]
        self.check(type(value) in kinds or (optional and value is None), name, "has the wrong type")
        self.check(type(value) is not int or abs(value) <= sys.float_info.max, name, "is out of range")
        return value

    def part(self, name: str, optional: bool = False) -> Any:
        """A field that is an object."""
        content = self.get(name, dict, optional=optional)
        return None if content is None else Fields(content, f"{self.place}{name}.")

    def count(self, name: str, least: int = 0) -> int:
        """A whole number."""
        value = self.get(name, int)
        self.check(least <= value < 2**62, name, "is out of range")
        return value

    def number(self, name: str, least: float | None = None) -> float:
        """Any number, or a finite one from `least` up."""
        value = self.get(name, int, float, str)
        self.check(type(value) is not str or value in ("nan", "inf", "-inf"), name, "is not a number")
        self.check(least is None or least <= float(value) < math.inf, name, "is out of range")
        return float(value)

    def texts(self, name: str) -> list[str] | None:
        """A list of strings, or None."""
        values = self.get(name, list, optional=True)
        self.check(set(map(type, values or ())) <= {str}, name, "holds more than text")
        return values

    def array(self, name: str, shape: tuple[int | None, ...], finite: bool = True) -> Array:
        """What `array_to_json` wrote, with this shape. None stands for any length."""
        saved = self.get(name, list, dict)
        try:
            if type(saved) is dict:
                content = base64.b64decode(saved["base64"], validate=True)
                array = np.frombuffer(content, "<f8").reshape(saved["shape"])
            else:
                array = np.array(saved)
        except (KeyError, TypeError, ValueError):
            raise Damaged(f"{self.place}{name} is not an array") from None
        self.check(array.dtype.kind in "fi", name, "holds more than numbers")
        if not array.size and array.ndim < len(shape):  # an empty list cannot show its inner lengths
            array = array.reshape(*array.shape, *(length or 0 for length in shape[array.ndim :]))
        fits = array.ndim == len(shape) and all(
            a in (None, b) for a, b in zip(shape, array.shape, strict=True)
        )
        self.check(fits, name, f"has the shape {array.shape}, which does not suit the rest")
        self.check(not finite or np.isfinite(array).all(), name, "has a number that is not finite")
        return np.array(array, float)

    def labels(self) -> Array:
        """What `labels_to_json` wrote."""
        kind, values = self.get("type", str), self.get("values", list)
        self.check(_LABEL_TYPES.fullmatch(kind), "type", "is unknown")
        self.check(set(map(type, values)) <= {str, bool, *NUMBER}, "values", "holds more than labels")
        self.check(len(set(values)) == len(values) > 1, "values", "needs two or more distinct labels")
        if (
            kind in ("str", "bytes")
            and len(values) * max(len(str(v)) for v in values) > _MOST_LABEL_CHARACTERS
        ):
            kind = "object"
        with np.errstate(all="ignore"):
            labels = np.array([str(v).encode("latin-1") for v in values] if kind == "bytes" else values, kind)
        self.check(labels_to_json(labels)["values"] == values, "values", "does not suit its type")
        return labels


def to_bytes(value: Any, indent: bytes = b"\n") -> Iterator[bytes]:
    """JSON in pieces, with a line for each field of an object, and each list of numbers on one line."""
    inner = indent + b"  "
    if isinstance(value, _Packed):
        yield from (b'"', base64.b64encode(value.content), b'"')
    elif isinstance(value, dict) and value:
        for place, (name, item) in enumerate(value.items()):
            yield (b"," if place else b"{") + inner + _line(name) + b": "
            yield from to_bytes(item, inner)
        yield indent + b"}"
    elif isinstance(value, list) and 0 < len(value) <= 500 and isinstance(value[0], list | dict | str):
        yield b"[" + inner + (b"," + inner).join(map(_line, value)) + indent + b"]"
    else:
        yield _line(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


def _line(value: Any) -> bytes:
    return _ENCODER.encode(value).encode(errors="backslashreplace")
