use std::collections::BTreeSet;
use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use gale_testbed::{Cluster, Layout, signal, wait_for};

use super::peers::{Endpoint, Message, connect, post, send};
use super::{CANARY, address, numbers, start};
use crate::scratch::{Scratch, gale, records};

const SAVE: &str = "{ use: file, with: { path: out.jsonl }, inputs: [web] }";

fn receiver(at: SocketAddr, with: &str, sink: &str) -> String {
    format!(
        r#"
name: receive
retry_backoff: {{ max: 20ms }}
spouts:
  web: {{ use: http, with: {{ listen: "{at}", {with} }}, emits: {{ n: int, path: string }} }}
bolts:
  sink: {sink}
"#
    )
}

#[test]
fn a_request_is_taken_whole_or_refused_with_the_cause() {
    let at = address();
    let with = "max_body: 1KiB, token: '${env:SECRET}', pick: { path: $path }";
    let scratch = Scratch::with_topology(&receiver(at, with, SAVE));
    let (gale, token) = (start(&scratch, &[]), format!("Authorization: Bearer {CANARY}\r\n"));
    let gzip = |text: &str| {
        scratch.write("body", text);
        let zipped = Command::new("gzip").arg("-c").arg(scratch.path("body")).output().unwrap();
        post(at, &format!("{token}Content-Encoding: gzip\r\n"), zipped.stdout)
    };
    post(at, &token, "{\n \"n\": 0\n}").is(200, "{\"accepted\":1}");
    assert_eq!(scratch.read("out.jsonl"), "{\"n\":0,\"path\":\"/in\"}\n");
    post(at, &token, "[{\"n\":1},{\"n\":2}]").is(200, "{\"accepted\":2}");
    post(at, &token, "{\"n\":3}\r\n{\"n\":4}\r\n").is(200, "{\"accepted\":2}");
    post(at, &token, "[]").is(200, "{\"accepted\":0}");
    gzip("{\"n\":5}").is(200, "{\"accepted\":1}");

    post(at, &token, "[{\"n\":9},{\"n\":\"x\"}]").is(400, "record 2");
    post(at, &token, "{\"n\":9}\n{\"n\":").is(400, "2");
    post(at, &token, " ".repeat(3_000_000)).is(413, "larger than 1KiB");
    gzip(&" ".repeat(2000)).is(413, "larger than 1KiB");
    post(at, "Authorization: Bearer wrong\r\n", "{\"n\":9}").is(401, "Bearer");
    let mut stream = connect(at);
    write!(stream, "GET / HTTP/1.1\r\n{token}\r\n").unwrap();
    Message::read(&stream).unwrap().is(405, "allow: POST");
    let chunk = format!("400\r\n{}\r\n", " ".repeat(1024));
    let head = format!("POST / HTTP/1.1\r\n{token}Transfer-Encoding: chunked\r\n\r\n");
    write!(stream, "{head}{chunk}{chunk}0\r\n\r\n").unwrap();
    Message::read(&stream).unwrap().is(413, "larger than 1KiB");

    gale.signal(libc::SIGINT);
    assert!(!gale.wait().ok().stderr.contains(CANARY));
    assert_eq!(numbers(&scratch.records("out.jsonl")), [0, 1, 2, 3, 4, 5]);
}

/// A sink that is down until the flag is set.
fn stalled() -> (Endpoint, Arc<AtomicBool>, String) {
    let is_up = Arc::new(AtomicBool::new(false));
    let flag = is_up.clone();
    let endpoint =
        Endpoint::start(move |_, _| if flag.load(SeqCst) { "200 OK" } else { "503 Down" }.into());
    let sink =
        format!("{{ use: http, with: {{ url: 'http://{}' }}, inputs: [web] }}", endpoint.address);
    (endpoint, is_up, sink)
}

#[test]
fn the_answer_waits_for_the_tree_and_meanwhile_it_is_full_or_stopping() {
    let (at, (endpoint, is_up, sink)) = (address(), stalled());
    let scratch = Scratch::with_topology(&receiver(at, "buffer: 1KiB, timeout: 1h", &sink));
    let mut gale = start(&scratch, &[]);
    let large = format!("{{\"n\":1,\"path\":\"{}\"}}", "x".repeat(400));
    let waiting = send(connect(at), "", large.as_bytes()).unwrap();
    wait_for("a try", || endpoint.requests("503").pop());
    post(at, "", &large).is(429, "retry-after: 1");

    gale.signal(libc::SIGINT);
    gale.wait_to_say("draining");
    // One that comes just before the spout hears of the stop is taken, and its client leaves.
    wait_for("a 503", || {
        let stream = send(connect(at), "", b"{}").unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(2))).unwrap();
        Message::read(&stream).ok().filter(|answer| answer.status() == 503)
    });
    waiting.set_nonblocking(true).unwrap();
    assert!(waiting.peek(&mut [0]).is_err(), "it was answered early");
    waiting.set_nonblocking(false).unwrap();
    is_up.store(true, SeqCst);
    Message::read(&waiting).unwrap().is(200, "accepted");
    gale.wait().ok();
    assert_eq!(endpoint.taken().matches("\"n\":1").count(), 1);
}

