//! What `make test` says on a machine that lacks its tools.

use std::process::Command;

use gale_testbed::Process;

use crate::scratch::{Scratch, checkout};

#[test]
fn one_message_names_all_that_is_missing_and_how_to_install_it() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("bin")).unwrap();
    for program in ["id", "ln", "mkdir", "sed"] {
        let path = std::env::var_os("PATH").unwrap();
        let found = std::env::split_paths(&path).map(|it| it.join(program)).find(|it| it.exists());
        std::os::unix::fs::symlink(found.unwrap(), scratch.path("bin").join(program)).unwrap();
    }
    let check = |names: &[&str]| {
        let mut script = Command::new(checkout().join("scripts/prerequisites"));
        script.arg(scratch.path("servers")).args(names).env("PATH", scratch.path("bin"));
        Process::start(&mut script).end_input()
    };
    let ended = check(&["rust", "go", "etcd", "weed", "kcat"]).with_code(1);
    assert_eq!(ended.stderr.matches("error:").count(), 1, "{}", ended.stderr);
    ended.said("rustup").said("seaweedfs").said("apt-get install golang-go etcd-server kcat");

    std::os::unix::fs::symlink(scratch.path("bin/id"), scratch.path("servers/bin/etcd")).unwrap();
    check(&["etcd"]).ok();
}
