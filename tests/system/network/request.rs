//! `request` and `reply`.

use std::net::{SocketAddr, TcpStream};

use gale_testbed::{Cluster, Layout, Process, http, wait_for};
use serde_json::json;

use super::{CANARY, address, start};
use crate::scratch::{Scratch, gale};

/// A negative number gets no reply, and 0 fails.
const DIVIDE: &str = r#"
name: divide
workers: 2
variables: { listen: "", timeout: 5m, waiting: 512, guarantee: at-least-once, token: }
guarantee: ${guarantee}
spouts:
  ask:
    use: request
    with:
      { listen: "${listen}", timeout: "${timeout}", max_waiting: "${waiting}", function: share }
    emits: { n: int }
bolts:
  divide:
    use: select
    parallelism: 3
    inputs: [ask]
    with: { where: n >= 0, fields: { request: request, share: 84 / n } }
  answer: { use: reply, parallelism: 2, inputs: [divide] }
"#;

fn serve(scratch: &Scratch, args: &[&str]) -> (SocketAddr, Process) {
    let at = address();
    let run = start(scratch, &[&[&*format!("--set=listen={at}")], args].concat());
    wait_for("the port", || TcpStream::connect(at).ok());
    (at, run)
}

#[test]
fn a_caller_gets_its_answer_or_the_cause_of_a_failure_under_each_guarantee() {
    for guarantee in ["at-most-once", "at-least-once", "exactly-once"] {
        let scratch = Scratch::with_topology(DIVIDE);
        let (at, run) = serve(&scratch, &[&format!("--set=guarantee={guarantee}")]);
        http(at, "POST /", &[], r#"{"n":0}"#).is(500, "`divide` failed").is(500, "84 / n");
        std::thread::scope(|scope| {
            for n in 1..=12 {
                scope.spawn(move || {
                    let reply = http(at, "POST /", &[], &json!({ "n": n }).to_string());
                    assert_eq!(
                        reply.is(200, "application/json").json(),
                        json!({ "share": 84 / n })
                    );
                });
            }
        });
        run.signal(libc::SIGINT);
        run.wait().ok();
    }
}

#[test]
fn it_answers_storms_routes_and_refuses_what_is_no_request() {
    let scratch =
        Scratch::with_topology(&DIVIDE.replace("function:", "token: '${env:SECRET}', function:"));
    let (at, _run) = serve(&scratch, &[]);
    let token = format!("Authorization: Bearer {CANARY}");
    let ask = |request: &str, body: &str| http(at, request, &[&token], body);
    assert_eq!(ask("GET /drpc/share/2", "").is(200, "text/plain").body, "42");
    assert_eq!(ask("POST /drpc/share", "4").is(200, "").body, "21");
    ask("GET /drpc/other/2", "").is(404, "no function `other`");
    ask("GET /drpc/share/two", "").is(400, "field `n`");
    ask("POST /", r#"[{"n":1},{"n":2}]"#).is(400, "one record");
    ask("GET /", "").is(405, "POST");
    http(at, "GET /drpc/share/2", &[], "").is(401, "");
}

#[test]
fn a_request_with_no_reply_times_out() {
    let scratch = Scratch::with_topology(DIVIDE);
    let (at, _run) = serve(&scratch, &["--set=timeout=1s"]);
    http(at, "GET /drpc/share/-1", &[], "").is(504, "no reply has come within 1s");
}

#[test]
fn waiting_requests_are_bounded_and_a_caller_that_leaves_frees_its_place() {
    let scratch = Scratch::with_topology(DIVIDE);
    let (at, _run) = serve(&scratch, &["--set=waiting=2"]);
    let status = || http(at, "GET /drpc/share/1", &[], "").status;
    let mut waiting = Vec::new();
    wait_for("a refusal", || {
        let caller = super::peers::send(TcpStream::connect(at).unwrap(), "", br#"{"n":-1}"#);
        waiting.push(caller.unwrap());
        (status() == 429).then_some(())
    });
    assert!(waiting.len() >= 2);
    drop(waiting);
    wait_for("a place", || (status() == 200).then_some(()));
}

#[test]
fn answers_find_their_callers_across_machines_and_through_rebalances() {
    let (at, layout) = (address(), Layout { supervisors: 0, ..Layout::SMALL });
    let mut cluster = Cluster::start(&gale(), layout);
    for name in ["a", "b"] {
        cluster.add_supervisor(name, &["--slots=2", &format!("--allow-net={}", at.ip())]);
    }
    std::fs::write(cluster.path("topology.yaml"), DIVIDE).unwrap();
    cluster.gale(&["submit", &format!("--set=listen={at}")]).ok();
    for change in ["-edivide=5", "-eanswer=4", "-edivide=1"] {
        let mut rebalance = cluster.begin(&["rebalance", "divide", change]);
        for n in (1..50).cycle() {
            let reply = http(at, &format!("GET /drpc/share/{n}"), &[], "").is(200, "");
            assert_eq!(reply.body, (84 / n).to_string());
            if rebalance.child.try_wait().unwrap().is_some() {
                break;
            }
        }
        rebalance.wait().ok();
    }
    cluster.gale(&["submit", "--update", "--set=timeout=1s"]).ok();
    cluster.gale(&["deactivate", "divide"]).ok();
    wait_for("the pause", || {
        let reply = http(at, "GET /drpc/share/1", &[], "");
        (reply.status != 200 && reply.status != 504).then(|| reply.is(503, "paused"))
    });
}
