"""Gale's type `decimal`, which is the text of a JSON number."""

import decimal
import json
import math
import operator
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

MAX_DIGITS = 38
"""In a field that is declared `decimal`."""

_MAX_TEXT = 65_535
_DEFAULT_PRECISION = 28


class Decimal(decimal.Decimal):
    """A decimal that came from Gale, or was computed from one.

    An untyped JSON number is a decimal only if a float cannot hold it, so code that was written for
    floats meets one now and then. That is why this kind mixes with floats, and `json` writes it.
    """

    __slots__ = ("_text",)
    _text: str
    """As it was written, so that one which is only passed on stays the same."""


def _arithmetic(name: str, *, is_reflected: bool, is_exact: bool) -> Callable[..., Any]:
    on_decimals = getattr(decimal.Decimal, f"__{'r' * is_reflected}{name}__")
    on_floats = getattr(operator, name, divmod)

    def method(self: Decimal, *others: Any) -> Any:
        if others and isinstance(others[0], float):
            operands = (float(self), others[0])
            return on_floats(*(operands[::-1] if is_reflected else operands))
        if is_exact and decimal.getcontext().prec == _DEFAULT_PRECISION:
            # Python would round the result to fewer digits than a field can hold.
            with decimal.localcontext() as context:
                context.prec = 2 * MAX_DIGITS
                result = on_decimals(self, *others)
        else:
            result = on_decimals(self, *others)
        return Decimal(result) if isinstance(result, decimal.Decimal) else result

    return method


def _add_arithmetic() -> None:
    for name in ("add", "sub", "mul", "mod", "floordiv", "divmod", "truediv", "pow"):
        for prefix in ("", "r"):
            is_exact = name not in ("truediv", "pow")
            method = _arithmetic(name, is_reflected=bool(prefix), is_exact=is_exact)
            setattr(Decimal, f"__{prefix}{name}__", method)
    for name in ("neg", "pos", "abs", "round"):
        setattr(Decimal, f"__{name}__", _arithmetic(name, is_reflected=False, is_exact=True))


_add_arithmetic()


def parse(text: str) -> Decimal:
    try:
        value = Decimal(text, _STRICT)
    except decimal.InvalidOperation:
        # Its exponent has more digits than Python takes. It can still be passed on.
        value = Decimal(float(text))
    value._text = text
    return value


_STRICT = decimal.Context(traps=[decimal.InvalidOperation])


def text_of(value: decimal.Decimal) -> str:
    if written := getattr(value, "_text", ""):
        return str(written)
    exponent = value.as_tuple().exponent
    if not isinstance(exponent, int):
        raise ValueError(f"a decimal must be finite, not {value}")
    # `str` would give 1E-7 for 0.0000001.
    text = format(value, "f" if -2 * MAX_DIGITS <= exponent <= 0 else "E")
    if len(text) > _MAX_TEXT:
        raise ValueError(f"a decimal's text cannot be longer than {_MAX_TEXT} characters")
    return text


def for_field(number: decimal.Decimal | int) -> decimal.Decimal:
    """The number, if a field that is declared `decimal` can hold it."""
    value = decimal.Decimal(number) if isinstance(number, int) else number
    _, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        raise ValueError(f"a decimal must be finite, not {value}")
    if max(len(digits) + max(exponent, 0), -exponent) > MAX_DIGITS:
        raise ValueError(f"a field of type decimal holds at most {MAX_DIGITS} digits")
    return value


def to_float(value: decimal.Decimal) -> float:
    nearest = float(value)
    if math.isinf(nearest) and value.is_finite():
        raise ValueError("the decimal is too large for a float")
    return nearest


def without_trailing_zeros(value: decimal.Decimal) -> decimal.Decimal:
    limits = {"prec": decimal.MAX_PREC, "Emax": decimal.MAX_EMAX, "Emin": decimal.MIN_EMIN}
    return value.normalize(decimal.Context(**limits))  # type: ignore[arg-type]


class PlainEncoder(json.JSONEncoder):
    """The SDK's own, which meets no decimals and so need not look for them."""

    iterencode = json.JSONEncoder.iterencode


# `json` has no way to write a number's own text. So a decimal is written as a string with a mark
# that no data has, and the quotes and the mark are then taken away.
_MARK = os.urandom(16).hex()
_MARKED = re.compile(f'"{_MARK}([-+.0-9eE]+)"')


def as_json_number(value: object) -> str:
    """A `default` for `json.dumps`."""
    if not isinstance(value, decimal.Decimal):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return _MARK + text_of(value)


def _teach_json() -> None:
    default, iterencode = json.JSONEncoder.default, json.JSONEncoder.iterencode

    def with_decimals(self: json.JSONEncoder, o: object) -> Any:
        return as_json_number(o) if isinstance(o, Decimal) else default(self, o)

    def unmarked(self: json.JSONEncoder, o: object, _one_shot: bool = False) -> Iterator[str]:
        chunks = iterencode(self, o, _one_shot)
        return (_MARKED.sub(r"\1", chunk) if _MARK in chunk else chunk for chunk in chunks)

    json.JSONEncoder.default = with_decimals  # type: ignore[method-assign]
    json.JSONEncoder.iterencode = unmarked  # type: ignore[method-assign]


_teach_json()
