//! Folders, patterns and `follow`.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use gale_operator::testing::{Component, Drained, drain};
use gale_operator::{Output, Role, Spout};
use gale_tuple::{Type, Value};

use crate::compressed::gzip;
use crate::csv::component;
use crate::file_spout::lines;
use crate::{fields, kind};

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.append(name, text));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn append(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        File::options()
            .append(true)
            .create(true)
            .open(self.path(name))
            .unwrap()
            .write_all(text.as_ref())
            .unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn followed(&self, name: &str) -> Component {
        component(&self.path(name), &[("follow", true.into())])
    }
}

async fn open(component: &Component) -> Box<dyn Spout> {
    component.spout(&*kind(Role::Spout, "file")).await.unwrap()
}

/// Takes records until it has this many, dead letters counted.
async fn take(spout: &mut dyn Spout, count: usize) -> Drained {
    let mut found = Drained::default();
    while found.rows.len() + found.unreadable.len() < count {
        let pull = tokio::time::timeout(Duration::from_secs(60), found.pull(spout, 1));
        pull.await.expect("no record came").unwrap();
    }
    found
}

async fn expect(spout: &mut dyn Spout, expected: &[&str]) {
    assert_eq!(lines(&take(spout, expected.len()).await), expected);
}

#[tokio::test]
async fn a_folder_or_a_pattern_is_read_in_the_order_of_names_without_what_is_hidden() {
    let folder = Folder::with(&[
        ("b.txt", "b"),
        ("a.log", "a"),
        ("sub/c.txt", "c"),
        (".d.txt", "d"),
        ("_SUCCESS", "e"),
        ("f.tmp", "f"),
    ]);
    for (path, expected) in [
        ("", &["a", "b", "c"][..]),
        ("*.txt", &["b"]),
        ("**/*.txt", &["b", "c"]),
        ("[ab].*", &["a", "b"]),
    ] {
        let found = drain(&mut *open(&component(&folder.path(path), &[])).await, 10).await.unwrap();
        assert_eq!(lines(&found), expected, "{path}");
    }
    let error = component(&folder.path("*.md"), &[])
        .spout(&*kind(Role::Spout, "file"))
        .await
        .err()
        .unwrap();
    assert!(error.to_string().contains("it names no file"), "{error}");
}

#[tokio::test]
async fn tasks_share_a_folder_and_a_resume_reads_only_what_is_new() {
    let folder = Folder::with(&[]);
    let mut component = Component {
        emits: Some(fields(&[("n", Type::Int)])),
        ..component(&folder.path("*.csv"), &[])
    };
    for (tasks, new) in [(3, 0..40), (5, 40..50), (1, 50..51)] {
        // Each file has a header, and a way of writing, of its own.
        new.clone().for_each(|n| {
            folder.append(
                &format!("{n}.csv"),
                if n % 2 == 0 { format!("n,x\n{n},\n") } else { format!("x;N\n;{n}\n") },
            )
        });
        let (mut numbers, mut positions) = (Vec::new(), component.saved.clone());
        for task in 0..tasks {
            let mut spout = open(&Component { task, tasks, ..component.clone() }).await;
            numbers.extend(
                drain(&mut *spout, 10)
                    .await
                    .unwrap()
                    .rows
                    .concat()
                    .iter()
                    .map(|it| it.as_int().unwrap()),
            );
            positions.extend(spout.positions());
        }
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(new));
        component.saved = positions;
    }
}

#[tokio::test]
async fn a_followed_log_is_read_through_rotation_and_truncation() {
    let folder = Folder::with(&[("app.log.1", "older\n")]);
    let mut spout = open(&folder.followed("app.log")).await;
    folder.append("app.log", "one\ntw");
    expect(&mut *spout, &["one"]).await;
    folder.append("app.log", "o\n");
    expect(&mut *spout, &["two"]).await;

    folder.rename("app.log.1", "app.log.2");
    folder.rename("app.log", "app.log.1");
    folder.append("app.log.1", "written after the rename\n");
    folder.append("app.log", "three\n");
    expect(&mut *spout, &["written after the rename", "three"]).await;

    File::create(folder.path("app.log")).unwrap();
    folder.append("app.log", "longer than what was cut\n");
    expect(&mut *spout, &["longer than what was cut"]).await;
}

