//! What stands before and after the guest that is being tested.

use gale_sdk::{Bolt, Decimal, Next, Output, Result, Spout, Time, Tuple, Value};

gale_sdk::export!(Edges, Show);

/// Emits each type of value at its edges, with a name.
#[derive(Default)]
struct Edges;

impl Spout for Edges {
    fn next(&mut self, out: &mut Output) -> Result<Next> {
        for (index, value) in edges().into_iter().enumerate() {
            let sort = value.type_of().map_or("null", |holds| holds.name());
            out.emit((format!("{sort} {index}"), value))?;
        }
        Ok(Next::Ended)
    }
}

fn edges() -> Vec<Value> {
    const SAFE: i64 = (1 << 53) - 1;
    const LAST_OF_9999: i64 = 253_402_300_799_999_999;
    let ints =
        [0, -1, 127, 128, -33, 1 << 31, SAFE, SAFE + 1, SAFE + 2, -SAFE - 2, i64::MAX, i64::MIN];
    let floats =
        [0.1, -0.0, 0.0, 3.0, 1e21, 2f64.powi(60), 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
    let texts = ["", "é\u{301}", "a🐳𝄞z", "\0\n\"\\\u{7f}\u{2028}\u{feff}", r#"{"$int":"1"}"#];
    let times = [0, -1, 1_700_000_000_123_456, LAST_OF_9999, i64::MIN, i64::MAX];
    let decimals =
        ["7.50", "0", "-0.01", "0.000000010", "-12345678901234567890123456789012345.678"];
    let wide_decimals =
        ["-0.00", "1.5E+3", "1e-400", "1e99999999999999999999", &"7".repeat(65_535)];
    let decimal = |text: &str| text.parse::<Decimal>().map_or(Value::Null, Value::Decimal);
    let bytes = [vec![], vec![0], vec![255, 0], (0..=255).cycle().take(70_001).collect()];

    let mut values = vec![Value::Null, true.into(), false.into()];
    values.extend(ints.map(Value::Int));
    values.extend(floats.map(Value::Float));
    values.extend(texts.map(Value::from));
    values.extend(times.map(|micros| Value::Time(Time(micros))));
    values.extend(bytes.map(Value::Bytes));
    values.extend(decimals.map(decimal));
    values.push(Value::List(wide_decimals.map(decimal).into()));
    values.push(Value::map([("price", decimal("1.10")), ("$decimal", "1".into())]));
    let nestable =
        [i64::MIN.into(), f64::NAN.into(), Time(1).into(), Value::Bytes(vec![7]), Value::Null];
    values.extend([
        "🐳 whale".repeat(200_000).into(),
        Value::List(vec![]),
        Value::List((0..70_000).map(Value::Int).collect()),
        Value::List(nestable.to_vec()),
        (0..128).fold(Value::Null, |inner, _| Value::List(vec![inner])),
        Value::Map(vec![]),
        Value::map(["", "__proto__", "a", "constructor", "🐳"].into_iter().zip(nestable)),
        Value::map([("$int", "1".into())]),
        Value::map([("$map", Value::map([("$bytes", Time(2).into())])), ("b", Value::Null)]),
        (0..128).fold(Value::Null, |inner, _| Value::map([("$", inner)])),
    ]);
    values
}

/// Emits each value as text that tells any two apart, but for the order of a map's entries.
#[derive(Default)]
struct Show;

impl Bolt for Show {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let (name, mut value): (&str, Value) = (tuple.get(0)?, tuple.get(1)?);
        sort_maps(&mut value);
        out.emit((format!("{}.{}", tuple.source(), tuple.stream()), name, format!("{value:?}")))
    }
}

fn sort_maps(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(sort_maps),
        Value::Map(entries) => {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.iter_mut().for_each(|(_, item)| sort_maps(item));
        }
        _ => {}
    }
}
