//! Decimals in expressions, aggregates and keys. `oracle.py` gives the random cases and their results.

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use gale_operator::testing::{Component, feed};
use gale_operator::{Role, Stamp, json};
use gale_tuple::{Encode, Field, Reader, Row, Type, Value};

use crate::rig::{Rig, catalogue, micros};
use crate::stateless::run;

fn decimal(text: &str) -> Value {
    Value::Decimal(text.parse().unwrap())
}

fn as_json(value: &Value) -> String {
    let (mut encoded, mut text) = (Vec::new(), Vec::new());
    value.encode(&mut encoded);
    json::value(&mut Reader::new(&encoded), &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn oracle(kind: &str, count: u32) -> Vec<Vec<String>> {
    let script = include_str!("oracle.py");
    let output =
        Command::new("python3").args(["-c", script, kind, "1", &count.to_string()]).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = str::from_utf8(&output.stdout).unwrap().lines();
    let cases = Vec::from_iter(lines.map(|line| line.split('\t').map(String::from).collect()));
    assert_eq!(cases.len(), count as usize);
    cases
}

/// A window over `[key, value]`, both of this type.
async fn window(holds: Type, options: &[(&str, Value)], aggregates: &[&str]) -> Rig {
    let mut rig = Rig::new(options, aggregates).await;
    retype(&mut rig, holds).await;
    rig
}

async fn retype(rig: &mut Rig, holds: Type) {
    rig.checkpoint();
    rig.component.input.iter_mut().for_each(|field| field.holds = holds);
    rig.restore(2).await;
}

fn at(time: i64) -> Stamp {
    Stamp { time, ..Stamp::NONE }
}

#[tokio::test]
async fn arithmetic_agrees_with_exact_fractions() {
    let mut by_expression = BTreeMap::<String, Vec<Vec<String>>>::new();
    for mut case in oracle("expression", 20_000) {
        by_expression.entry(case.remove(0)).or_default().push(case);
    }
    let fields = ["a", "b"].map(|name| Field::new(name, Type::Decimal));
    for (expression, cases) in by_expression {
        let options = [("add", Value::map([("result", expression.as_str().into())]))];
        let tuples = Vec::from_iter(cases.iter().map(|it| vec![decimal(&it[0]), decimal(&it[1])]));
        let outcome = run("select", &options, &fields, &tuples).await.unwrap();
        let expected = Vec::from_iter(cases.iter().filter(|case| case[2] != "error"));
        for (row, case) in outcome.rows.iter().zip(&expected) {
            assert_eq!(&Vec::from_iter(row.iter().map(as_json)), *case, "{expression}");
        }
        assert_eq!(outcome.rows.len(), expected.len(), "{expression}");
        for error in &outcome.rejected {
            assert!(error.ends_with("more than 38 digits") || error.ends_with("by 0"), "{error}");
        }
    }
}

#[tokio::test]
async fn aggregates_agree_with_exact_fractions_in_any_order_and_through_checkpoints() {
    let aggregates = ["sum", "avg", "min", "max", "median"].map(|name| format!("{name}(value)"));
    let mut aggregates = Vec::from_iter(aggregates.iter().map(String::as_str));
    aggregates.push("quantile(value, 0.95)");
    let mut rng = Rng::with_seed(1);
    for case in oracle("window", 200) {
        // The window that ends at 100 has every value, in several slices.
        let options = [("size", micros(100)), ("slide", micros(25))];
        let mut rig = window(Type::Decimal, &options, &aggregates).await;
        let mut values = Vec::from_iter(case[0].split(' '));
        rng.shuffle(&mut values);
        for value in values {
            rig.feed(1, decimal(value), at(rng.i64(0..100))).await;
            if rng.u8(..8) == 0 {
                rig.checkpoint();
                rig.restore(rng.u32(1..4)).await;
            }
        }
        rig.finish().await;
        let whole = rig.rows.iter().find(|row| row[2] == gale_tuple::Time(100).into()).unwrap();
        assert!(whole[3..].iter().all(|it| matches!(it, Value::Decimal(_))), "{whole:?}");
        assert_eq!(
            Vec::from_iter(whole[3..].iter().map(as_json)).join(" "),
            case[1],
            "{}",
            case[0]
        );
    }
}

#[tokio::test]
async fn only_the_final_sum_must_fit_and_one_that_does_not_is_a_dead_letter() {
    let most = "9".repeat(38);
    let mut rig = window(Type::Decimal, &[("size", micros(100))], &["sum(value)"]).await;
    for (key, value) in [(1, &*most), (1, &most), (2, &most), (2, "1"), (2, "1e38")] {
        rig.feed(key, decimal(value), at(0)).await;
    }
    rig.checkpoint();
    rig.restore(1).await;
    rig.feed(1, decimal(&format!("-{most}")), at(0)).await;
    rig.finish().await;
    assert_eq!(Vec::from_iter(rig.rows.iter().map(|row| as_json(&row[3]))), [most]);
    let total = format!("1{}", "0".repeat(38));
    let expected = [
        "`value` is a decimal of more than 38 digits, which `sum(value)` cannot take".into(),
        format!("in `sum(value)`: its 2 values add up to {total}, which has more than 38 digits"),
    ];
    assert_eq!(rig.rejected, expected);
}

#[tokio::test]
async fn an_open_window_goes_on_when_its_fields_become_decimals() {
    let aggregates = ["sum(value)", "avg(value)", "min(value)", "median(value)", "top_k(value, 1)"];
    let mut rig = window(Type::Float, &[("size", micros(100))], &aggregates).await;
    rig.feed(7.5, 0.1, at(0)).await;
    retype(&mut rig, Type::Decimal).await;
    for value in ["0.20", "0.2", "0.30"] {
        rig.feed(decimal("7.50"), decimal(value), at(1)).await;
    }
    rig.finish().await;
    let [row] = &rig.rows[..] else { panic!("{:?}", rig.rows) };
    assert_eq!(row[0], decimal("7.5"));
    assert_eq!(row[3..7], ["0.80", "0.20", "0.1", "0.20"].map(decimal));
    assert_eq!(row[7].as_list().unwrap()[0].get("value"), Some(&decimal("0.2")));
}

#[tokio::test]
async fn an_untyped_field_adds_exactly_until_a_float_comes() {
    let aggregates = ["sum(value)", "max(value)", "approx_distinct(value)", "avg(value)"];
    let mut rig = window(Type::Any, &[("size", micros(100))], &aggregates).await;
    let wide = ["12345678901234567.89", "12345678901234567.88"].map(decimal);
    for (key, value) in [(1, wide[0].clone()), (1, wide[1].clone()), (1, 1.into())] {
        rig.feed(key, value, at(0)).await;
    }
    rig.feed(2, decimal("0.10000000000000001"), at(0)).await;
    rig.feed(2, 0.5, at(0)).await;
    rig.finish().await;
    rig.rows.sort_by_key(|row| row[0].as_int());
    assert_eq!(rig.rows[0][3..6], [decimal("24691357802469136.77"), wide[0].clone(), 3.into()]);
    assert_eq!(rig.rows[1][3..], [0.6.into(), 0.5.into(), 2.into(), 0.3.into()]);
}

#[tokio::test]
async fn ids_past_64_bits_stay_distinct_keys_and_equal_numbers_meet() {
    // The first is also the text of a float.
    let ids = ["17000000000000000000", "17000000000000000001", "17000000000000000002"];
    let steps = ["a", "b"].map(|name| Value::map([("name", name.into())]));
    for (kind, inputs, options) in [
        ("dedupe", 1, vec![("within", micros(100))]),
        ("join", 2, vec![("within", micros(100))]),
        ("pattern", 1, vec![("within", micros(100)), ("steps", Value::List(steps.into()))]),
    ] {
        let mut rig = Rig::of(kind, inputs, &options).await;
        for id in ids {
            rig.feed_input(0, vec![decimal(id), 1.into()], at(1)).await;
        }
        rig.checkpoint();
        rig.restore(3).await;
        for id in ids {
            rig.feed_input(inputs - 1, vec![decimal(&format!("{id}.00")), 2.into()], at(2)).await;
        }
        rig.finish().await;
        let mut keys = Vec::from_iter(rig.rows.iter().map(|row| as_json(&row[0])));
        keys.sort();
        assert_eq!(keys, ids, "{kind}");
    }
}

#[tokio::test]
async fn emits_converts_between_floats_and_decimals() {
    let numbers = vec![0.1.into(), decimal("0.10000000000000001")];
    for (holds, expected) in [
        (Type::Float, vec![0.1.into(), 0.1.into()]),
        (Type::Decimal, vec![decimal("0.1"), numbers[1].clone()]),
    ] {
        for (kind, option, tuples) in [
            ("select", ("fields", Value::map([("x", "x".into())])), numbers.clone()),
            ("flatten", ("field", "x".into()), vec![Value::List(numbers.clone())]),
        ] {
            let (input, emits) = (vec![Field::any("x")], Some(vec![Field::new("x", holds)]));
            let component = Component { input, emits, ..Component::with([option]) };
            let bolt = component.bolt(&**catalogue().built_in(Role::Bolt, kind).unwrap()).await;
            let tuples = Vec::from_iter(tuples.into_iter().map(|it| vec![it]));
            let out = feed(&mut *bolt.unwrap(), &tuples).await.unwrap();
            let found = out.rows_from(0, out.ends.len()).map(|row| Row(row).get(0).unwrap());
            assert_eq!(found.collect::<Vec<Value>>(), expected, "{kind}");
        }
    }
}
