//! TLS, SASL, secrets and the gate.

use gale_testbed::{Cluster, Kafka, Layout, Process, Proxy, loopback};

use super::bolt::writer;
use super::{GUARANTEES, numbers, reader, sorted};
use crate::scratch::{Scratch, gale};

#[test]
fn tls_and_sasl_are_checked_and_the_password_is_neither_shown_nor_stored() {
    let kafka = Kafka::start();
    let run = |scratch: &Scratch, password: &str| {
        std::fs::remove_dir_all(scratch.path("state")).ok();
        let ended = Process::start(
            scratch
                .command(&["run", "--data-dir=state", "--stats=stats.json"])
                .env("PASSWORD", password),
        )
        .wait();
        let found = Process::start(
            std::process::Command::new("grep").arg("-rl").arg("canary").arg(scratch.path("")),
        )
        .wait();
        assert!(
            !ended.stderr.contains("canary") && found.code == Some(1),
            "{}{}",
            ended.stderr,
            found.stdout
        );
        ended
    };
    for (guarantee, mechanism) in GUARANTEES.into_iter().zip(["PLAIN", "SCRAM-SHA-256"]) {
        let (trust, login) = (
            format!("ssl.ca.location: {:?}, ", kafka.path("ca.pem")),
            "sasl.username: gale, sasl.password: '${env:PASSWORD}'",
        );
        let with = format!(
            "topic: {mechanism}, properties: {{ {trust}security.protocol: sasl_ssl, sasl.mechanism: {mechanism}, {login} }}"
        );
        let to = writer(&kafka.secure_address(), guarantee, "[n]", &with);
        let from = reader(&kafka, guarantee, &format!("until: end, {with}"), "emits: [n]");
        to.write("in.jsonl", numbers(0..3));
        from.write(
            "topology.yaml",
            from.read("topology.yaml").replace(&kafka.address(), &kafka.secure_address()),
        );
        run(&to, Kafka::PASSWORD).ok();
        run(&from, Kafka::PASSWORD).ok();
        assert_eq!(sorted(&from.read("out.jsonl")), [0, 1, 2]);

        let scratch = if mechanism == "PLAIN" { to } else { from };
        run(&scratch, "canary-wrong").with_code(1).said("uthentication");
        let topology = scratch.read("topology.yaml");
        scratch.write("topology.yaml", topology.replace(&trust, ""));
        run(&scratch, Kafka::PASSWORD).with_code(1).said("certificate verify failed");
        scratch.write("topology.yaml", topology.replace("${env:PASSWORD}", "canary"));
        assert!(
            !scratch.gale(&["validate"]).with_code(2).said("written out").stderr.contains("canary")
        );
    }
}

#[test]
fn a_broker_that_needs_a_certificate_gets_one_and_a_wrong_one_fails_the_topology() {
    let (kafka, stranger) = (Kafka::start(), Kafka::stopped());
    let (address, _) = (kafka.mutual_address(), stranger.mutual_address());
    let with = |issuer: Option<&Kafka>| {
        let own = issuer.map(|it| {
            let [certificate, key] = ["client.pem", "client.key"].map(|name| it.path(name));
            format!("ssl.certificate.location: {certificate:?}, ssl.key.location: {key:?}")
        });
        let (trust, own) = (kafka.path("ca.pem"), own.unwrap_or_default());
        format!(
            "topic: t, properties: {{ security.protocol: ssl, ssl.ca.location: {trust:?}, {own} }}"
        )
    };
    let write = |issuer| {
        let scratch = writer(&address, "exactly-once", "[n]", &with(issuer));
        scratch.write("in.jsonl", numbers(0..3));
        scratch.run(&[])
    };
    let read = |issuer| {
        let scratch =
            reader(&kafka, "exactly-once", &format!("until: end, {}", with(issuer)), "emits: [n]");
        scratch.write(
            "topology.yaml",
            scratch.read("topology.yaml").replace(&kafka.address(), &address),
        );
        (scratch.run(&[]), scratch)
    };
    write(Some(&kafka)).ok();
    let (ended, scratch) = read(Some(&kafka));
    ended.ok();
    assert_eq!(sorted(&scratch.read("out.jsonl")), [0, 1, 2]);
    write(Some(&stranger)).with_code(1).said("certificate");
    read(None).0.with_code(1).said("certificate");
}

#[test]
fn a_supervisor_must_allow_the_brokers_that_others_name_as_well() {
    let (kafka, proxy, door) =
        (Kafka::start(), Proxy::default(), std::net::SocketAddr::from((loopback(), 19092)));
    proxy.forward(door, kafka.address().parse().unwrap());
    kafka.produce("log", &[], &numbers(0..3));
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    cluster.add_supervisor("a", &["--allow-dir=.", &format!("--allow-net={door}")]);
    let (topology, flag) = (
        reader(&kafka, GUARANTEES[0], "topic: log", "emits: [n]").read("topology.yaml"),
        format!("--allow-net {}", kafka.address()),
    );
    std::fs::write(cluster.path("topology.yaml"), &topology).unwrap();
    cluster.gale(&["submit"]).with_code(1).said(&flag);
    std::fs::write(
        cluster.path("topology.yaml"),
        topology.replace(&kafka.address(), &door.to_string()),
    )
    .unwrap();
    cluster.gale(&["submit", "--fresh"]).ok();
    let status = cluster
        .await_status("read", "to name the flag", |status| status.to_string().contains(&flag));
    assert_eq!(status["components"]["messages"]["emitted"], 0);
}

#[test]
fn properties_are_checked_without_a_broker_and_no_secret_is_quoted() {
    let validate = |properties: &str| {
        let with = format!("topic: t, properties: {{ {properties} }}");
        let scratch = writer("localhost", GUARANTEES[0], "[n]", &with);
        scratch.write("topology.yaml", scratch.read("topology.yaml") + "variables: { unset: }\n");
        let ended = scratch.gale(&["validate"]);
        assert!(!ended.stderr.contains("canary"), "{}", ended.stderr);
        ended
    };
    validate("sasl.username: '${unset}', sasl.password: '${unset}'").ok();
    validate("compression.type: gzip, compression.codec: zstd").with_code(2).said("are one");
    for name in ["SASL.PASSWORD", "ssl.key.pem", "sasl.oauthbearer.config", "sasl.jaas.config"] {
        validate(&format!("{name}: canary, linger: 1")).with_code(2).said("is a secret");
    }
    validate("ssl.key.pem: canary, [").with_code(2);
}
