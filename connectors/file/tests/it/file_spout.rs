//! Tests of the `file` spout on a single file.

use gale_operator::testing::{Component, Drained, drain};
use gale_operator::{Fault, Next, Role};
use gale_tuple::{MAX_ROW_BYTES, Time, Type, Value};

use crate::{fields, kind};

pub async fn read(name: &str, bytes: &[u8], emits: &[(&str, Type)]) -> Result<Drained, Fault> {
    read_with(name, bytes, emits, 1).await
}

async fn read_with(
    name: &str,
    bytes: &[u8],
    emits: &[(&str, Type)],
    repeat: i64,
) -> Result<Drained, Fault> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let options = [("path", path.to_str().unwrap().into()), ("repeat", repeat.into())];
    let component = Component { emits: Some(fields(emits)), ..Component::with(options) };
    drain(&mut *component.spout(&*kind(Role::Spout, "file")).await?, 100).await
}

pub const LINE: &[(&str, Type)] = &[("line", Type::Any)];

pub fn lines(drained: &Drained) -> Vec<&str> {
    drained.rows.iter().map(|row| row[0].as_str().unwrap()).collect()
}

/// The line number and the error of each record that could not be read.
pub fn unreadable(drained: &Drained) -> Vec<(&str, &str)> {
    let all = drained.unreadable.iter();
    all.map(|it| (it.origin.as_ref().unwrap().rsplit(':').next().unwrap(), &*it.error)).collect()
}

#[tokio::test]
async fn a_leading_bom_and_line_ending_crs_are_dropped_on_every_repeat_and_nothing_else() {
    let text = "\u{feff}one\r\n\r\n t\rwo \n\u{feff}three";
    let drained = read_with("a.txt", text.as_bytes(), LINE, 2).await.unwrap();
    assert_eq!(lines(&drained), ["one", "", " t\rwo ", "\u{feff}three"].repeat(2));
}

#[tokio::test]
async fn an_empty_file_ends_at_once_however_often_it_is_repeated() {
    assert!(read_with("a.txt", b"", LINE, i64::MAX).await.unwrap().rows.is_empty());
}

