//! `gale test`.

use crate::scratch::{Scratch, checkout};

const TOPOLOGY: &str = r#"
name: tested
max_retries: 0
variables: { greeting: hello }
spouts:
  lines: { use: file, with: { path: absent.txt }, emits: [line] }
  values: { use: file, with: { path: absent.jsonl }, emits: { name: string, value: time } }
  anything: { use: file, with: { path: absent.jsonl }, emits: [name, value] }
bolts:
  first: &obey
    code: "GUEST:Obey"
    with: { greeting: "${greeting} é $${x}" }
    tick: 1ms
    inputs: [lines]
    emits: [line]
    streams: { side: [line], picked: [line] }
  second: { <<: *obey, inputs: [first] }
  picked: { <<: *obey, parallelism: 3, inputs: [{ from: first.picked, grouping: direct }] }
  echo:
    code: "GUEST:Echo"
    inputs: [values, anything]
    emits: [name, value]
    streams: { twisted: [name, value], floats: [name, value] }
  save: { use: file, with: { path: out.jsonl }, inputs: [second, echo] }
tests:
"#;

fn with_tests(tests: &str) -> Scratch {
    let guest = checkout().join("sdk/conformance/rust/guest.rs");
    Scratch::with_topology(&(TOPOLOGY.replace("GUEST", guest.to_str().unwrap()) + tests))
}

#[test]
fn tuples_go_into_one_bolt_and_are_compared_at_others_and_no_sink_runs() {
    let scratch = with_tests(
        r#"
  through two bolts:
    feed: { into: first, tuples: [say say a, [say context], { line: side b }, reject] }
    expect:
      - { from: second, tuples: ["tested second 0/1 0 hi é $${x} first.default", a] }
      - { from: first.side, tuples: [b, finished], ordered: true }
      - { from: dead-letters, tuples: [{ component: first, record: { line: reject } }] }
  direct:
    feed: { into: first, tuples: [direct 2] }
    expect: { from: first.picked, tuples: [context] }
  typed:
    feed:
      - { into: echo, from: values, tuples: [[1, 2024-05-01T12:00:00Z]] }
      - { into: echo, from: anything, tuples: [[a, 2], [a, 3], [float, 1.0], { name: b }] }
    expect:
      - from: echo.twisted
        tuples: [{ name: a }, [a, 1], ["1", 2024-05-01T11:59:59.999999Z], [b, "null"]]
      - { from: echo.floats, tuples: [[float, -1]] }
"#,
    );
    let ended = scratch.gale(&["test", "--set=greeting=hi"]);
    assert_eq!(
        ended.stdout, "ok      through two bolts\nok      direct\nok      typed\n",
        "{}",
        ended.stderr
    );
    assert!(ended.ok().stderr.contains("told to reject") && !scratch.path("out.jsonl").exists());
}

#[test]
fn a_test_that_fails_says_how() {
    let scratch = with_tests(
        r#"
  wrong:
    feed: { into: first, tuples: [say a, say a, throw] }
    expect: { from: first, tuples: [a, b] }
  out of order:
    feed: { into: first, tuples: [say a, say b] }
    expect: { from: first, tuples: [b, a], ordered: true }
  right:
    feed: { into: first }
    expect: { from: first }
"#,
    );
    let ended = scratch.gale(&["test"]).with_code(1);
    ended.said("2 of 3 tests failed");
    let lines = [
        "FAILED  wrong\n",
        "missing from `first`: {\"line\":\"b\"}\n",
        "unexpected from `first`: {\"line\":\"a\"}\n",
        "unexpected from `dead-letters`: {\"component\":\"first\",\"reason\":\"failed\",\"error\":\"told to throw\"",
        "in another order from `first`: {\"line\":\"a\"}\n",
        "ok      right\n",
    ];
    assert!(lines.iter().all(|line| ended.stdout.contains(line)), "{}", ended.stdout);
    let only = scratch.gale(&["test", "--only=right", "--json"]).ok().json();
    assert_eq!((&only["passed"], only["tests"].as_array().unwrap().len()), (&true.into(), 1));
}

#[test]
fn a_test_that_cannot_end_or_start_fails() {
    let scratch = with_tests(
        "  it: { feed: { into: first, tuples: retry }, expect: { from: first }, timeout: 1ms }",
    );
    let stdout = |args: &[&str]| scratch.gale(args).with_code(1).stdout;
    assert!(stdout(&["test"]).contains("has not ended within its `timeout` of 1ms"));
    let refusing = scratch.read("topology.yaml").replace(", timeout: 1ms", "");
    scratch.write("topology.yaml", refusing.replace("${greeting} é $${x}", "refuse"));
    assert!(stdout(&["test"]).contains("told not to open"));
}

#[test]
fn mistakes_in_tests_are_placed() {
    let scratch = with_tests(
        r#"
  a: { feed: { into: frist }, expect: { from: first.sied } }
  b: { feed: { into: echo }, expect: { from: echo, tuples: [{ vlaue: 1 }, [1]] } }
  c: { feed: { into: echo, from: values, tuples: [[a, noon]] }, expect: { from: first } }
  d: { feed: [{ into: first }, { into: second }] }
"#,
    );
    let ended = scratch.gale(&["test"]).with_code(2);
    for text in [
        "topology.yaml:27:22",
        "did you mean `first`?",
        "did you mean `first.side`?",
        "`from` must say which input of `echo` to feed",
        "did you mean `value`?",
        "`echo` emits [name, value]",
        "expected time",
        "nothing that this test feeds reaches `first`",
        "the test `d` has no `expect`",
        "both runs `first` and stands in for it",
    ] {
        ended.said(text);
    }
    with_tests("").gale(&["test"]).with_code(2).said("has no `tests`");
}
