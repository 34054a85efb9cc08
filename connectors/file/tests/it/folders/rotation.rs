//! A followed file is the file itself, whatever becomes of its name.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;

use gale_operator::Spout;
use gale_operator::testing::Component;
use gale_tuple::Value;

use super::{Folder, expect, expect_only, open};
use crate::compressed::gzip;
use crate::csv::component;

/// Runs `change` while the spout is running, or else between a stop and a resume.
async fn around(
    (spout, component): (&mut Box<dyn Spout>, &mut Component),
    stops: bool,
    change: impl FnOnce(),
) {
    if !stops {
        return change();
    }
    component.saved = spout.positions();
    // A spout reads nothing until it is first asked.
    *spout = open(component).await;
    change();
}

#[tokio::test]
async fn a_file_is_finished_whatever_it_is_renamed_to_and_is_not_read_twice() {
    let names =
        ["logs/app.log.1", "logs/app-old.txt", "logs/b.log", "logs/.x", "logs/old/a", "done/a"];
    let cases =
        names.into_iter().flat_map(|name| ["logs/app.log", "logs/*.log"].map(|it| (name, it)));
    let runs = cases.flat_map(|it| [(it, false), (it, true)]).map(async |((name, path), stops)| {
        let folder = Folder::with(&[("logs/app.log", "one\n")]);
        let mut component = folder.watched(path, "line");
        let mut spout = open(&component).await;
        expect_only(&mut *spout, &["one"]).await;
        around((&mut spout, &mut component), stops, || {
            folder.rename("logs/app.log", name);
            folder.append(name, "two\n");
        })
        .await;
        expect_only(&mut *spout, &["two"]).await;
        folder.append("logs/app.log", "one\nthree\n");
        expect_only(&mut *spout, &["one", "three"]).await;
        around((&mut spout, &mut component), stops, || folder.append(name, "late\n")).await;
        expect_only(&mut *spout, &["late"]).await;
    });
    tokio::task::JoinSet::from_iter(runs).join_all().await;
}

#[tokio::test]
async fn the_file_that_a_link_leads_to_is_followed_through_its_rotations() {
    let cases = ["containers/app.log", "containers/*.log"]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)]);
    let runs = cases.map(async |(path, stops)| {
        let folder = Folder::with(&[("pods/a/0.log", "one\n")]);
        folder.link("containers/app.log", "../pods/a/0.log");
        let mut component = folder.watched(path, "line");
        let mut spout = open(&component).await;
        expect_only(&mut *spout, &["one"]).await;
        around((&mut spout, &mut component), stops, || {
            folder.append("pods/a/0.log", "two\n");
            folder.age("pods/a/0.log", 1);
            folder.rename("pods/a/0.log", "pods/a/0.log.20260101-120000");
            folder.append("pods/a/0.log", "three\n");
            folder.rename("pods/a/0.log", "pods/a/0.log.20260101-130000");
            folder.append("pods/a/0.log", "four\n");
        })
        .await;
        expect_only(&mut *spout, &["two", "three", "four"]).await;
        around((&mut spout, &mut component), stops, || {
            folder.append("pods/a/0.log", "five\n");
            folder.append("pods/b/0.log", "six\n");
            fs::remove_file(folder.path("containers/app.log")).unwrap();
            folder.link("containers/app.log", "../pods/b/0.log");
        })
        .await;
        expect_only(&mut *spout, &["five", "six"]).await;
    });
    tokio::task::JoinSet::from_iter(runs).join_all().await;
}

#[tokio::test]
async fn a_file_is_read_on_while_its_writer_has_it_open_after_a_deletion() {
    let folder = Folder::with(&[("app.log", "one\n")]);
    let mut spout = open(&folder.watched("app.log", "line")).await;
    expect_only(&mut *spout, &["one"]).await;
    let mut writer = File::options().append(true).open(folder.path("app.log")).unwrap();
    fs::remove_file(folder.path("app.log")).unwrap();
    expect_only(&mut *spout, &[]).await;
    writer.write_all(b"two\n").unwrap();
    folder.append("app.log", "one\n");
    expect_only(&mut *spout, &["two", "one"]).await;
}

