//! Signals, and readers that leave.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use crate::scratch::Scratch;
use gale_testbed::{Process, loopback, wait_for};

const TYPED: &str = r#"
name: typed
message_timeout: 1h
spouts:
  lines: { use: file, with: { path: "-" } }
bolts:
  obey: { code: "GUESTS:Obey", limits: { tuple: 1h }, inputs: [lines], emits: [line] }
  batch: { code: "GUESTS:Batch", inputs: [obey], emits: [size] }
  ticking: { code: "GUESTS:Pass", tick: 10ms, inputs: [batch], emits: [size] }
  show: { use: console, inputs: [ticking] }
"#;

#[test]
fn ctrl_c_drains_and_flushes_but_does_not_finish() {
    for (signal, workers) in [(libc::SIGINT, "--workers=1"), (libc::SIGTERM, "--workers=2")] {
        let scratch = Scratch::with_topology(TYPED);
        let mut gale = scratch.start(&["run", "--stats=stats.json", workers]);
        gale.type_in("one\ntwo\nsay three\n");
        gale.wait_to_say("out three");
        gale.signal(signal);
        assert_eq!(gale.wait().ok().stdout, "{\"size\":3}\n");
        assert_eq!(
            (&scratch.stats()["state"], scratch.count("lines", "acked")),
            (&"killed".into(), 3)
        );
    }
}

#[test]
fn a_second_ctrl_c_stops_at_once() {
    let scratch = Scratch::with_topology(TYPED);
    let mut gale = scratch.start(&["run"]);
    gale.type_in("sleep\n");
    gale.wait_to_say("falling asleep");
    gale.signal(libc::SIGINT);
    gale.wait_to_say("draining");
    // One that comes within half a second is taken for an echo of the first.
    wait_for("it to stop", || {
        gale.signal(libc::SIGINT);
        gale.child.try_wait().unwrap()
    });
    gale.wait().with_code(130).said("stopped at once");
}

#[test]
fn a_signal_that_is_sent_twice_as_by_timeout_is_one_request() {
    let slow = r#"
name: slow
spouts: { n: { use: rate, with: { per_second: 5 }, emits: [n] } }
bolts:
  wait: { code: "GUESTS:Wait", with: { micros: 300000 }, inputs: [n], emits: [n] }
  show: { use: console, inputs: [wait] }
"#;
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let scratch = Scratch::with_topology(slow);
        let mut gale = scratch.start(&["run", "--stats=stats.json"]);
        gale.wait_to_say(r#"{"n":0}"#);
        gale.signal(signal);
        // The kernel would merge a second signal that came before the first was taken.
        let status = format!("/proc/{}/status", gale.child.id());
        wait_for("the first to be taken", || {
            std::fs::read_to_string(&status)
                .unwrap()
                .contains("ShdPnd:\t0000000000000000")
                .then_some(())
        });
        gale.signal(signal);
        let shown = gale.wait().ok().stdout.lines().count() as u64;
        assert_eq!(shown, scratch.count("n", "emitted"));
    }
}

#[test]
fn a_signal_ends_a_run_whose_sink_is_down_and_the_next_run_delivers_the_rest() {
    for (guarantee, signal, wait) in [
        ("at-least-once", libc::SIGTERM, &[][..]),
        ("exactly-once", libc::SIGINT, &["--drain-timeout=1"]),
    ] {
        let topology = |sink: &str| {
            format!(
                "{{ name: down, guarantee: {guarantee},
                   spouts: {{ n: {{ use: rate, with: {{ count: 20 }}, emits: [n] }} }},
                   bolts: {{ send: {{ use: socket, with: {{ {sink} }}, inputs: [n] }} }} }}"
            )
        };
        let address = (loopback(), 22999);
        let scratch = Scratch::with_topology(&topology(&format!("connect: '{}:22999'", address.0)));
        let mut gale = scratch.start(&[&["run", "--data-dir=state"], wait].concat());
        gale.wait_to_say("waits to retry");
        gale.signal(signal);
        gale.wait().with_code(1).said("did not drain in time").said("last error of `send`");

        let listener = TcpListener::bind(address).unwrap();
        let again = scratch.start(&["run", "--data-dir=state"]);
        let lines = BufReader::new(listener.accept().unwrap().0).lines();
        assert_eq!(lines.count(), 20);
        again.wait().ok();
    }
}

#[test]
fn it_is_no_error_that_the_reader_of_standard_output_leaves() {
    let endless =
        "{ name: n, spouts: { n: { use: rate } }, bolts: { show: { use: console, inputs: [n] } } }";
    let scratch = Scratch::with_topology(endless);
    let mut gale = Process::start_with(&mut scratch.command(&["run"]), Some(Stdio::piped()));
    let first = BufReader::new(gale.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.starts_with(r#"{"n":0,"time":"#), "{first}");
    gale.wait().ok();
}

#[test]
#[cfg(target_os = "linux")]
fn one_worker_opens_no_port_and_two_speak_over_tcp() {
    use std::fs;

    for (workers, uses_tcp) in [("--workers=1", false), ("--workers=2", true)] {
        let scratch = Scratch::with_topology(TYPED);
        let mut gale = scratch.start(&["run", workers]);
        gale.wait_to_say("ticking[0]: tick");
        let own = format!("/proc/{}", gale.child.id());
        let table = fs::read_to_string(format!("{own}/net/tcp")).unwrap();
        let sockets = table.lines().filter_map(|line| line.split_whitespace().nth(9));
        let sockets: Vec<String> = sockets.map(|inode| format!("socket:[{inode}]")).collect();
        let files = fs::read_dir(format!("{own}/fd")).unwrap().flatten();
        let mut files = files.filter_map(|file| fs::read_link(file.path()).ok());
        assert_eq!(files.any(|file| sockets.iter().any(|socket| file == **socket)), uses_tcp);
    }
}
