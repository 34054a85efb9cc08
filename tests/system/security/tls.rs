use std::net::SocketAddr;

use gale_proto::{Access, tls};
use gale_testbed::{Numbers, certify, http, wait_for};
use tonic::Code;

use super::{Guarded, call, end};
use crate::scratch::Scratch;

#[test]
fn every_port_takes_only_tls_and_a_certificate_is_renewed_with_no_restart() {
    let mut cluster = Guarded::start(true, &[]);
    let numbers = cluster.run_numbers(&[]);
    let status = cluster.await_status(Numbers::NAME, |_| true);
    let worker = status["workers"][1]["address"].as_str().unwrap();
    for port in [cluster.address, worker.parse().unwrap()] {
        http(port, "GET /healthz", &[], "").is(400, "only TLS");
    }
    let trusting = Access {
        token: None,
        tls: Some(tls::client(Some(&cluster.scratch.path("ca.pem"))).unwrap()),
    };
    assert_eq!(
        call(worker, &trusting, "/gale.v1.Exchange/Send", None).code(),
        Code::Unauthenticated
    );
    end(cluster.command(&["list"]).env_remove("GALE_TLS_CA")).with_code(1).said("give `--tls-ca`");

    let other = Scratch::new();
    certify(&other.path(""), &cluster.address.ip().to_string());
    let new_ca = format!("--tls-ca={}", other.path("ca.pem").display());
    cluster.gale(&["list", &new_ca]).with_code(1).said("certificate");
    cluster.scratch.write("server.pem", other.read("server.pem"));
    cluster.gale(&["list"]).ok();
    cluster.nimbus.wait_to_say("going on with the certificate from before");
    cluster.scratch.write("server.key", other.read("server.key"));
    cluster.gale(&["list", &new_ca]).ok();
    numbers.await_flow();

    cluster
        .gale(&["nimbus", "--tls-cert=ca.pem", "--tls-key=server.key"])
        .with_code(2)
        .said("not a usable key for ca.pem");
    cluster.gale(&["list", "--tls-ca=tokens"]).with_code(2).said("tokens holds no certificate");
    let plain = Guarded::start(false, &[]);
    plain.gale(&["list", "--tls-ca=ca.pem"]).with_code(1).said("does not speak TLS");
}

#[test]
fn a_supervisor_answers_probes_and_hands_its_work_over_before_it_stops() {
    let mut cluster = Guarded::start(true, &[]);
    let health = SocketAddr::new(cluster.address.ip(), 16628);
    cluster.add_supervisor("leaving", &["--drain-on-stop=200", &format!("--health={health}")]);
    cluster.gale(&["submit", Numbers::FILE]).ok();
    cluster.add_supervisor("staying", &[]);
    http(health, "GET /readyz", &[], "").is(200, "connected");
    let numbers = Numbers::in_folder(&cluster.scratch.path(""));
    numbers.await_flow();

    let leaving = cluster.supervisors.remove(0);
    leaving.signal(libc::SIGTERM);
    assert!(!leaving.wait().ok().stderr.contains("killed"));
    numbers.await_flow();
    let status = cluster.gale(&["kill", Numbers::NAME, "--json"]).ok().json();
    let count = status["components"]["numbers"]["emitted"].as_u64().unwrap() + 5000;
    let to_the_end = [&format!("--set=count={count}"), "--set=per_second=10000000"];
    cluster.gale(&[&["submit", Numbers::FILE, "--resume"], &to_the_end[..]].concat()).ok();
    cluster.gale(&["wait", Numbers::NAME]).ok();
    assert_eq!(numbers.check(count as usize), 0);

    cluster.add_supervisor("leaving", &[&format!("--health={health}")]);
    assert_eq!(
        cluster.gale(&["cluster", "--json"]).ok().json()["supervisors"][0]["state"],
        "ready"
    );
    cluster.nimbus.child.kill().unwrap();
    wait_for("it to be unready", || {
        (http(health, "GET /readyz", &[], "").status == 503).then_some(())
    });
    http(health, "GET /healthz", &[], "").is(200, "ok");
}
