//! What valid files are turned into: defaults, order and variables.

use gale_proto::{Grouping, Guarantee};
use gale_tuple::{Reader, Value};

use crate::check;

const FILE: &str = r#"
name: sample
variables: { tasks: 2, label: plain, limit: }
bolts:
  last:
    code: last.rs
    parallelism: "${tasks}"
    with: { label: "${label}", tasks: "${tasks}", both: "${label}-$${tasks}", limit: "${limit}" }
    inputs: [{ from: first.odd, grouping: fields, by: [b, a] }, numbers]
  first:
    code: first.rs
    inputs: [{ from: numbers, grouping: none }]
    streams: { odd: { a: int, b: time } }
spouts:
  numbers: { use: rate }
"#;

fn option(name: &str, variables: &[(&str, &str)]) -> Value {
    let topology = check(FILE, variables).unwrap();
    let mut options: Value = Reader::new(&topology.components[2].options).read().unwrap();
    gale_operator::template::expand_env(&mut options, &|_| Ok(Some("a secret".into()))).unwrap();
    options.get(name).unwrap().clone()
}

#[test]
fn defaults_are_filled_in() {
    let it = check(FILE, &[]).unwrap();
    assert_eq!((it.guarantee(), it.workers, it.max_pending), (Guarantee::AtLeastOnce, 1, None));
    assert_eq!((it.message_timeout().as_secs(), it.max_retries, it.key_groups), (30, 5, 128));
    assert_eq!((it.backoff_min_micros, it.backoff_max_micros), (10_000, 10_000_000));
    let code = it.components[1].code().unwrap();
    assert_eq!((code.memory_bytes, code.time_micros), (256 << 20, 10_000_000));
}

#[test]
fn components_come_after_what_they_read_and_inputs_are_resolved() {
    let components = check(FILE, &[]).unwrap().components;
    assert_eq!(
        components.iter().map(|it| &it.id).collect::<Vec<_>>(),
        ["numbers", "first", "last"]
    );
    let inputs =
        components[2].inputs.iter().map(|it| (it.component, it.stream, it.grouping(), &it.by[..]));
    let expected =
        [(Some(1), 1, Grouping::Fields, &[1, 0][..]), (Some(0), 0, Grouping::Shuffle, &[])];
    assert_eq!(inputs.collect::<Vec<_>>(), expected);
}

#[test]
fn a_variable_may_become_a_number_but_text_stays_text() {
    assert_eq!(check(FILE, &[("tasks", "5")]).unwrap().components[2].parallelism, 5);
    assert_eq!(option("tasks", &[("tasks", "5")]), 5.into());
    assert_eq!(option("label", &[("label", "5")]), "5".into());
    assert_eq!(option("limit", &[("limit", "007")]), "007".into());
    assert_eq!(option("limit", &[]), Value::Null);
    assert_eq!(option("both", &[]), "plain-${tasks}".into());
}

#[test]
fn a_value_cannot_change_the_files_shape_or_read_the_environment() {
    for value in ["x\" }\n    tick: 1s", "[a, b]", "${tasks}", "${env:HOME}", "$${", ""] {
        assert_eq!(option("label", &[("label", value)]), value.into());
    }
}

#[test]
fn the_environment_is_not_read_into_the_checked_topology() {
    let topology = check(&FILE.replace("${label}-", "${env:PATH}"), &[]).unwrap();
    let stored = String::from_utf8_lossy(&topology.components[2].options).into_owned();
    assert!(stored.contains("${env:PATH}"), "{stored}");
}

#[test]
fn setting_an_unknown_variable_is_a_mistake() {
    let [mistake] = check(FILE, &[("lable", "x")]).unwrap_err().all.try_into().unwrap();
    assert_eq!((mistake.line, &*mistake.help), (3, "did you mean `label`?"));
}

#[test]
fn a_byte_order_mark_and_windows_line_endings_change_nothing() {
    let saved_on_windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    assert_eq!(check(&saved_on_windows, &[]).unwrap(), check(FILE, &[]).unwrap());
}

#[test]
fn an_update_inherits_each_variable_unless_the_file_or_the_command_has_changed_it() {
    let source = |text: &str, set: &[(&str, &str)]| gale_spec::Source {
        text: text.into(),
        variables: set.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        ..gale_spec::Source::default()
    };
    let old = [("tasks", "5"), ("label", "old"), ("limit", "1"), ("gone", "x")];
    let mut new = source(&FILE.replace("tasks: 2", "tasks: 3"), &[("limit", "2")]);
    assert_eq!(gale_spec::inherit_variables(&source(FILE, &old), &mut new), ["gone", "tasks"]);
    assert_eq!(new.variables, source("", &[("label", "old"), ("limit", "2")]).variables);
}

#[test]
fn no_bolt_may_write_what_a_folder_or_a_pattern_would_read() {
    let is_refused = |with: &str, output: &str| {
        let spouts = format!("spouts: {{ a: {{ use: file, with: {{ {with} }} }} }}");
        let bolts =
            format!("bolts: {{ b: {{ use: file, with: {{ path: {output} }}, inputs: [a] }} }}");
        check(&format!("name: t\n{spouts}\n{bolts}"), &[])
            .is_err_and(|it| it.to_string().contains("that `a` reads"))
    };
    assert!(
        is_refused("path: 'in/*.txt'", "./in/a.txt") && is_refused("path: ./in/", "in/deep/a.txt")
    );
    assert!(is_refused("path: a.log, follow: true", "a.log") && is_refused("path: .", "a.txt"));
    assert!(!is_refused("path: 'in/*.txt'", "in/a.csv") && !is_refused("path: in", "inner/a.txt"));
    assert!(!is_refused("path: a.log, follow: true", "b.log"));
}

#[test]
fn a_variable_with_no_value_unsets_its_key_in_a_built_ins_nested_options() {
    let text = "
name: t
variables: { field: }
spouts:
  a: { use: file, with: { path: a.jsonl, pick: { n: '${field}', m: b } }, emits: [n, m] }
bolts:
  b: { use: console, inputs: [a] }
";
    let pick = |variables| {
        let topology = check(text, variables).unwrap();
        let options: Value = Reader::new(&topology.components[0].options).read().unwrap();
        options.get("pick").unwrap().clone()
    };
    assert_eq!(pick(&[]), Value::map([("m", "b".into())]));
    assert_eq!(pick(&[("field", "a")]), Value::map([("n", "a".into()), ("m", "b".into())]));
}
