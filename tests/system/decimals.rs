//! The type `decimal`, from a file through bolts and state to a file.

use crate::scratch::{Scratch, checkout};

#[test]
fn a_sum_of_cents_is_exact() {
    let scratch = Scratch::with_topology(
        r#"
name: money
spouts:
  orders: { use: file, with: { path: in.jsonl }, emits: { amount: decimal, at: time }, event_time: { field: at } }
bolts:
  minute: { use: window, inputs: [orders], with: { size: 1m, aggregates: { total: sum(amount) } } }
  taxed: { use: select, inputs: [minute], with: { fields: { total: total, tax: "round(total * 0.25, 2)" } } }
  show: { use: console, inputs: [taxed] }
tests:
  every digit counts:
    feed: { into: taxed, tuples: [{ total: 12345678901234567.89 }, { total: "0.10" }, { total: 4 }] }
    expect: { from: taxed, tuples: [{ tax: 3086419725308641.97 }, [0.1, 0.03], [4, 1]] }
  one cent off:
    feed: { into: taxed, tuples: [{ total: 12345678901234567.89 }] }
    expect: { from: taxed, tuples: [{ tax: 3086419725308641.98 }] }
"#,
    );
    let order = |amount| format!("{{\"amount\":{amount},\"at\":\"2026-01-01T10:00:00Z\"}}\n");
    scratch.write("in.jsonl", order("0.10") + &order("0.20"));
    assert_eq!(scratch.run(&[]).ok().stdout, "{\"total\":0.30,\"tax\":0.08}\n");
    let tested = scratch.gale(&["test"]).with_code(1).stdout;
    assert!(tested.starts_with("ok      every digit counts\nFAILED  one cent off\n"), "{tested}");
}

#[test]
fn ids_past_64_bits_stay_distinct() {
    let scratch = Scratch::with_topology(
        r#"
name: ids
variables: { type: any }
spouts:
  orders: { use: file, with: { path: in.jsonl }, emits: { id: "${type}" } }
bolts:
  once: { use: dedupe, parallelism: 2, inputs: [{ from: orders, grouping: fields, by: [id] }], with: { within: 1h, time: arrival } }
  named: { use: lookup, inputs: [once], with: { table: names.jsonl, match: id, fields: name } }
  show: { use: console, inputs: [named] }
"#,
    );
    let names =
        Vec::from_iter((0..3).map(|n| format!(r#"{{"id":1700000000000000000{n},"name":{n}}}"#)));
    scratch.write("names.jsonl", names.join("\n"));
    scratch.write("in.jsonl", [names.join("\n"), names.join("\n")].join("\n"));
    for holds in ["--set=type=any", "--set=type=decimal"] {
        let shown = scratch.run(&[holds]).ok().stdout;
        let mut shown = Vec::from_iter(shown.lines());
        shown.sort_unstable();
        assert_eq!(shown, names);
    }
}

/// The released module and the same source built today take turns on one bolt's state.
#[test]
fn a_released_module_gets_floats_for_decimals_and_finds_its_state() {
    let scratch = Scratch::with_topology(
        r#"
name: witness
variables: { code: "", type: "" }
spouts:
  values: { use: file, with: { path: in.jsonl }, emits: { key: "${type}", value: "${type}" } }
bolts:
  witness:
    code: "${code}"
    stateful: true
    parallelism: 3
    inputs: [{ from: values, grouping: fields, by: [key] }]
    emits: { said: string, value: "${type}" }
  show: { use: console, inputs: [witness] }
"#,
    );
    let mut input = String::new();
    let mut run = |code: &str, holds: &str, key: &str, value: &str| {
        input += &format!("{{\"key\":{key},\"value\":{value}}}\n");
        scratch.write("in.jsonl", &input);
        let code = checkout().join("tests/fixtures/stored/1/module").join(code);
        let (code, holds) =
            (format!("--set=code={}", code.display()), format!("--set=type={holds}"));
        let shown = scratch.run(&["--data-dir=state", &code, &holds]).ok().stdout;
        shown.replace(['"', '\\'], "").replace("{said:", "").replace("}\n", ";")
    };
    assert_eq!(
        run("guest.wasm", "float", "7.5", "1.5"),
        "[Float(7.5)] Float(1.5) (None, []),value:1.5;timer Float(7.5),value:null;"
    );
    assert_eq!(
        run("guest.rs", "decimal", "7.50", "2.50"),
        "[Decimal(Decimal(7.5))] Decimal(Decimal(2.50)) (Some(Float(1.5)), [Float(1.5)]),value:2.50;\
         timer Decimal(Decimal(7.5)),value:null;"
    );
    assert_eq!(
        run("guest.wasm", "decimal", "7.500", "3.10"),
        "[Float(7.5)] Float(3.1) (Some(Float(2.5)), [Float(1.5), Float(2.5)]),value:3.1;\
         timer Float(7.5),value:null;"
    );

    // The release read this untyped key as the float 0.1, and filed the state under that.
    run("guest.wasm", "float", "0.1", "1.5");
    assert_eq!(
        run("guest.wasm", "any", "0.10000000000000001", "[0.20000000000000001]"),
        "[Float(0.1)] List([Float(0.2)]) (Some(Float(1.5)), [Float(1.5)]),value:[0.2];\
         timer Float(0.1),value:null;"
    );
}