#[tokio::test]
async fn each_line_comes_once_through_copying_truncation_and_compression() {
    let cases = ["app.log", "*.log"].into_iter().flat_map(|it| [(it, false), (it, true)]);
    let runs = cases.flat_map(|it| [(it, 1), (it, 2000)]).map(async |((path, stops), width)| {
        let line = |word: &str| word.repeat(width);
        let folder = Folder::with(&[("app.log", &format!("{}\n", line("a")))]);
        let append = |word| folder.append("app.log", line(word) + "\n");
        let copy = || fs::copy(folder.path("app.log"), folder.path("app.log.1")).map(drop).unwrap();
        let truncate = || File::create(folder.path("app.log")).map(drop).unwrap();
        let mut component = folder.watched(path, "line");
        let mut spout = open(&component).await;
        expect_only(&mut *spout, &[&line("a")]).await;

        // The copy is seen while the original still has its lines, and gets one more.
        copy();
        expect_only(&mut *spout, &[]).await;
        append("b");
        expect_only(&mut *spout, &[&line("b")]).await;
        truncate();
        append("c");
        expect_only(&mut *spout, &[&line("c")]).await;

        around((&mut spout, &mut component), stops, || {
            append("d");
            folder.rename("app.log.1", "app.log.2");
            copy();
            truncate();
        })
        .await;
        expect_only(&mut *spout, &[&line("d")]).await;

        for name in ["app.log.2", "app.log.1"] {
            let packed = gzip(&fs::read_to_string(folder.path(name)).unwrap());
            let (start, end) = packed.split_at(packed.len() / 2);
            folder.append(&format!("{name}.gz"), start);
            expect_only(&mut *spout, &[]).await;
            around((&mut spout, &mut component), stops, || {
                folder.append(&format!("{name}.gz"), end);
                fs::remove_file(folder.path(name)).unwrap();
            })
            .await;
        }
        append("e");
        expect_only(&mut *spout, &[&line("e")]).await;
    });
    tokio::task::JoinSet::from_iter(runs).join_all().await;
}

#[tokio::test]
async fn old_copies_stay_unread_when_they_are_compressed_even_as_xz() {
    let folder =
        Folder::with(&[("app.log.2", "older\n"), ("app.log.1", "old\n"), ("app.log", "one\n")]);
    let mut spout = open(&folder.watched("app.log", "line")).await;
    expect_only(&mut *spout, &["one"]).await;
    folder.append("app.log.3.xz", b"\xfd7zXZ\0");
    folder.append("app.log.2.gz", gzip("old\n"));
    ["app.log.1", "app.log.2"].iter().for_each(|it| fs::remove_file(folder.path(it)).unwrap());
    folder.append("app.log", "two\n");
    expect_only(&mut *spout, &["two"]).await;
}

#[tokio::test]
async fn nuls_before_the_first_line_spoil_no_record_however_many_they_are() {
    for (length, is_sparse) in [(8, true), (20 << 20, true), (20 << 20, false)] {
        let folder = Folder::with(&[("app.jsonl", "{\"n\":\"1\"}\n")]);
        let mut component = folder.watched("app.jsonl", "n");
        let mut spout = open(&component).await;
        expect_only(&mut *spout, &["1"]).await;
        for (round, stops) in [(1, false), (2, true)] {
            let (file, offset) =
                (File::create(folder.path("app.jsonl")).unwrap(), round * (length + 20));
            if !is_sparse {
                file.write_all_at(&vec![0; offset], 0).unwrap();
            }
            file.write_all_at(b"{\"n\":\"2\"}\n", offset as u64).unwrap();
            expect_only(&mut *spout, &["2"]).await;
            around((&mut spout, &mut component), stops, || {
                folder.append("app.jsonl", "{\"n\":\"3\"}\n")
            })
            .await;
            expect_only(&mut *spout, &["3"]).await;
        }
    }
}

#[tokio::test]
async fn a_folder_from_a_backup_is_read_on_and_a_file_with_other_contents_from_its_start() {
    let files = [("in/a.log.1", "a\n"), ("in/a.log", "b\n"), ("in/c.log", "c\n")];
    let folder = Folder::with(&files);
    let mut component = folder.watched("in", "line");
    let mut spout = open(&component).await;
    expect_only(&mut *spout, &["a", "b", "c"]).await;
    around((&mut spout, &mut component), true, || {
        fs::remove_dir_all(folder.path("in")).unwrap();
        files[..2].iter().for_each(|(name, text)| folder.append(name, text));
        folder.append("in/a.log", "more\n");
        folder.append("in/c.log", "other\nlines\n");
    })
    .await;
    expect_only(&mut *spout, &["more", "other", "lines"]).await;
}

