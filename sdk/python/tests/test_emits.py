import enum
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from gale import Bolt
from gale.testing import BoltHarness


def effects_of(emit, **topology):
    class Emits(Bolt):
        def process(self, tup, out):
            emit(out)

    return BoltHarness(Emits, input=["n"], **topology).process(1)


def nested(depth):
    value = None
    for _ in range(depth):
        value = [value]
    return value


def test_fields_go_by_place_or_by_any_name():
    fields = ["self", "class", "two words", "more", "check", "'); raise SystemExit('"]
    values = dict(zip(reversed(fields), range(6), strict=True))

    def emit(out):
        out.emit(**values)
        out.to("default").emit(**values)
        out.emit(5, 4, **{name: values[name] for name in fields[2:]})

    assert effects_of(emit, emits=fields).rows == [(5, 4, 3, 2, 1, 0)] * 3


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (2**63, "an int must fit 64 bits"),
        ([-(2**63) - 1], "an int must fit 64 bits"),
        ("\ud800", "half a surrogate pair"),
        ({"\udc00": 1}, "half a surrogate pair"),
        ({1: 2}, "keys must be strings"),
        (datetime(2020, 1, 1), "needs a time zone"),
        ({1}, "type `set`"),
        ([Decimal("NaN")], "a decimal must be finite"),
        (nested(129), "nest more than 128 deep"),
    ],
)
def test_what_a_tuple_cannot_hold_is_refused_at_the_emit(value, cause):
    effects = effects_of(lambda out: out.emit(value), emits=["it"])
    assert "field `it`: " in effects.failed[0] and cause in effects.failed[0]
    assert "test_emits.py" in effects.failed[0] and not effects.emitted


def test_a_missing_or_unknown_field_is_named():
    assert "no value for `b`" in effects_of(lambda out: out.emit(1), emits=["a", "b"]).failed[0]
    assert "'wrod'" in effects_of(lambda out: out.emit(wrod=1), emits=["word"]).failed[0]
    assert "list them under `emits`" in effects_of(lambda out: out.emit(1)).failed[0]


def test_a_value_is_copied_as_it_was_at_the_emit():
    def emit(out):
        items = [1]
        out.emit(items)
        items.append(2)

    assert effects_of(emit, emits=["items"]).rows == [([1],)]


def test_declared_types_admit_null_subclasses_and_an_int_for_a_float():
    noon = datetime(2020, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    level = enum.IntEnum("Level", ["LOW"]).LOW
    emits = {"a": "float", "b": "int", "c": "string", "d": "time"}
    assert effects_of(lambda out: out.emit(1, level, None, noon), emits=emits).rows == [
        (1, 1, None, noon)
    ]
    refused = effects_of(lambda out: out.emit(1, True, None, None), emits=emits)
    assert "expected int, found bool" in refused.failed[0]