#[tokio::test]
async fn a_resume_catches_up_through_the_copies_that_were_rotated_meanwhile() {
    let folder = Folder::with(&[("app.log", "one\n")]);
    let mut component = folder.followed("app.log");
    let mut spout = open(&component).await;
    expect(&mut *spout, &["one"]).await;
    component.saved = spout.positions();
    drop(spout);

    fs::remove_file(folder.path("app.log")).unwrap();
    folder.append("app.log.1", "three\n");
    File::open(folder.path("app.log.1"))
        .unwrap()
        .set_modified(UNIX_EPOCH + Duration::from_secs(1))
        .unwrap();
    folder.append("app.log.2.gz", gzip("one\ntwo\n"));
    folder.append("app.log", "four\n");
    expect(&mut *open(&component).await, &["two", "three", "four"]).await;
}

#[tokio::test]
async fn new_files_are_read_as_they_appear_and_a_bad_one_stops_nothing() {
    let folder = Folder::with(&[]);
    let component =
        Component { emits: Some(fields(&[("word", Type::String)])), ..folder.followed("*.csv") };
    let mut spout = open(&component).await;
    folder.append("b.csv.tmp", "word\nfirst\n");
    folder.rename("b.csv.tmp", "b.csv");
    expect(&mut *spout, &["first"]).await;
    folder.append("bad.csv", b"PK\x03\x04");
    let letter = take(&mut *spout, 1).await.unreadable.remove(0);
    assert!(letter.origin.unwrap().ends_with("bad.csv") && letter.error.contains("ZIP"));
    folder.append("a.csv", "word\nwith no line end");
    expect(&mut *spout, &["with no line end"]).await;
}

#[tokio::test]
async fn a_log_that_had_no_record_at_the_stop_loses_none_to_a_rotation() {
    for (name, header) in [("app.log", ""), ("app.csv", "word\n")] {
        let (copy, older) = (format!("{name}.1"), format!("{name}.2"));
        let folder = Folder::with(&[(&older, &format!("{header}history\n")), (name, header)]);
        File::open(folder.path(&older))
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_secs(1))
            .unwrap();
        let mut component =
            Component { emits: Some(fields(&[("word", Type::String)])), ..folder.followed(name) };
        let mut spout = open(&component).await;
        let key = if header.is_empty() { "behind" } else { "ended_at" };
        while spout.positions().values().all(|it| it.get(key).and_then(Value::as_int).is_none()) {
            spout.next(1, &mut Output::default()).await.unwrap();
        }
        component.saved = spout.positions();
        drop(spout);

        folder.append(name, "one\n");
        folder.rename(name, &copy);
        folder.append(name, format!("{header}two\n"));
        expect(&mut *open(&component).await, &["one", "two"]).await;
    }
}

#[tokio::test]
async fn a_file_that_only_begins_the_same_is_not_taken_for_the_one_that_was_read() {
    let start = " ".repeat(1100) + "\n";
    for path in ["a.txt", "*.txt"] {
        let folder = Folder::with(&[("a.txt", &format!("{start}1\n2\n"))]);
        let mut component = component(&folder.path(path), &[]);
        let mut spout = open(&component).await;
        drain(&mut *spout, 10).await.unwrap();
        component.saved = spout.positions();
        fs::write(folder.path("a.txt"), format!("{start}101\n102\n")).unwrap();
        match component.spout(&*kind(Role::Spout, "file")).await {
            Ok(mut spout) => {
                assert_eq!(lines(&drain(&mut *spout, 10).await.unwrap())[1..], ["101", "102"])
            }
            Err(error) => {
                assert!(path == "a.txt" && error.to_string().contains("replaced"), "{error}")
            }
        }
    }
}

#[tokio::test]
async fn a_folder_of_tables_is_not_read_as_lines_unless_that_is_asked_for() {
    let folder = Folder::with(&[("a.csv.gz", "a\n")]);
    let error =
        component(&folder.path(""), &[]).spout(&*kind(Role::Spout, "file")).await.err().unwrap();
    assert!(error.to_string().contains("a.csv.gz would be read as plain lines; set `format`"));
    expect(&mut *open(&component(&folder.path(""), &[("format", "lines".into())])).await, &["a"])
        .await;
}
