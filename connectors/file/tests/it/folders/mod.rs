//! Folders, patterns and `follow`.

mod many;
mod rotation;
mod unended;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::{Duration, Instant, UNIX_EPOCH};

use gale_operator::testing::{Component, Drained, drain};
use gale_operator::{CaughtUp, Role, Spout};
use gale_tuple::Type;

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
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        symlink(target, self.path(name)).unwrap();
    }

    /// Makes the file look as if it had been quiet for a long time.
    fn age(&self, name: &str, second: u64) {
        let time = UNIX_EPOCH + Duration::from_secs(second);
        File::open(self.path(name)).unwrap().set_modified(time).unwrap();
    }

    fn followed(&self, name: &str) -> Component {
        component(&self.path(name), &[("follow", true.into())])
    }

    /// The same with event time, under which the spout says when it has [caught up](catch_up).
    fn watched(&self, name: &str, field: &str) -> Component {
        let emits = Some(fields(&[(field, Type::String)]));
        Component { emits, event_time_field: Some(field.into()), ..self.followed(name) }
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

/// All that a [watched](Folder::watched) spout gives until it has listed its folder three more times.
async fn catch_up(spout: &mut dyn Spout) -> Drained {
    let mut found = Drained::default();
    for _ in 0..3 {
        let since = Instant::now();
        while !matches!(spout.caught_up(""), CaughtUp::At(moment) if moment >= since) {
            let pull = tokio::time::timeout(Duration::from_secs(60), found.pull(spout, 100));
            pull.await.expect("it did not catch up").unwrap();
            spout.split_changes();
        }
    }
    found
}

/// Checks that a watched spout has these lines, and nothing else.
async fn expect_only(spout: &mut dyn Spout, expected: &[&str]) {
    let found = catch_up(spout).await;
    assert_eq!((lines(&found), &found.unreadable[..]), (expected.into(), &[][..]));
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
    folder.append(".a.csv", "word\nwith no line end");
    folder.age(".a.csv", 1);
    folder.rename(".a.csv", "a.csv");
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
        let mut component = folder.watched(name, "word");
        let mut spout = open(&component).await;
        expect_only(&mut *spout, &[]).await;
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

#[tokio::test]
async fn a_pattern_goes_through_linked_folders_and_reads_each_folder_once() {
    let folder = Folder::with(&[("in/day1/a.txt", "a"), ("elsewhere/b.txt", "b")]);
    folder.link("in/day2", "../elsewhere");
    folder.link("in/also-day1", "day1");
    folder.link("in/day1/loop", "..");
    folder.link("elsewhere/back", "../in");
    folder.link("in/nowhere", "missing");
    for (path, expected) in [
        ("in", &["a", "b"][..]),
        ("in/*/*.txt", &["a", "b"]),
        ("in/**/*.txt", &["a", "b"]),
        ("in/also*/*", &["a"]),
    ] {
        let found = drain(&mut *open(&component(&folder.path(path), &[])).await, 10).await.unwrap();
        assert_eq!(lines(&found), expected, "{path}");
    }
}

#[tokio::test]
async fn a_file_that_was_renamed_between_two_runs_is_read_on_by_one_task() {
    let folder = Folder::with(&[]);
    (0..30).for_each(|n| folder.append(&format!("{n}.txt"), format!("old {n}\n")));
    let mut component = component(&folder.path("*.txt"), &[]);
    assert_eq!(many::run(&mut component, 3).await.len(), 30);
    (0..30).rev().for_each(|n| folder.rename(&format!("{n}.txt"), &format!("{}.txt", n + 1)));
    folder.append("7.txt", "added\n");
    folder.append("0.txt", "old 0\n");
    assert_eq!(many::run(&mut component, 4).await, ["added", "old 0"]);
    assert_eq!(many::run(&mut component, 2).await, [""; 0]);
}

#[tokio::test]
async fn a_compressed_file_that_only_begins_the_same_is_refused() {
    let text =
        |word: &str| gzip(&format!("{}\n{}", " ".repeat(1100), format!("{word}\n").repeat(50)));
    let folder = Folder::with(&[]);
    folder.append("a.gz", text("old"));
    let mut component = component(&folder.path("a.gz"), &[]);
    many::run(&mut component, 1).await;
    fs::write(folder.path("a.gz"), text("a new word")).unwrap();
    let error = drain(&mut *open(&component).await, 10).await.unwrap_err();
    assert!(error.to_string().contains("replaced"), "{error}");
}
