use std::collections::BTreeMap;

use super::Guest;
use crate::scratch::Scratch;

const ECHO: &str = r#"
name: values
max_retries: 0
message_timeout: 10m
spouts:
  edges: { code: "PROBES:Edges", emits: [name, value] }
bolts:
  echo:
    code: "GUEST:Echo"
    limits: { tuple: 10m }
    inputs: [edges]
    emits: [name, value]
    streams:
      twisted: [name, value]
      floats: { name: string, value: float }
      decimals: { name: string, value: decimal }
  show:
    code: "PROBES:Show"
    inputs: [edges, echo, echo.twisted, echo.floats, echo.decimals]
    emits: [from, name, shown]
  save: { use: file, with: { path: out.jsonl }, inputs: [show] }
"#;

/// Each value that came on this stream, by its name.
fn shown(scratch: &Scratch, from: &str) -> BTreeMap<String, String> {
    let records = scratch.records("out.jsonl").into_iter().filter(|it| it["from"] == from);
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    records.map(|it| (text(&it["name"]), text(&it["shown"]))).collect()
}

pub fn every_value_at_its_edges_is_understood_and_comes_back_whole(guest: Guest) {
    let (scratch, _) = guest.run(ECHO, &[], &[]);
    let (sent, echoed) = (shown(&scratch, "edges.default"), shown(&scratch, "echo.default"));
    assert_eq!((sent.len(), echoed.len()), (57, 57));
    for (name, sent) in &sent {
        let as_ints = [("Float(0.0)", "Int(0)"), ("Float(3.0)", "Int(3)")];
        let is_whole = echoed[name] == *sent || as_ints.contains(&(sent, &echoed[name]));
        assert!(is_whole, "{name}: {sent:.200} came back as {:.200}", echoed[name]);
    }

    let (reference, _) = Guest("rust/guest.rs").run(ECHO, &[], &[]);
    for (stream, known) in [
        ("echo.twisted", "Int(9223372036854775806)"),
        ("echo.floats", "Float(-3.0)"),
        ("echo.floats", "Float(7.5)"),
        ("echo.decimals", r#"Decimal(Decimal("-12345678901234567890123456789012345.668"))"#),
    ] {
        let (expected, found) = (shown(&reference, stream), shown(&scratch, stream));
        assert!(expected.values().any(|value| value == known) && found.keys().eq(expected.keys()));
        for (name, expected) in &expected {
            assert!(found[name] == *expected, "{name}: {:.200}, not {expected:.200}", found[name]);
        }
    }
}