/// What `gzip` does, with the name that the log has by then.
fn compress(folder: &Folder, name: &str, packed: &str) {
    folder.append(packed, gzip(&fs::read_to_string(folder.path(name)).unwrap()));
    fs::remove_file(folder.path(name)).unwrap();
}

#[tokio::test]
async fn each_line_comes_once_through_rotations_that_keep_the_extension() {
    let cases = ["app.log", "*.log", "app*"].into_iter().flat_map(|it| [(it, false), (it, true)]);
    let runs = cases.map(async |(path, stops)| {
        let folder = Folder::with(&[("app.log", "one\n")]);
        let mut component = folder.watched(path, "line");
        let mut spout = open(&component).await;
        expect_only(&mut *spout, &["one"]).await;
        let steps: [(&str, &(dyn Fn() + Sync)); 5] = [
            ("compressed", &|| compress(&folder, "app.log", "app-20260501.log.gz")),
            ("copied", &|| {
                fs::copy(folder.path("app.log"), folder.path("app.1.log")).unwrap();
                File::create(folder.path("app.log")).unwrap();
            }),
            ("shifted", &|| {
                compress(&folder, "app.1.log", "app.2.log.gz");
                folder.rename("app.log", "app.1.log");
            }),
            ("renamed", &|| folder.rename("app.log", "app-2026-05-02T10-00-00.000.log")),
            ("packed later", &|| {
                let name = "app-2026-05-02T10-00-00.000.log";
                compress(&folder, name, &format!("{name}.gz"));
            }),
        ];
        for (line, rotate) in steps {
            around((&mut spout, &mut component), stops, || {
                folder.append("app.log", format!("{line}\n"));
                rotate();
            })
            .await;
            expect_only(&mut *spout, &[line]).await;
            folder.append("app.log", format!("after {line}\n"));
            expect_only(&mut *spout, &[&format!("after {line}")]).await;
        }
    });
    tokio::task::JoinSet::from_iter(runs).join_all().await;
}

#[tokio::test]
async fn a_file_that_is_only_named_like_a_rotated_one_is_a_file_in_its_own_right() {
    let folder = Folder::with(&[("app.log", "one\n")]);
    let mut single = open(&folder.watched("app.log", "line")).await;
    let mut pattern = open(&folder.watched("*.log", "line")).await;
    expect_only(&mut *single, &["one"]).await;
    expect_only(&mut *pattern, &["one"]).await;
    folder.append("app-20260501.log", "other\n");
    expect_only(&mut *pattern, &["other"]).await;
    expect_only(&mut *single, &[]).await;
    folder.append("app.1.log", "one\ntwo\n");
    expect(&mut *pattern, &["one", "two"]).await;
    expect_only(&mut *single, &[]).await;
}

#[tokio::test]
async fn a_log_that_was_rotated_twice_during_a_stop_is_read_through() {
    let folder = Folder::with(&[("app.log", "one\n")]);
    let mut component = folder.watched("app.log", "line");
    let mut spout = open(&component).await;
    expect_only(&mut *spout, &["one"]).await;
    around((&mut spout, &mut component), true, || {
        folder.rename("app.log", "app.2.log");
        folder.append("app.1.log", "two\n");
        folder.append("app.log", "three\n");
    })
    .await;
    expect_only(&mut *spout, &["two", "three"]).await;
}

#[tokio::test]
async fn an_empty_log_that_is_written_and_compressed_between_two_looks_is_read_once() {
    let folder = Folder::with(&[("app.log", "")]);
    let mut spout = open(&folder.watched("app.log", "line")).await;
    expect_only(&mut *spout, &[]).await;
    folder.append("app.log", "one\n");
    compress(&folder, "app.log", "app.log.1.gz");
    expect_only(&mut *spout, &["one"]).await;
}

#[tokio::test]
async fn a_table_that_loses_its_header_to_a_truncation_is_read_by_its_columns() {
    let folder = Folder::with(&[("a.csv", "id,amount\n1,100\n")]);
    let columns = vec![Value::from("id"), "amount".into()].into();
    let given = component(&folder.path("a.csv"), &[("follow", true.into()), ("columns", columns)]);
    let component = Component { options: given.options, ..folder.watched("a.csv", "amount") };
    let mut spout = open(&component).await;
    expect_only(&mut *spout, &["100"]).await;
    fs::write(folder.path("a.csv"), "2,200\n").unwrap();
    expect_only(&mut *spout, &["200"]).await;
}