#[tokio::test]
async fn lines_are_whole_wherever_a_read_ends() {
    for seed in 0..10 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let expected: Vec<String> =
            (0..200).map(|_| "é".repeat(1 + (rng.usize(..1 << 17) >> rng.u8(..18)))).collect();
        let text = expected.join(if seed % 2 == 0 { "\n" } else { "\r\n" });
        assert!(
            lines(&read("a.txt", text.as_bytes(), LINE).await.unwrap()) == expected,
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_line_that_is_not_utf8_is_never_changed() {
    let bytes = b"good\ncaf\xe9\nalso good\n";
    let drained = read("a.txt", bytes, LINE).await.unwrap();
    assert_eq!(lines(&drained), ["good", "also good"]);
    assert_eq!(
        unreadable(&drained),
        [(
            "2",
            "it is not UTF-8: byte 4 is 0xe9; `invalid_text: replace` puts U+FFFD in its place, and `encoding` reads other text"
        )]
    );
    assert_eq!(drained.unreadable[0].raw, b"caf\xe9");

    let drained = read("a.txt", bytes, &[("line", Type::Bytes)]).await.unwrap();
    assert_eq!(drained.rows[1], [Value::Bytes(b"caf\xe9".into())]);
}

#[tokio::test]
async fn utf16_is_read_and_a_broken_character_spoils_only_its_line() {
    let drained = read("a.txt", b"\xff\xfea\0\n\0\0\xd8\n\0\xe9\0", LINE).await.unwrap();
    assert_eq!((lines(&drained), unreadable(&drained)[0].0), (vec!["a", "é"], "2"));
}

#[tokio::test]
async fn a_line_too_long_for_a_tuple_is_a_dead_letter_and_reading_goes_on() {
    let text = format!("before\n{}\nafter\n", "x".repeat(2 * MAX_ROW_BYTES));
    let drained = read("a.txt", text.as_bytes(), LINE).await.unwrap();
    assert_eq!(lines(&drained), ["before", "after"]);
    let error = "it has 33554432 bytes, and the limit for a tuple is 16MiB";
    assert_eq!(unreadable(&drained), [("2", error)]);
}

#[tokio::test]
async fn json_fields_are_picked_and_typed_by_name() {
    let text = r#"{"x":1,"at":"1970-01-01T01:00:01+01:00","n":9007199254740993,"f":2,"b":"AQ=="}

{"n":3.0,"any":{"k":[1,1.5,"\u00e9\ud83d\udc33"]}}"#;
    let emits = [
        ("n", Type::Int),
        ("f", Type::Float),
        ("at", Type::Time),
        ("b", Type::Bytes),
        ("any", Type::Any),
    ];
    let drained = read("a.jsonl", text.as_bytes(), &emits).await.unwrap();
    let nested = Value::map([("k", vec![1.into(), 1.5.into(), "é🐳".into()].into())]);
    let first = [
        9_007_199_254_740_993i64.into(),
        2.0.into(),
        Time(1_000_000).into(),
        Value::Bytes(vec![1]),
        Value::Null,
    ];
    assert_eq!(drained.rows, [first, [3.into(), Value::Null, Value::Null, Value::Null, nested]]);
    assert!(drained.unreadable.is_empty());
}

#[tokio::test]
async fn a_json_record_that_does_not_fit_is_a_dead_letter_with_its_line_and_cause() {
    let cases = [
        (r#"{"n":"x"}"#, "field `n`: expected int, found \"x\""),
        (r#"{"n":1.5}"#, "field `n`: expected int, found 1.5"),
        (r#"{"n":9223372036854775808}"#, "does not fit a 64-bit int"),
        (r#"{"n":1"#, "bad JSON"),
        (r#"{"n":1} {"n":2}"#, "bad JSON"),
        ("[1]", "expected a JSON object, found [1]"),
        ("[", "a file that is one JSON array needs `format: json`"),
    ];
    for (record, cause) in cases {
        let text = format!("{{\"n\":0}}\n{record}\n{{\"n\":2}}\n");
        let drained = read("a.jsonl", text.as_bytes(), &[("n", Type::Int)]).await.unwrap();
        assert_eq!(drained.rows, [[0.into()], [2.into()]]);
        let [("2", error)] = unreadable(&drained)[..] else { panic!("{drained:?}") };
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_spout_that_resumes_after_every_call_gives_what_one_that_runs_through_does() {
    let (mut rng, mut text) = (fastrand::Rng::with_seed(1), "\u{feff}".to_owned());
    for n in 0..300 {
        let length = if n == 100 { MAX_ROW_BYTES + 200_000 } else { rng.usize(..3000) };
        text +=
            &format!("{n}{}{}", "x".repeat(length), rng.choice(["\n", "\r\n", "\n\n"]).unwrap());
    }
    text += "no newline";
    let whole = read_with("a.txt", text.as_bytes(), LINE, 2).await.unwrap();

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut component =
        Component::with([("path", file.path().to_str().unwrap().into()), ("repeat", 2.into())]);
    let (mut resumed, mut next) = (Drained::default(), Next::More);
    while next != Next::Ended {
        let mut spout = component.spout(&*kind(Role::Spout, "file")).await.unwrap();
        let max = rng.usize(1..80);
        next = Next::Idle;
        while next == Next::Idle {
            next = resumed.pull(&mut *spout, max).await.unwrap();
        }
        component.saved = spout.positions();
    }
    assert_eq!((lines(&resumed), unreadable(&resumed)), (lines(&whole), unreadable(&whole)));
    assert_eq!(whole.unreadable.len(), 2);
}

#[tokio::test]
async fn tasks_share_a_large_file_and_each_record_comes_once_through_any_change_of_their_number() {
    let (file, mut rng) =
        (tempfile::Builder::new().suffix(".csv").tempfile().unwrap(), fastrand::Rng::with_seed(1));
    // A quoted line break looks like the start of a record to one who jumps into the file.
    let records = (0..30_000).map(|n| format!("{n},\"{}\n-1,x\"\n", "x".repeat(n % 200)));
    std::fs::write(&file, "n,text\n".to_owned() + &records.collect::<String>()).unwrap();
    let mut component = Component {
        emits: Some(fields(&[("n", Type::Int)])),
        ..crate::csv::component(file.path(), &[])
    };
    let mut found = Drained::default();
    for (tasks, share) in [(3, 1500), (1, 2000), (5, 900), (2, 1000), (30, 100), (4, usize::MAX)] {
        let mut positions = component.saved.clone();
        for task in 0..tasks {
            (component.task, component.tasks) = (task, tasks);
            let (mut spout, before) =
                (component.spout(&*kind(Role::Spout, "file")).await.unwrap(), found.rows.len());
            while found.rows.len() - before < share
                && found.pull(&mut *spout, rng.usize(1..300)).await.unwrap() != Next::Ended
            {
            }
            assert!(tasks != 3 || found.rows.len() - before >= share, "task {task} had no share");
            positions.extend(spout.positions());
        }
        component.saved = positions;
    }
    let mut numbers: Vec<i64> = found.rows.iter().map(|row| row[0].as_int().unwrap()).collect();
    numbers.sort_unstable();
    assert!(
        numbers == Vec::from_iter(0..30_000) && found.unreadable.is_empty(),
        "{} came",
        numbers.len()
    );
}
