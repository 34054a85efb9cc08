//! The `file` spout goes on from the positions that each version of them has stored.

use std::fs;

use gale_testbed::wait_for;

use crate::scratch::{Scratch, checkout};

/// `files/topology.yaml` was stopped after it had read these files, and `once/N.txt` with the line `N`
/// for each `N` below 700. The two last lines with no line end had not been emitted.
const READ: [(&str, &str); 5] = [
    ("app.log.1", "history\n"),
    ("app.log", "single 1\nsing"),
    ("logs/a.log.1", "a 0\n"),
    ("logs/a.log", "a 1\n"),
    ("logs/b.log", "b 1\nb"),
];

#[test]
fn positions_of_version_1_open_whole() {
    goes_on(1);
}

#[test]
fn positions_of_version_2_and_their_blobs_open_whole() {
    goes_on(2);
}

fn goes_on(version: u32) {
    let fixture = checkout().join(format!("tests/fixtures/stored/{version}/files"));
    let scratch =
        Scratch::with_topology(&fs::read_to_string(fixture.join("topology.yaml")).unwrap());
    scratch.write("state/nimbus.redb", fs::read(fixture.join("nimbus.redb")).unwrap());
    for blob in fs::read_dir(fixture.join("blobs")).into_iter().flatten().flatten() {
        let name = format!("state/checkpoints/files/{}", blob.file_name().display());
        scratch.write(&name, fs::read(blob.path()).unwrap());
    }
    READ.iter().for_each(|(name, text)| scratch.write(name, text));
    (0..700).for_each(|n| scratch.write(&format!("once/{n}.txt"), format!("{n}\n")));

    let append = |name: &str, text: &str| scratch.write(name, scratch.read(name) + text);
    let rename = |from, to| fs::rename(scratch.path(from), scratch.path(to)).unwrap();
    let expect = |expected: &[&str]| {
        let run = scratch.start(&["run", "--data-dir=state"]);
        wait_for("the lines", || {
            expected.iter().all(|line| run.stdout().lines().any(|it| it == *line)).then_some(())
        });
        run.signal(libc::SIGTERM);
        let mut found = Vec::from_iter(run.wait().stdout.lines().map(String::from));
        found.sort();
        assert_eq!(found, expected);
    };
    append("app.log", "le 2\n");
    rename("app.log.1", "app.log.2");
    rename("app.log", "app.log.1");
    scratch.write("app.log", "single 3\n");
    append("logs/b.log", " 2\n");
    append("once/699.txt", "once\n");
    expect(&["b 2", "once", "single 2", "single 3"]);

    rename("logs/b.log", "logs/c.log");
    append("logs/c.log", "b 3\n");
    append("app.log.1", "single late\n");
    scratch.write("once/700.txt", "700\n");
    expect(&["700", "b 3", "single late"]);
}
