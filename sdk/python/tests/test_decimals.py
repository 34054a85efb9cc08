import decimal
import json
import math
from datetime import datetime, timezone
from decimal import Decimal

import pytest
from gale import Bolt, http
from gale._values import dumps, escape, loads
from gale.testing import BoltHarness, serve_http

WIDE = "12345678901234567890123456789012345.678"


def through(change, value, holds="any"):
    class Changes(Bolt):
        def process(self, tup, out):
            out.emit(change(tup[0]))

    return BoltHarness(Changes, input=["it"], emits={"it": holds}).process(value)


def result(change, value, holds="any"):
    effects = through(change, value, holds)
    assert not effects.failed, effects.failed
    return effects.rows[0][0]


def same(value):
    return value


@pytest.mark.parametrize(
    "text", ["7.50", "-0.00", "0.000000010", WIDE, "1.5e3", "1e400", "1e99999999999999999999"]
)
def test_one_that_is_passed_on_keeps_its_text(text):
    sent = f'[{{"a":{{"$decimal":"{text}"}}}}]'
    assert isinstance(loads(sent)[0]["a"], Decimal)
    assert dumps(escape(loads(sent))[1]) == sent


def test_a_small_one_is_written_without_an_exponent():
    assert escape(Decimal("1.0E-7"))[1] == {"$decimal": "0.00000010"}


def test_sums_and_products_have_all_38_digits_unless_the_bolt_sets_a_precision():
    assert str(result(lambda it: -sum([it, Decimal("0.001")]) * 1, Decimal(WIDE))) == (
        f"-{WIDE[:-1]}9"
    )
    with decimal.localcontext() as context:
        context.prec = 3
        assert str(result(lambda it: it + 0, Decimal("1.2345"))) == "1.23"


def test_code_that_was_written_for_floats_takes_one():
    wide = Decimal("0.10000000000000001")
    assert result(lambda it: [it * 1.5, 2.0 - it, (it + 1) / 2.0, round(it, 2) * 0.5], wide) == [
        0.1 * 1.5,
        1.9,
        0.55,
        0.05,
    ]
    assert result(lambda it: [math.sqrt(it), f"{it:.2f}", it < 0.2], wide) == [
        math.sqrt(0.1),
        "0.10",
        True,
    ]
    assert repr(result(same, wide, "float")) == "0.1"


def test_json_writes_its_digits():
    written = result(lambda it: json.dumps({"a": [it], "b": "7.50"}), Decimal(WIDE))
    assert written == f'{{"a": [{WIDE}], "b": "7.50"}}'
    assert result(lambda it: json.dumps([it], indent=0), Decimal("7.50")) == "[\n7.50\n]"
    with pytest.raises(TypeError):
        json.dumps(Decimal(1))
    with serve_http(lambda request: http.Response(200, request.body.encode())):
        assert http.post("http://localhost", json=[Decimal("7.50")]).text == "[7.50]"


def test_a_declared_field_takes_an_int_of_38_digits_and_no_float():
    assert str(result(lambda _: 10**38 - 1, None, "decimal")) == "9" * 38
    refusals = [
        (10**38, "at most 38 digits"),
        (Decimal("1e38"), "at most 38 digits"),
        (Decimal("1e-39"), "at most 38 digits"),
        (0.5, "expected decimal, found float"),
        (True, "expected decimal, found bool"),
    ]
    for value, cause in refusals:
        assert cause in through(lambda _, value=value: value, None, "decimal").failed[0]
    assert "too large for a float" in through(same, Decimal("1e400"), "float").failed[0]


def test_the_last_moment_of_9999_is_kept():
    last = datetime.max.replace(tzinfo=timezone.utc)
    assert result(same, last, "time") == last


def test_state_keeps_the_scale_and_equal_numbers_are_one_key():
    class Sums(Bolt):
        def open(self, context):
            self.state, self.sum = context.state, context.state.value("sum")

        def process(self, tup, out):
            self.sum.set(self.sum.get(0) + tup["amount"])
            out.emit(str(self.state.key[0]), str(self.sum.get()))

    fields = {"price": "decimal", "amount": "decimal"}
    sums = BoltHarness(Sums, input=fields, by=["price"], emits=["key", "sum"])
    prices = ["7.50", "7.5", "17000000000000000001", "17000000000000000002"]
    assert [sums.process(Decimal(it), Decimal("0.10")).rows[0] for it in prices] == [
        ("7.5", "0.10"),
        ("7.5", "0.20"),
        ("17000000000000000001", "0.10"),
        ("17000000000000000002", "0.10"),
    ]
