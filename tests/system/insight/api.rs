//! What Nimbus serves over HTTP.

use std::net::SocketAddr;

use gale_testbed::{Cluster, Layout, http, wait_for};
use serde_json::{Value, json};

use super::openapi::{Api, JSON};
use super::submit;
use crate::scratch::{Scratch, gale, records};

const ORDERS: &str = r#"
name: orders
workers: 2
max_retries: 0
spouts:
  numbers: { use: rate, with: { per_second: 100 } }
  lines: { use: file, with: { path: in.txt } }
bolts:
  pass: { code: "GUESTS:Pass", parallelism: 2, inputs: [{ from: numbers, grouping: fields, by: [n] }], emits: [n, time] }
  obey: { code: "GUESTS:Obey", inputs: [lines], emits: [line] }
"#;

const COUNTS: &str = r#"
name: counts
variables: { size: 1000000 }
checkpoint_interval: 100ms
spouts:
  numbers: { use: rate, with: { per_second: 100 } }
bolts:
  seen: { use: dedupe, with: { within: 1h, time: arrival }, inputs: [{ from: numbers, grouping: fields, by: [n] }] }
  all: { use: window, with: { size: "${size}", aggregates: { n: count() } }, inputs: [{ from: numbers, grouping: global }] }
"#;

fn call_routes_of_state_and_history(cluster: &Cluster, api: &mut Api) {
    submit(cluster, COUNTS, &[]);
    cluster.await_status("counts", "to count", |it| {
        it["components"]["all"]["received"].as_u64() > Some(0)
    });
    let updated = cluster.gale(&["submit", "--update", "--set=size=2000000"]).ok();
    assert!(!updated.stderr.contains("keeping"));
    cluster.gale(&["submit", "--update"]).ok().said("keeping `--set size=2000000`");
    let seen = api.call("GET /topologies/{name}/state/{bolt}/{key}", &["counts", "seen", "0"], "");
    assert_eq!([seen], records(&cluster.gale(&["query", "counts", "seen", "0"]).ok().stdout)[..]);
    http(api.address, "GET /api/v1/topologies/counts/state/seen/-1", &[], "").is(404, "error");
    let all = api.call("GET /topologies/{name}/state/{bolt}", &["counts", "all"], "");
    assert!(all["state"]["windows"][0]["n"].as_u64() > Some(0), "{all}");

    let history = api.call("GET /topologies/{name}/versions", &["counts"], "");
    assert_eq!(history["versions"][1]["changes"], json!(["`all`: with.size"]));
    let to = json!({ "checkpoint": history["checkpoints"][0]["id"] }).to_string();
    api.call("POST /topologies/{name}/rewind", &["counts"], &to);
    assert_eq!(api.call("POST /topologies/{name}/rollback", &["counts"], "{}")["version"], 3);
    api.call("POST /topologies/{name}/rollback", &["counts"], r#"{"version":2}"#);
    cluster
        .gale(&["submit", "--update", "--reset-values"])
        .ok()
        .said("forgetting the earlier `--set size`");
    assert_eq!(cluster.status("counts")["version"], 5);
    cluster.gale(&["kill", "counts"]).ok();
}

fn orders(layout: Layout) -> Cluster {
    let cluster = Cluster::start(&gale(), layout);
    std::fs::write(cluster.path("in.txt"), "fine\npanic\n").unwrap();
    submit(&cluster, ORDERS, &[]);
    cluster.await_status("orders", "to be measured", |it| {
        it["diagnosis"].is_object() && it["parked"] == 1
    });
    cluster
}

#[test]
fn every_route_answers_as_the_openapi_file_says_even_on_a_nimbus_that_stands_by() {
    let mut cluster = orders(if cfg!(feature = "etcd") { Layout::ON_ETCD } else { Layout::SMALL });
    let standby = (cluster.leader() + 1) % cluster.nimbus.len();
    let mut api = Api::at(cluster.nimbus[standby].address);
    http(api.address, "GET /readyz", &[], "").is(200, "ing\n");
    api.call("GET /openapi.json", &[], "");
    assert_eq!(api.call("GET /cluster", &[], "")["supervisors"][1]["name"], "b");
    assert_eq!(api.call("GET /topologies", &[], "")[0]["tasks"], 5);

    let mut get =
        |path: &str| api.call(&format!("GET /topologies/{{name}}{path}"), &["orders"], "");
    let input = get("")["components"]["pass"]["inputs"][0].take();
    assert!(input["by"] == json!(["n"]) && input["per_second"].as_f64() > Some(0.0), "{input}");
    assert_eq!(get("/tasks?component=pass")[1]["index"], 1);
    assert!(get("/history")["points"][0]["emitted_per_second"].is_f64());
    assert_eq!(get("/dead-letters")[0]["record"], json!({ "line": "panic" }));
    let id = get("/dead-letters/search?filter=PANIC")["letters"][0]["id"].take();
    let error = get("/errors")[0]["text"].take();
    let (message, stack) = error.as_str().unwrap().split_once("\n  at ").unwrap_or_default();
    assert!(message.contains("told to panic") && stack.contains("Obey"), "{error}");
    let logs = get("/logs?limit=1");
    let later = get(&format!("/logs?after={}", logs["cursor"].as_str().unwrap()));
    assert!(
        !later["lines"].as_array().unwrap().contains(&logs["lines"][0])
            && logs["lines"][0].is_object()
    );
    wait_for("a trace", || get("/traces?after=0&rate=10")["traces"].get(0).map(drop));
    let whole = "GET /topologies/{name}/dead-letters/{id}";
    assert_eq!(api.call(whole, &["orders", id.as_str().unwrap()], "")["replayable"], true);
    let tap = "GET /topologies/{name}/tap/{component}?after=0";
    wait_for("a sample", || {
        api.call(tap, &["orders", "pass"], "")["samples"][0]["tuple"]["n"].as_i64()
    });

    let mut post = |path: &str, body| {
        api.call(&format!("POST /topologies/{{name}}/{path}"), &["orders"], body)
    };
    assert_eq!(post("deactivate", "{}")["state"], "inactive");
    assert_eq!(post("activate", "{}")["state"], "active");
    assert_eq!(post("rebalance", r#"{"tasks":{"pass":3},"dry_run":true}"#)["added"], 1);
    assert_eq!(post("rebalance", r#"{"tasks":{"pass":4}}"#)["components"]["pass"]["tasks"], 4);
    assert!(post("dead-letters/replay", "{}")["replay"].is_object());
    post("kill", r#"{"wait_seconds":1}"#);
    cluster.gale(&["wait", "orders"]).ok().said("orders killed");
    api.call("DELETE /topologies/{name}", &["orders"], "");
    call_routes_of_state_and_history(&cluster, &mut api);
    assert_eq!(
        api.call("POST /supervisors/{name}/drain", &["a"], "{}")["supervisors"][0]["state"],
        "drained"
    );
    assert_eq!(
        api.call("POST /supervisors/{name}/undrain", &["a"], "{}")["supervisors"][0]["state"],
        "ready"
    );
    cluster.kill_machine(1);
    cluster.await_supervisor("b", "away");
    let left = api.call("DELETE /supervisors/{name}", &["b"], "")["supervisors"].take();
    assert_eq!(left.as_array().unwrap().len(), 1);
    assert_eq!(api.unseen, [].into());
}

#[test]
fn metrics_are_served_and_wrong_or_foreign_requests_are_refused() {
    let cluster = orders(Layout::SMALL);
    let at = cluster.nimbus[0].address;
    let metrics = http(at, "GET /metrics", &[], "").is(200, "openmetrics").body;
    let value = |series: &str| {
        metrics.lines().find_map(|it| it.strip_prefix(series)?.trim().parse::<f64>().ok())
    };
    assert_eq!(
        value(r#"gale_dead_letters_total{topology="orders",component="obey"}"#),
        Some(1.0),
        "{metrics}"
    );
    assert_eq!(value(r#"gale_topology_state{topology="orders",state="active"}"#), Some(1.0));
    assert_eq!(
        value(r#"gale_latency_seconds_bucket{le="+Inf",topology="orders",component="lines"}"#),
        Some(2.0)
    );
    assert!(value(r#"gale_idle_ratio{topology="orders",component="obey"}"#) > Some(0.0));

    let rebalance = |headers: &[&str], body| {
        http(at, "POST /api/v1/topologies/orders/rebalance", headers, body)
    };
    rebalance(&[JSON], r#"{"tasks":{"pas":2}}"#).is(400, "did you mean `pass`?");
    rebalance(&[JSON], r#"{"worker":2}"#).is(400, "unknown field `worker`");
    rebalance(&[JSON], r#"{"workers":0}"#).is(400, "from 1 to 1024");
    rebalance(&[JSON], r#"{"workers":-1}"#).is(400, "from 1 to 1024");
    rebalance(&[JSON], r#"{"tasks":{"pass":1.5}}"#).is(400, "`pass` must be from 1 to 4096");
    rebalance(&[JSON], r#"{"workers":1,"preview":"0"}"#).is(409, "changed since the preview");
    http(at, "DELETE /api/v1/supervisors/a", &[], "").is(409, "is connected");
    http(at, "GET /api/v1/topologies/orders/dead-letters/..%2Fx.0", &[], "")
        .is(400, "not the `id`");
    rebalance(&[JSON], r#"{"wait_seconds":-1}"#).is(400, "0 or more");
    rebalance(&[JSON], "{").is(400, "error");
    http(at, "GET /api/v1/topologies/order", &[], "").is(404, "did you mean `orders`?");
    http(at, "GET /api/v1/topologies/orders/kill", &[], "").is(405, "no GET");
    http(at, "DELETE /api/v1/topologies/orders", &[], "").is(409, "gale kill orders");
    http(at, "GET /page/../Cargo.toml", &[], "").is(404, "no file");

    rebalance(&["Content-Type: text/plain"], "{}").is(415, "application/json");
    for foreign in [
        "Origin: http://example.com",
        "Origin: null",
        "Sec-Fetch-Site: same-site",
        "Host: example.com",
    ] {
        rebalance(&[JSON, foreign], "{}").is(403, "error");
        http(at, "GET /metrics", &[foreign], "").is(403, "error");
        http(at, "GET /healthz", &[foreign], "").is(200, "ok");
    }
    http(at, "POST /gale.v1.Control/GetCluster", &[], "\0\0\0\0\0").is(403, "gRPC");
    assert_eq!(cluster.status("orders")["epoch"], 1);
}

#[test]
fn a_run_can_be_watched_and_steered_but_takes_no_other_topology_and_logs_json() {
    let scratch = Scratch::with_topology(ORDERS.replace("workers: 2", "").as_str());
    scratch.write("in.txt", "say hello\n");
    let mut run = scratch.start(&["run", "--ui", "--listen=127.0.0.1:0", "--log-format=json"]);
    run.wait_to_say("out hello");
    let said = run.stderr();
    let at: SocketAddr =
        said.split_once("http://").unwrap().1.split_once('/').unwrap().0.parse().unwrap();
    let nimbus = format!("--nimbus={at}");
    assert_eq!(http(at, "GET /api/v1/cluster", &[], "").json()["local"], true);
    assert!(scratch.gale(&["top", "orders", &nimbus]).ok().stdout.contains("no core"));
    scratch.gale(&["submit", "--update", &nimbus]).with_code(1).said("only its own topology");
    scratch.gale(&["run", "--ui", &format!("--listen={at}")]).with_code(2).said("cannot listen");
    scratch.gale(&["run", "--ui", "--listen=0.0.0.0:0"]).with_code(2).said("loopback");
    scratch.gale(&["kill", "orders", "--detach", &nimbus]).code.unwrap();

    let lines = records(&run.wait().ok().stderr);
    let is_warning = |it: &&Value| it["level"] == "warn" && it["message"] == "log hello";
    assert_eq!(lines.iter().find(is_warning).unwrap()["task"], "obey[0]");
}
