"""Python's values to and from the JSON of docs/abi.md."""

import binascii
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from . import _decimals

MIN_INT = -(2**63)
MAX_INT = 2**63 - 1
_MAX_DEPTH = 128
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True, order=True)
class DistantTime:
    """A time outside the years 1 to 9999, which `datetime` cannot hold."""

    microseconds: int
    """Since the Unix epoch."""


def micros(time: timedelta) -> int:
    return max(0, min(time // _MICROSECOND, MAX_INT))


def escape(value: object, depth: int = _MAX_DEPTH) -> tuple[str, Any]:
    """The name of its type, and a copy of it that `dumps` can write."""
    if isinstance(value, str):
        return "string", _text(value)
    if value is None or isinstance(value, bool):
        return "null" if value is None else "bool", value
    if isinstance(value, int):
        return "int", _int(value)
    if isinstance(value, float):
        return "float", value if math.isfinite(value) else {"$float": json.dumps(value)}
    if isinstance(value, bytes | bytearray | memoryview):
        return "bytes", {"$bytes": binascii.b2a_base64(value, newline=False).decode()}
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError("a datetime needs a time zone, such as `timezone.utc`")
        return "time", {"$time": str((value - _EPOCH) // _MICROSECOND)}
    if isinstance(value, DistantTime):
        return "time", {"$time": str(_int(value.microseconds))}
    if isinstance(value, Decimal):
        return "decimal", {"$decimal": _decimals.text_of(value)}
    if not isinstance(value, list | tuple | Mapping):
        raise TypeError(f"a tuple cannot hold a value of type `{type(value).__name__}`")
    if depth == 0:
        raise ValueError(f"values nest more than {_MAX_DEPTH} deep")
    if not isinstance(value, Mapping):
        return "list", [escape(item, depth - 1)[1] for item in value]
    entries = {_key(key): escape(item, depth - 1)[1] for key, item in value.items()}
    is_plain = not any(key.startswith("$") for key in entries)
    return "map", entries if is_plain else {"$map": list(entries.items())}


def _int(value: int) -> int:
    if not MIN_INT <= value <= MAX_INT:
        raise ValueError("an int must fit 64 bits; make a wider one a `Decimal`")
    return value


def _text(value: str) -> str:
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("a string holds half a surrogate pair") from None
    return value


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a map's keys must be strings, not `{type(key).__name__}`")
    return _text(key)


def _unescape(entries: dict[str, Any]) -> Any:
    if len(entries) != 1:
        return entries
    ((key, held),) = entries.items()
    match key:
        case "$bytes":
            return binascii.a2b_base64(held)
        case "$time":
            try:
                return _EPOCH + timedelta(microseconds=int(held))
            except OverflowError:
                return DistantTime(int(held))
        case "$int":
            return int(held)
        case "$float":
            return float(held)
        case "$decimal":
            return _decimals.parse(held)
        case "$map":
            return dict(held)
    return entries


_decode = json.JSONDecoder().decode
_decode_escapes = json.JSONDecoder(object_hook=_unescape).decode
dumps = _decimals.PlainEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":")
).encode


def loads(text: str) -> Any:
    return _decode_escapes(text) if '{"$' in text else _decode(text)
