//! Followed files through a kill.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;

use crate::scratch::Scratch;

#[test]
fn a_linked_log_is_read_once_through_rotations_and_kills_however_late_its_writer_is() {
    let scratch = Scratch::with_topology(
        "
name: tail
guarantee: exactly-once
checkpoint_interval: 20ms
spouts:
  lines: { use: file, with: { path: containers/*.log, follow: true } }
bolts:
  save: { use: file, with: { path: out.txt, format: lines }, inputs: [lines] }
",
    );
    scratch.write("pods/0.log", "");
    fs::create_dir(scratch.path("containers")).unwrap();
    symlink("../pods/0.log", scratch.path("containers/app.log")).unwrap();
    let open =
        || File::options().append(true).create(true).open(scratch.path("pods/0.log")).unwrap();
    let (mut writers, mut expected) = (vec![open()], Vec::new());
    for (round, rotated) in ["0.log.1", "unlisted", "0.log-20260101"].into_iter().enumerate() {
        let run = scratch.start(&["run", "--data-dir=state"]);
        let mut write = |writers: &mut [File], step: &str| {
            for (index, writer) in writers.iter_mut().enumerate() {
                expected.push(format!("round {round}, {step}, writer {index}"));
                writeln!(writer, "{}", expected[expected.len() - 1]).unwrap();
            }
        };
        write(&mut writers, "running");
        scratch.wait_for("out.txt", &format!("round {round}, running, writer {round}"));
        write(&mut writers, "about to be killed");
        drop(run);
        fs::rename(scratch.path("pods/0.log"), scratch.path("pods").join(rotated)).unwrap();
        writers.push(open());
        write(&mut writers, "down");
    }
    let run = scratch.start(&["run", "--data-dir=state"]);
    expected.iter().for_each(|line| scratch.wait_for("out.txt", line));
    run.signal(libc::SIGTERM);
    run.wait();
    let mut found = Vec::from_iter(scratch.read("out.txt").lines().map(String::from));
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}