#[test]
fn waiting_and_connections_are_bounded() {
    let (at, (_endpoint, _, sink)) = (address(), stalled());
    let topology = receiver(at, "timeout: 1s, max_connections: 2", &sink) + "max_pending: 1\n";
    let scratch = Scratch::with_topology(&topology);
    let _gale = start(&scratch, &[]);
    let ask = |stream: &TcpStream| {
        Message::read(&send(stream.try_clone().unwrap(), "", b"{}").unwrap()).unwrap()
    };
    let (first, mut second) = (connect(at), connect(at));
    post(at, "", "[]").is(429, "connection: close");
    ask(&first).is(503, "may or may not be processed");
    ask(&first).is(429, "took none");
    second.write_all(b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\n{").unwrap();
    Message::read(&second).unwrap().is(408, "did not come");
    assert!(Message::read(&first).is_err(), "an idle connection is closed");
}

#[test]
fn a_port_that_another_program_keeps_is_an_error() {
    let taken = Endpoint::start(|_, _| String::new());
    let scratch = Scratch::with_topology(&receiver(taken.address, "", SAVE));
    start(&scratch, &[]).wait().with_code(1).said(&format!("cannot listen on {}", taken.address));
}

#[test]
fn what_was_answered_outlasts_kills_rebalances_and_updates_and_a_rollback_is_a_503() {
    let (at, mut cluster) =
        (address(), Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL }));
    cluster
        .add_supervisor("a", &["--slots=3", "--allow-dir=.", &format!("--allow-net={}", at.ip())]);
    let write = |with: &str, interval: &str| {
        let more =
            format!("guarantee: exactly-once\nworkers: 2\ncheckpoint_interval: {interval}\n");
        std::fs::write(cluster.path("topology.yaml"), receiver(at, with, SAVE) + &more).unwrap();
    };
    let worker_of = |component| cluster.locate(&cluster.status("receive"), component, 0).1;
    write("timeout: 1h", "1h");
    cluster.gale(&["submit"]).ok();
    let waiting = send(connect(at), "", b"{\"n\":-1}").unwrap();
    cluster.await_status("receive", "to emit", |it| it["components"]["sink"]["received"] == 1);
    assert_ne!(worker_of("sink"), worker_of("web"));
    signal(worker_of("sink"), libc::SIGKILL);
    Message::read(&waiting).unwrap().is(503, "went back to a checkpoint");

    write("timeout: 2h", "50ms");
    cluster.gale(&["submit", "--update"]).ok();
    let (safe, is_over) = (Arc::new(AtomicI64::new(0)), Arc::new(AtomicBool::new(false)));
    let client = std::thread::spawn({
        let (safe, is_over) = (safe.clone(), is_over.clone());
        move || {
            while !is_over.load(SeqCst) {
                let body = format!("{{\"n\":{}}}", safe.load(SeqCst));
                wait_for("a 200", || {
                    let stream = send(TcpStream::connect(at).ok()?, "", body.as_bytes()).ok()?;
                    Message::read(&stream).ok().filter(|answer| answer.status() == 200)
                });
                safe.fetch_add(1, SeqCst);
            }
        }
    });
    let await_answers = || {
        let before = safe.load(SeqCst);
        wait_for("answers", || (safe.load(SeqCst) > before + 2).then_some(()));
    };
    for component in ["web", "sink"] {
        await_answers();
        signal(worker_of(component), libc::SIGKILL);
    }
    for change in [["-n1", "-eweb=1"], ["-n3", "-eweb=2"]] {
        await_answers();
        cluster.gale(&["rebalance", "receive", change[0], change[1]]).ok();
    }
    await_answers();
    is_over.store(true, SeqCst);
    client.join().unwrap();
    let last = safe.load(SeqCst);
    post(SocketAddr::new(at.ip(), at.port() + 1), "", format!("{{\"n\":{last}}}")).is(200, "1");
    cluster.gale(&["kill", "receive"]).ok();
    let output = std::fs::read_to_string(cluster.path("out.jsonl")).unwrap();
    assert_eq!(BTreeSet::from_iter(numbers(&records(&output))), (0..=last).collect());
}

#[test]
fn a_web_page_cannot_post_to_a_spout_that_has_no_token() {
    let at = address();
    let scratch = Scratch::with_topology(&receiver(at, "", SAVE));
    let _gale = start(&scratch, &[]);
    post(at, "Origin: http://example.com\r\n", "{\"n\":1}").is(403, "`token`");
    post(at, "", "{\"n\":2}").is(200, "accepted");
    assert_eq!(numbers(&scratch.records("out.jsonl")), [2]);
}
