use std::io::Read;
use std::net::TcpStream;

use gale_testbed::{Numbers, http, loopback, wait_for};
use tonic::Code;

use super::{Guarded, READ_TOKEN, TOKEN, bearing, call, calls_of, end};
use crate::scratch::Scratch;

const WRONG: &str = "the-token-of-an-operatoR";

#[test]
fn every_route_and_call_refuses_no_token_and_a_wrong_one_and_only_shows_to_the_read_only_one() {
    let mut cluster = Guarded::start(false, &[]);
    let numbers = cluster.run_numbers(&[]);
    let ask = |request: &str, token: Option<&str>| {
        let token = token.map(|token| format!("Authorization: Bearer {token}"));
        let headers =
            Vec::from_iter(token.as_deref().into_iter().chain(["Content-Type: application/json"]));
        http(cluster.address, request, &headers, "{}")
    };
    let (file, mut routes) =
        (ask("GET /api/v1/openapi.json", Some(TOKEN)).json(), vec!["GET /metrics".to_owned()]);
    for (path, methods) in file["paths"].as_object().unwrap() {
        let name = if path.starts_with("/supervisors") { "a" } else { Numbers::NAME };
        let path =
            path.replace("{name}", name).replace("{component}", "pass").replace("{id}", "0.0");
        routes.extend(
            methods
                .as_object()
                .unwrap()
                .keys()
                .map(|it| format!("{} /api/v1{path}", it.to_uppercase())),
        );
    }
    assert!(routes.len() > 19);
    for route in &routes {
        ask(route, None).is(401, "www-authenticate: Bearer");
        ask(route, Some(WRONG)).is(401, "the token is wrong");
        let (status, text) = match route.starts_with("GET") {
            true if route.ends_with("/dead-letters/0.0") => (404, "no longer parked"),
            true if route.contains("/state/") => (404, "{bolt}"),
            true => (200, ""),
            false => (403, "read-only"),
        };
        ask(route, Some(READ_TOKEN)).is(status, text);
    }
    ask("GET /anything/else", None).is(401, "");
    for open in ["/healthz", "/readyz", "/", "/page/main.js"] {
        assert!(!ask(&format!("GET {open}"), None).is(200, "").body.contains(Numbers::NAME));
    }

    let (address, mut shown) = (cluster.address.to_string(), Vec::new());
    let calls = [calls_of("Control"), calls_of("Coordination")].concat();
    assert!(calls.len() > 20);
    for path in &calls {
        let code = |token| call(&address, &bearing(token), path, None).code();
        assert_eq!([None, Some(WRONG)].map(code), [Code::Unauthenticated; 2], "{path}");
        for token in [TOKEN, "the-token-from-before"] {
            assert!(
                ![Code::Unauthenticated, Code::PermissionDenied, Code::Unimplemented]
                    .contains(&code(Some(token))),
                "{path}"
            );
        }
        shown.extend(
            (code(Some(READ_TOKEN)) != Code::PermissionDenied)
                .then(|| path.replace("/gale.v1.", "")),
        );
    }
    let expected =
        "FindLeader Watch GetCluster GetLogs GetDeadLetters GetTasks Tap GetTraces GetHistory";
    assert_eq!(shown.join(" ").replace("Control/", ""), expected);

    let status = cluster.await_status(Numbers::NAME, |_| true);
    assert_eq!((&status["state"], &status["epoch"]), (&"active".into(), &1.into()));
    numbers.await_flow();
    let with = |token: &str, args: &[&str]| end(cluster.command(args).env("GALE_TOKEN", token));
    with("", &["list"]).with_code(1).said("give `--token`");
    with(WRONG, &["list"]).with_code(1).said("the token is wrong");
    assert!(with(READ_TOKEN, &["list"]).ok().stdout.contains(Numbers::NAME));
    with(READ_TOKEN, &["kill", Numbers::NAME]).with_code(1).said("read-only");
    with(WRONG, &["supervisor", "--data-dir=c", "--name=c"])
        .with_code(1)
        .said("the token is wrong");
    with(READ_TOKEN, &["supervisor", "--data-dir=c", "--name=c"]).with_code(1).said("read-only");
    assert!(!cluster.nimbus.stderr().contains(TOKEN));
}

