//! Compares the tuples that came out of a stream with those that a test expects.

use gale_formats::{JsonLines, Writer};
use gale_spec::Tuples;
use gale_tuple::abi::Input;
use gale_tuple::{Decimal, EncodeRow, Field, Row, Value};

/// The most missing tuples, and the most unexpected tuples, to list for one stream.
const MAX_SHOWN: usize = 20;

pub fn differences(expected: &Tuples, found: &[Vec<Value>]) -> Vec<String> {
    let fits = |wanted: usize, got: usize| {
        let mut pairs = expected.tuples[wanted].iter().zip(&found[got]);
        pairs.all(|(wanted, got)| {
            wanted.as_ref().is_none_or(|wanted| is_same(wanted, got, expected.tolerance))
        })
    };
    let partners = pair_up(expected.tuples.len(), found.len(), &fits);
    let missing =
        expected.tuples.iter().enumerate().filter(|(at, _)| !partners.contains(&Some(*at)));
    let missing =
        missing.map(|(_, tuple)| shown(&expected.fields, tuple.iter().map(Option::as_ref)));
    let show_found = |row: &Vec<Value>| shown(&expected.fields, row.iter().map(Some));
    let unexpected = found.iter().zip(&partners).filter(|(_, partner)| partner.is_none());

    let name = &expected.name;
    let mut lines = listed(&format!("missing from `{name}`"), missing);
    lines.extend(listed(
        &format!("unexpected from `{name}`"),
        unexpected.map(|(row, _)| show_found(row)),
    ));
    if lines.is_empty() && expected.is_ordered && !(0..found.len()).all(|at| fits(at, at)) {
        return listed(&format!("in another order from `{name}`"), found.iter().map(show_found));
    }
    lines
}

/// Matches each tuple found to the index of an expected tuple, by bipartite matching. An expected
/// tuple that leaves fields out may fit several, so an earlier match is moved when that makes room.
fn pair_up(
    wanted: usize,
    found: usize,
    fits: &impl Fn(usize, usize) -> bool,
) -> Vec<Option<usize>> {
    fn place(
        wanted: usize,
        partners: &mut [Option<usize>],
        is_tried: &mut [bool],
        fits: &impl Fn(usize, usize) -> bool,
    ) -> bool {
        let free = (0..partners.len()).find(|&got| partners[got].is_none() && fits(wanted, got));
        let chosen = free.or_else(|| {
            (0..partners.len()).find(|&got| {
                fits(wanted, got)
                    && !std::mem::replace(&mut is_tried[got], true)
                    && partners[got].is_some_and(|other| place(other, partners, is_tried, fits))
            })
        });
        chosen.inspect(|&got| partners[got] = Some(wanted)).is_some()
    }
    let mut partners = vec![None; found];
    for wanted in 0..wanted {
        place(wanted, &mut partners, &mut vec![false; found], fits);
    }
    partners
}

/// Compares by value, as keys are compared: `1` equals `1.0`, and a map's order does not count.
/// A float that came out may be `tolerance` from the number that is wanted.
fn is_same(wanted: &Value, got: &Value, tolerance: f64) -> bool {
    let is_same = |wanted: &Value, got: &Value| is_same(wanted, got, tolerance);
    match (wanted, got) {
        (_, Value::Float(got))
            if as_number(wanted).is_some_and(|it| (it - got).abs() <= tolerance) =>
        {
            true
        }
        (Value::Float(a), Value::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
        (Value::Int(int), Value::Float(float)) | (Value::Float(float), Value::Int(int)) => {
            *int as f64 == *float
        }
        (Value::Decimal(a), Value::Decimal(b)) => a.compare(b).is_eq(),
        (Value::Decimal(decimal), Value::Int(int)) | (Value::Int(int), Value::Decimal(decimal)) => {
            decimal.compare(&(*int).into()).is_eq()
        }
        (Value::Decimal(decimal), Value::Float(float)) => decimal.to_f64() == *float,
        (Value::Float(float), Value::Decimal(decimal)) => {
            Decimal::from_f64(*float).is_some_and(|float| decimal.compare(&float).is_eq())
        }
        (Value::String(text), Value::Time(_) | Value::Bytes(_) | Value::Decimal(_)) => {
            gale_spec::from_text(text, got.type_of().unwrap_or_default())
                .is_some_and(|wanted| is_same(&wanted, got))
        }
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Map(a), Value::Map(b)) => {
            a.len() == b.len()
                && a.iter().all(|(key, a)| got.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => wanted == got,
    }
}

fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::Int(int) => Some(*int as f64),
        Value::Float(float) => Some(*float),
        Value::Decimal(decimal) => Some(decimal.to_f64()),
        _ => None,
    }
}

fn shown<'a>(fields: &[Field], values: impl Iterator<Item = Option<&'a Value>>) -> String {
    let given =
        fields.iter().zip(values).filter_map(|(field, value)| Some((field.clone(), value?)));
    let (fields, values): (Vec<Field>, Vec<&Value>) = given.unzip();
    let (mut row, mut json) = (Vec::new(), Vec::new());
    values.encode_row(&mut row);
    match JsonLines::new(&[Input { fields, ..Input::default() }]).write(0, Row(&row), &mut json) {
        Ok(()) => format!("{:.1000}", String::from_utf8_lossy(&json).trim_end()),
        Err(_) => format!("{values:?}"),
    }
}

fn listed(lead: &str, mut tuples: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> =
        tuples.by_ref().take(MAX_SHOWN).map(|it| format!("{lead}: {it}")).collect();
    lines.extend(
        Some(tuples.count()).filter(|more| *more > 0).map(|more| format!("{lead}: {more} more")),
    );
    lines
}
