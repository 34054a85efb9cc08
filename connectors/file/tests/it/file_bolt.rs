//! Tests of the `file` bolt.

use std::fs;
use std::path::Path;

use gale_operator::testing::{Component, feed};
use gale_operator::{Bolt, Fault, Output, Role};
use gale_tuple::abi::{Action, InputId};
use gale_tuple::{Time, Type, Value};

use crate::{fields, file_spout, kind};

async fn open(
    path: &Path,
    if_exists: &str,
    input: &[(&str, Type)],
) -> Result<Box<dyn Bolt>, Fault> {
    let options = [("path", path.to_str().unwrap().into()), ("if_exists", if_exists.into())];
    let component = Component { input: fields(input), task: 3, ..Component::with(options) };
    component.bolt(&*kind(Role::Bolt, "file")).await
}

const N: &[(&str, Type)] = &[("n", Type::Any)];

#[tokio::test]
async fn what_it_writes_reads_back_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let input = [
        ("a \"name\"", Type::String),
        ("f", Type::Float),
        ("at", Type::Time),
        ("b", Type::Bytes),
        ("m", Type::Map),
    ];
    let map = Value::map([("k", vec![i64::MIN.into(), Value::Null, 1.0.into()].into())]);
    let rows = [
        vec!["two\nlines\0🐳".into(), 0.1.into(), Time(-1).into(), Value::Bytes(vec![0, 255]), map],
        vec!["".into(), f64::NEG_INFINITY.into(), Value::Null, Value::Null, Value::Null],
    ];
    let mut bolt =
        open(&folder.path().join("new/part-{task}.jsonl"), "error", &input).await.unwrap();
    feed(&mut *bolt, &rows).await.unwrap();
    let text = fs::read_to_string(folder.path().join("new/part-3.jsonl")).unwrap();
    assert!(text.contains(r#""at":"1969-12-31T23:59:59.999999Z","b":"AP8=""#), "{text}");
    assert_eq!(file_spout::read("a.jsonl", text.as_bytes(), &input).await.unwrap().rows, rows);
}

#[tokio::test]
async fn a_file_with_data_is_touched_only_as_if_exists_says() {
    let cases = [("error", "old"), ("append", "old\n{\"n\":1}\n"), ("replace", "{\"n\":1}\n")];
    for (if_exists, expected) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "old").unwrap();
        match open(file.path(), if_exists, N).await {
            Ok(mut bolt) => drop(feed(&mut *bolt, &[(1,)]).await.unwrap()),
            Err(error) => assert!(error.to_string().contains("already has data"), "{error}"),
        }
        assert_eq!(fs::read_to_string(&file).unwrap(), expected);
    }
}

#[tokio::test]
async fn a_file_has_one_writer() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut first = open(file.path(), "replace", N).await.unwrap();
    feed(&mut *first, &[(1,)]).await.unwrap();
    let error = open(file.path(), "replace", N).await.err().unwrap().to_string();
    assert!(error.ends_with("another task or topology is writing it"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "{\"n\":1}\n");
}

#[tokio::test]
async fn a_tuple_that_its_format_cannot_hold_is_rejected_and_leaves_no_trace() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let options = [("path", file.path().to_str().unwrap().into()), ("format", "lines".into())];
    let component = Component { input: fields(N), ..Component::with(options) };
    let mut bolt = component.bolt(&*kind(Role::Bolt, "file")).await.unwrap();
    let out = feed(&mut *bolt, &[("two\nlines",), ("one",)]).await.unwrap();
    let is_right =
        matches!(out.actions[..], [Action::Reject(InputId(0), _), Action::Hold(InputId(1))]);
    assert!(is_right, "{:?}", out.actions);
    assert_eq!(fs::read_to_string(&file).unwrap(), "one\n");
}

