//! Projects in Rust.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::scratch::{Scratch, records};
use gale_testbed::{Ended, Process};

crate::conformance::suite!("rust/guest.rs");

fn count_words(scratch: &Scratch) -> Ended {
    let mut gale =
        Process::start(scratch.command(&["run"]).current_dir(scratch.path("my project")));
    gale.type_in("to be or not to Be\n");
    gale.end_input().ok()
}

fn total(ended: &Ended, word: &str) -> Option<u64> {
    records(&ended.stdout).iter().rfind(|record| record["word"] == word)?["count"].as_u64()
}

#[test]
fn a_new_project_runs_at_once_passes_its_tests_and_is_rebuilt_only_on_change() {
    let scratch = Scratch::new();
    scratch.gale(&["new", "my project", "--lang", "rust"]).ok().said("cd 'my project'");
    let first = count_words(&scratch);
    assert_eq!((total(&first, "to"), total(&first, "be")), (Some(2), Some(1)));
    first.said("building bolts");
    assert!(!count_words(&scratch).stderr.contains("building"));

    let mut cargo = Command::new("cargo");
    cargo.arg("test").current_dir(scratch.path("my project")).env_remove("CARGO_TARGET_DIR");
    assert!(Process::start(&mut cargo).end_input().ok().stdout.contains("2 passed"));

    let source = "my project/bolts/src/lib.rs";
    scratch.write(
        source,
        scratch.read(source).replace("emit((word,))", "emit((word.to_lowercase(),))"),
    );
    assert_eq!(total(&count_words(&scratch), "be"), Some(2));
}

#[test]
fn new_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.write("README.md", "mine");
    scratch.gale(&["new", "."]).with_code(2).said("README.md already exists");
    assert_eq!(scratch.read("README.md"), "mine");
    assert!(!scratch.path("topology.yaml").exists());
}

/// The real `rustc` is shown a sysroot with no targets in it, and there is no rustup.
#[test]
fn a_missing_target_that_cannot_be_installed_says_what_to_run() {
    let scratch = Scratch::new();
    scratch.gale(&["new", "."]).ok();
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let rustc = format!("{}/bin/rustc", String::from_utf8(sysroot).unwrap().trim());
    scratch.write("bin/rustc", format!("#!/bin/sh\nexec '{rustc}' --sysroot bin \"$@\"\n"));
    std::fs::set_permissions(scratch.path("bin/rustc"), PermissionsExt::from_mode(0o755)).unwrap();
    let ended =
        Process::start(scratch.command(&["build"]).env("PATH", scratch.path("bin"))).end_input();
    ended.with_code(2).said("run `rustup target add wasm32-wasip2`");
}
