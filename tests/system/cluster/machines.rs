//! Labels, allowed folders and draining.

use std::fs;

use gale_testbed::{Layout, Numbers, Process, wait_for};

use super::{is_waiting_for, start, write};
use crate::scratch::checkout;
use crate::web::Site;

const BARE: Layout = Layout { supervisors: 0, ..Layout::SMALL };

const COPY: &str = r#"
name: copy
variables: { from: inside/in.txt, to: inside/out.jsonl, dir: inside, env: PATH, zone: east }
spouts:
  lines: { use: file, with: { path: "${from}" } }
bolts:
  obey:
    code: "GUESTS:Obey"
    placement: { zone: "${zone}" }
    allow: { dirs: ["${dir}"], env: ["${env}"] }
    inputs: [lines]
    emits: [line]
  save: { use: file, with: { path: "${to}", if_exists: replace }, inputs: [obey] }
"#;

#[test]
fn a_topology_reaches_only_what_its_supervisor_allows() {
    let mut cluster = start(BARE);
    fs::create_dir(cluster.path("inside")).unwrap();
    write(&cluster, "topology.yaml", COPY);
    write(&cluster, "secret.txt", "secret\n");
    write(
        &cluster,
        "inside/in.txt",
        "read inside/note\nread inside/../secret.txt\nread inside/link/secret.txt\n",
    );
    write(&cluster, "inside/note", "hello");
    std::os::unix::fs::symlink(cluster.path(""), cluster.path("inside/link")).unwrap();
    cluster.add_supervisor("a", &["--allow-dir=inside", "--allow-env=PATH", "--label=zone=east"]);

    for path in [
        "from=secret.txt",
        "from=inside/link/secret.txt",
        "to=inside/../new.jsonl",
        "dir=.",
        "dir=inside/link",
    ] {
        for dry_run in [&["--dry-run"][..], &[]] {
            let refused = cluster.gale(&[&["submit", "--set", path], dry_run].concat());
            refused.with_code(1).said("is not under an `--allow-dir`");
        }
    }
    cluster.gale(&["submit", "--set=env=HOME"]).with_code(1).said("--allow-env HOME");
    cluster.gale(&["submit", "--set=from=inside/none"]).with_code(1).said("a lacks ");
    cluster.gale(&["submit", "--set=from=-"]).with_code(2).said("no standard input");
    assert!(!cluster.path("new.jsonl").exists());

    cluster.gale(&["submit"]).ok();
    cluster.gale(&["wait", "copy"]).ok();
    let output = fs::read_to_string(cluster.path("inside/out.jsonl")).unwrap();
    assert_eq!(
        (output.matches("Some(").count(), output.matches("None").count()),
        (1, 2),
        "{output}"
    );
}

#[test]
fn a_python_bolt_reaches_a_host_only_through_a_supervisor_that_allows_it() {
    let (mut cluster, site) = (start(BARE), Site::start());
    let guest = checkout().join("sdk/conformance/python/guest.py:Obey");
    let topology = format!(
        r#"
name: web
spouts:
  lines: {{ use: file, with: {{ path: in.txt }} }}
bolts:
  obey: {{ code: {guest:?}, allow: {{ http: ["${{host}}"] }}, inputs: [lines], emits: [line], streams: {{ side: [line] }} }}
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [obey] }}
"#
    );
    write(&cluster, "topology.yaml", &topology);
    write(&cluster, "in.txt", &format!("get {}", site.url("/echo")));
    cluster.add_supervisor("a", &["--allow-dir=.", &format!("--allow-net={}", site.host)]);
    // Every port of that host is more than the supervisor allows.
    cluster.gale(&["submit", "--set=host=127.0.0.1"]).with_code(1).said("`--allow-net 127.0.0.1`");

    cluster.gale(&["submit", &format!("--set=host={}", site.host)]).ok();
    cluster.gale(&["wait", "web"]).ok();
    assert!(fs::read_to_string(cluster.path("out.jsonl")).unwrap().contains("200 GET why"));
}

#[test]
fn it_waits_for_a_supervisor_with_the_label_and_says_so() {
    let mut cluster = start(Layout { supervisors: 1, ..Layout::SMALL });
    fs::create_dir(cluster.path("inside")).unwrap();
    write(&cluster, "topology.yaml", COPY);
    write(&cluster, "inside/in.txt", "hello\n");
    let mut submit = cluster.begin(&["submit"]);
    submit.wait_to_say("waiting: no supervisor can take obey[0]: a lacks the label zone=east");
    cluster.add_supervisor("b", &["--allow-dir=.", "--allow-env=PATH", "--label=zone=east"]);
    submit.end_input().ok();
    assert_eq!(
        cluster.gale(&["wait", "copy", "--json"]).ok().json()["components"]["save"]["acked"],
        1
    );
}

#[test]
fn a_drain_moves_tasks_only_to_a_machine_that_has_their_files() {
    let mut cluster = start(Layout { supervisors: 1, ..Layout::SMALL });
    let numbers = Numbers::submit(&cluster, &[]);
    cluster.add_supervisor("b", &[]);
    let mut drain = cluster.begin(&["cluster", "drain", "a"]);
    drain
        .wait_to_say("it cannot move: no supervisor can run save[0]: b does not allow out-0.jsonl");
    assert!(is_waiting_for(&cluster.status(Numbers::NAME), "it cannot move"));
    numbers.await_flow();

    cluster.add_supervisor("c", &["--allow-dir=."]);
    assert!(drain.end_input().ok().stdout.contains("drained"));
    wait_for("its workers to exit", || cluster.workers_of(0).is_empty().then_some(()));
    assert_eq!(cluster.locate(&numbers.await_health(&cluster, 2), "save", 1).0, 2);
    cluster.gale(&["cluster", "undrain", "a"]).ok();
    cluster.await_supervisor("a", "ready");
    assert_eq!(numbers.finish(&cluster), 0);
}

#[test]
fn daemons_refuse_a_name_or_a_folder_that_is_taken_and_an_open_network() {
    let cluster = start(Layout { supervisors: 1, ..Layout::SMALL });
    let supervisor = |name: &str, folder: &str| {
        let mut command = cluster.command(&["supervisor", "--name", name, "--data-dir"]);
        Process::start(command.arg(cluster.own_folder(folder))).wait().with_code(1)
    };
    supervisor("a", "other").said("is called `a`");
    supervisor("b", "a").said("another supervisor uses");
    cluster.gale(&["nimbus", "--listen=0.0.0.0:0"]).with_code(2).said("--insecure");
    cluster.gale(&["supervisor", "--listen=0.0.0.0"]).with_code(2).said("--insecure");
}