#[tokio::test]
async fn the_latest_time_of_all_is_written() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bolt = open(file.path(), "error", N).await.unwrap();
    feed(&mut *bolt, &[(Time(i64::MAX),)]).await.unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "{\"n\":\"+294247-01-10T04:00:54.775807Z\"}\n");
}

async fn take_over(path: &Path) -> Box<dyn Bolt> {
    let options = [("path", path.to_str().unwrap().into()), ("if_exists", "replace".into())];
    let component = Component { input: fields(N), is_resumed: true, ..Component::with(options) };
    component.bolt(&*kind(Role::Bolt, "file")).await.unwrap()
}

#[tokio::test]
async fn a_task_that_takes_a_file_over_removes_a_torn_line_and_nothing_else() {
    let (file, long) =
        (tempfile::NamedTempFile::new().unwrap(), format!("{{\"n\":\"{}", "x".repeat(99_999)));
    for (tail, kept) in [
        ("", ""),
        ("{\"n\":1", ""),
        ("\0\0\0", ""),
        (&long, ""),
        ("{\"n\":1}", "{\"n\":1}\n"),
        ("a note", "a note\n"),
    ] {
        fs::write(&file, format!("{{\"n\":0}}\n{tail}")).unwrap();
        feed(&mut *take_over(file.path()).await, &[(2,)]).await.unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), format!("{{\"n\":0}}\n{kept}{{\"n\":2}}\n"));
    }
}

#[tokio::test]
async fn a_task_that_takes_a_file_over_waits_for_its_last_writer() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (mut first, mut second) = (take_over(file.path()).await, take_over(file.path()).await);
    assert!(matches!(feed(&mut *second, &[(2,)]).await, Err(Fault::Retry(_))));
    feed(&mut *first, &[(1,)]).await.unwrap();
    drop(first);
    feed(&mut *second, &[(2,)]).await.unwrap();
    assert_eq!(fs::read_to_string(&file).unwrap(), "{\"n\":1}\n{\"n\":2}\n");
}

#[tokio::test]
async fn inputs_are_held_until_their_lines_are_synced() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut bolt = open(file.path(), "error", N).await.unwrap();
    let ids = [InputId(0), InputId(1)];
    assert_eq!(feed(&mut *bolt, &[(1,), (2,)]).await.unwrap().actions, ids.map(Action::Hold));
    bolt.ready().await;
    let mut out = Output::default();
    bolt.wake(&mut out).await.unwrap();
    assert_eq!(out.actions, ids.map(Action::Ack));
}

#[tokio::test]
async fn a_url_or_an_unknown_placeholder_is_refused_wherever_a_path_goes() {
    let cases = [
        ("s3://key:secret@bucket/a.csv", "names no bucket"),
        ("s3:/bucket/a.csv", "is a URL (`s3://`)"),
        ("out/https://example.com/a.csv", "is a URL (`https://`)"),
        ("file:///tmp/a.csv", "is a URL (`file://`)"),
        ("dt={date}/a.csv", "does not know `{date}`"),
        ("{a,b}.csv", "does not know `{a,b}`"),
        ("{Task}.csv", "does not know `{Task}`"),
    ];
    let users = [
        (Role::Spout, "file", "path"),
        (Role::Bolt, "file", "path"),
        (Role::Bolt, "lookup", "table"),
    ];
    for ((path, cause), (role, name, option)) in
        cases.into_iter().flat_map(|it| users.map(|user| (it, user)))
    {
        let component = Component { input: fields(N), ..Component::with([(option, path.into())]) };
        let error = component.bolt(&*kind(role, name)).await.err().unwrap().to_string();
        // The `file` bolt takes a name in braces for a field.
        let cause = match cause.strip_prefix("does not know `{") {
            Some(field) if (role, name) == (Role::Bolt, "file") => {
                format!("emits no field `{}", field.replace('}', ""))
            }
            _ => cause.into(),
        };
        assert!(error.contains(&cause) && !error.contains("secret"), "{name}, {path}: {error}");
    }
}