#[test]
fn a_worker_takes_no_frame_without_its_topologys_secret() {
    let mut cluster = Guarded::start(false, &[]);
    let numbers = cluster.run_numbers(&[]);
    let status = cluster.await_status(Numbers::NAME, |_| true);
    let (address, calls) =
        (status["workers"][0]["address"].as_str().unwrap(), calls_of("Exchange"));
    assert_eq!(calls.len(), 2);
    for (path, token) in
        calls.iter().flat_map(|path| [None, Some(WRONG), Some(TOKEN)].map(|it| (path, it)))
    {
        assert_eq!(call(address, &bearing(token), path, None).code(), Code::Unauthenticated);
    }
    let command_line =
        std::fs::read_to_string(format!("/proc/{}/cmdline", status["workers"][0]["pid"]));
    assert!(!command_line.unwrap().contains(TOKEN));

    // Both ports hang up on one that never shows its right, and on no other.
    let strangers =
        [address, &cluster.address.to_string()].map(|it| TcpStream::connect(it).unwrap());
    for mut stranger in strangers {
        stranger.set_nonblocking(true).unwrap();
        wait_for("a stranger to be shown out", || {
            stranger.read(&mut [0; 1024]).ok().filter(|count| *count == 0)
        });
    }
    numbers.await_flow();
    assert_eq!(cluster.await_status(Numbers::NAME, |_| true)["epoch"], 1);
    assert!(cluster.supervisors.iter().all(|it| !it.stderr().contains("lost Nimbus")));
}

#[test]
fn a_daemon_does_not_start_open_to_a_network_or_with_a_token_that_is_no_use() {
    let scratch = Scratch::new();
    scratch.write("empty", "\n");
    scratch.write("spaced", "good\nnot good\n");
    let refuses = |args: &[&str], why: &str| _ = scratch.gale(args).with_code(2).said(why);
    // It is an address for documentation, which no machine has, so nothing could come to listen.
    refuses(&["nimbus", "--listen=192.0.2.1:6627"], "`--token`, or add `--insecure`");
    refuses(&["nimbus", "--listen=192.0.2.1:6627", "--token="], "`--token`, or add `--insecure`");
    refuses(&["supervisor", "--listen=192.0.2.1"], "`--token`, or add `--insecure`");
    for leave in ["--token=short", "--insecure"] {
        let ended = scratch
            .gale(&["nimbus", "--listen=192.0.2.1:6627", "--data-dir=n", leave])
            .with_code(1);
        assert_eq!(
            ended.said("cannot listen").stderr.contains("can be guessed"),
            leave != "--insecure"
        );
    }
    let own = format!("--listen={}:16627", loopback());
    refuses(&["nimbus", &own, "--token-file=empty"], "empty is empty");
    refuses(&["nimbus", &own, "--token-file=spaced"], "spaced:2: a token is");
    refuses(&["nimbus", &own, "--read-token=same"], "needs a `--token`");
    refuses(&["nimbus", &own, "--read-token=same", "--token=same"], "differs");
    refuses(&["supervisor", "--allow-env=GALE_TOKEN"], "whole cluster");
}

#[test]
fn releases_that_cannot_work_together_say_which_to_upgrade() {
    let mut cluster = Guarded::start(false, &[]);
    let answer = |version| {
        call(
            &cluster.address.to_string(),
            &bearing(Some(TOKEN)),
            "/gale.v1.Control/FindLeader",
            Some(version),
        )
    };
    assert_eq!(answer("0.9.0 1 2").code(), Code::Ok);
    let release = env!("CARGO_PKG_VERSION");
    let refusal =
        format!("Nimbus is Gale {release}, and cannot work with Gale 9.0.0; upgrade Nimbus");
    assert_eq!(answer("9.0.0 7 8").message(), refusal);
    assert!(
        gale_proto::transport::is_refusal(&answer("0.0.1 0 0"))
            && answer("0.0.1 0 0").message().ends_with("upgrade the caller")
    );
    cluster.add_supervisor("a", &[]);
    assert_eq!(
        cluster.gale(&["cluster", "--json"]).ok().json()["supervisors"][0]["version"],
        release
    );
}

#[test]
fn no_topology_reads_the_token_a_key_or_nimbuss_folder_even_under_an_allowed_one() {
    let mut cluster = Guarded::start(true, &[]);
    cluster.add_supervisor("a", &["--token-file=tokens", "--allow-dir=/proc"]);
    let reader = "name: read\nvariables: { path: }\nspouts: { a: { use: file, with: { path: '${path}', format: lines } } }\nbolts: { b: { use: console, inputs: [a] } }";
    cluster.scratch.write("topology.yaml", reader);
    for path in ["tokens", "server.key", "nimbus/nimbus.redb", "/proc/self/environ"] {
        cluster
            .gale(&["submit", "--fresh", &format!("--set=path={path}")])
            .with_code(1)
            .said("Gale's own");
    }
    cluster.gale(&["submit", "--fresh", "--set=path=topology.yaml"]).ok();
}
