//! A followed file's last record, when it has no line end.

use std::fs::File;

use super::{Folder, catch_up, expect_only, open};
use crate::compressed::gzip;

#[tokio::test]
async fn half_a_row_waits_for_its_end_however_old_it_is_and_wherever_its_file_goes() {
    let folder = Folder::with(&[("a.csv", "id,amount\n1,100\n2,25")]);
    folder.age("a.csv", 1);
    let mut component = folder.watched("*.csv", "amount");
    let mut spout = open(&component).await;
    expect_only(&mut *spout, &["100"]).await;
    folder.rename("a.csv", "b.csv");
    expect_only(&mut *spout, &[]).await;
    component.saved = spout.positions();
    spout = open(&component).await;
    folder.rename("b.csv", "b.csv.1");
    folder.append("b.csv", "id,amount\n4,400\n");
    expect_only(&mut *spout, &["400"]).await;
    folder.append("b.csv.1", "00\n3,300\n");
    expect_only(&mut *spout, &["2500", "300"]).await;
}

#[tokio::test]
async fn half_a_row_is_a_dead_letter_once_its_end_cannot_come() {
    let folder = Folder::with(&[("a.csv", "id,amount\n1,100\n2,25")]);
    let mut spout = open(&folder.watched("a.csv", "amount")).await;
    expect_only(&mut *spout, &["100"]).await;
    File::create(folder.path("a.csv")).unwrap();
    let found = catch_up(&mut *spout).await;
    let ([], [letter]) = (&found.rows[..], &found.unreadable[..]) else { panic!("{found:?}") };
    assert!(
        letter.origin.as_ref().unwrap().ends_with("a.csv:3") && letter.raw == b"2,25",
        "{letter:?}"
    );
}

#[tokio::test]
async fn a_record_that_shows_itself_to_be_whole_needs_no_line_end() {
    let folder = Folder::with(&[("a.jsonl", "{\"n\":\"1\"}"), ("b.jsonl", "{\"n\":\"2")]);
    let mut spout = open(&folder.watched("*.jsonl", "n")).await;
    expect_only(&mut *spout, &["1"]).await;
    folder.append("a.jsonl", "\nbad\n");
    let found = catch_up(&mut *spout).await;
    assert_eq!((found.rows.len(), crate::file_spout::unreadable(&found)[0].0), (0, "2"));

    let folder = Folder::with(&[]);
    folder.append("a.csv.gz", gzip("n\n1"));
    folder.age("a.csv.gz", 1);
    expect_only(&mut *open(&folder.watched("*.csv.gz", "n")).await, &["1"]).await;
}

#[tokio::test]
async fn an_open_quote_holds_back_the_lines_of_its_cell_but_not_the_rows_after_it() {
    let folder = Folder::with(&[("a.csv", "id,note\n1,a\n2,\"two\nlines\n")]);
    folder.age("a.csv", 1);
    let mut spout = open(&folder.watched("a.csv", "note")).await;
    expect_only(&mut *spout, &["a"]).await;
    folder.append("a.csv", "\"\n");
    expect_only(&mut *spout, &["two\nlines\n"]).await;

    for (rows, is_quiet) in [(1, true), (20, false)] {
        folder.append("a.csv", format!("3,\"cut\n{}", "4,b\n".repeat(rows)));
        if is_quiet {
            folder.age("a.csv", 2);
        }
        let found = catch_up(&mut *spout).await;
        let [letter] = &found.unreadable[..] else { panic!("{found:?}") };
        assert_eq!((found.rows.len(), &letter.raw[..]), (rows, &b"3,\"cut"[..]));
    }
}
