//! OAUTHBEARER. The broker checks unsigned tokens itself, and ends a session when its token expires.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use gale_testbed::{Cluster, Kafka, Layout, Process, loopback, wait_for};
use serde_json::json;

use super::bolt::writer;
use super::{numbers, sorted};
use crate::network::peers::Message;
use crate::scratch::{Scratch, gale};

const LIFETIME: i64 = 4;

/// A token endpoint that grants any scope to the client `gale`.
#[derive(Default)]
struct Issuer {
    is_down: AtomicBool,
    refused: AtomicUsize,
}

impl Issuer {
    fn start() -> (Arc<Self>, SocketAddr) {
        let (issuer, listener) =
            (Arc::<Self>::default(), TcpListener::bind((loopback(), 0)).unwrap());
        let found = (issuer.clone(), listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Ok(request) = Message::read(&stream) else { continue };
                let (status, body) = issuer.answer(&request);
                let length = body.len();
                write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}").ok();
            }
        });
        found
    }

    fn answer(&self, request: &Message) -> (&str, String) {
        if self.is_down.load(SeqCst) {
            self.refused.fetch_add(1, SeqCst);
            return ("503 Service Unavailable", "<html>".into());
        } else if !request.head.contains(&STANDARD.encode(format!("gale:{}", Kafka::PASSWORD))) {
            return ("401 Unauthorized", json!({ "error": "invalid_client" }).to_string());
        }
        let scope = request.body.strip_prefix("grant_type=client_credentials&scope=").unwrap();
        let now = jiff::Timestamp::now().as_second();
        let claims =
            json!({ "sub": "gale", "iat": now - 1, "exp": now + 1 + LIFETIME, "scope": scope });
        let [head, claims] =
            [json!({ "alg": "none" }), claims].map(|it| URL_SAFE_NO_PAD.encode(it.to_string()));
        (
            "200 OK",
            json!({ "access_token": format!("{head}.{claims}."), "expires_in": LIFETIME })
                .to_string(),
        )
    }
}

/// Copies the topic `in` to `out`.
fn topology(kafka: &Kafka, issuer: SocketAddr) -> String {
    format!(
        r#"
name: copy
guarantee: exactly-once
checkpoint_interval: 200ms
x-properties: &properties
  security.protocol: sasl_ssl
  ssl.ca.location: {:?}
  sasl.mechanism: OAUTHBEARER
  sasl.oauthbearer.method: oidc
  sasl.oauthbearer.token.endpoint.url: http://{issuer}/token
  sasl.oauthbearer.client.id: gale
  sasl.oauthbearer.client.secret: ${{env:PASSWORD}}
  sasl.oauthbearer.scope: kafka
  sasl.oauthbearer.extensions: logicalCluster=one, identityPoolId=two
spouts:
  read: {{ use: kafka, with: {{ brokers: "{1}", topic: in, properties: *properties }}, emits: [n] }}
bolts:
  write: {{ use: kafka, with: {{ brokers: "{1}", topic: out, properties: *properties }}, inputs: [read] }}
"#,
        kafka.path("ca.pem"),
        kafka.secure_address()
    )
}

#[test]
fn tokens_are_renewed_and_an_endpoint_that_is_down_only_holds_the_topology_up() {
    let (kafka, (issuer, address)) = (Kafka::start(), Issuer::start());
    kafka.admin(&["create in 1", "create out 1"]);
    let topology = topology(&kafka, address);
    let start = |topology: &str, password: &str| {
        let scratch = Scratch::with_topology(topology);
        (Process::start(scratch.command(&["run"]).env("PASSWORD", password)), scratch)
    };
    let has_copied = |count: i64| {
        let expected = Vec::from_iter(0..count);
        wait_for("the copies", || {
            (sorted(&kafka.consume("out", "%s").stdout) == expected).then_some(())
        });
    };

    issuer.is_down.store(true, SeqCst);
    let (mut run, _scratch) = start(&topology, Kafka::PASSWORD);
    run.wait_to_say(&format!("; cannot get a token from {address}: it answers 503"));
    issuer.is_down.store(false, SeqCst);
    kafka.produce("in", &[], &numbers(0..3));
    has_copied(3);

    // The tokens expire meanwhile.
    issuer.is_down.store(true, SeqCst);
    let refused = issuer.refused.load(SeqCst);
    std::thread::sleep(std::time::Duration::from_secs(LIFETIME as u64 + 2));
    assert!(issuer.refused.load(SeqCst) > refused);
    kafka.produce("in", &[], &numbers(3..6));
    issuer.is_down.store(false, SeqCst);
    has_copied(6);
    run.signal(libc::SIGINT);
    let said = run.wait().ok().stderr;
    assert!(!said.contains("canary") && !said.contains("eyJ"), "{said}");

    let ended = start(&topology, "canary-wrong").0.wait();
    let said = &ended.with_code(1).said("401 Unauthorized, invalid_client").stderr.clone();
    assert!(!said.contains("canary"), "{said}");
    let (run, _scratch) = start(&topology.replace("scope: kafka", "scope: mail"), Kafka::PASSWORD);
    run.wait().with_code(1).said("insufficient_scope");
}

#[test]
fn a_supervisor_must_allow_the_token_endpoint() {
    let (kafka, (issuer, address)) = (Kafka::stopped(), Issuer::start());
    issuer.is_down.store(true, SeqCst);
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    cluster.add_supervisor(
        "a",
        &["--allow-env=HOME", &format!("--allow-net={}", kafka.secure_address())],
    );
    let topology =
        topology(&kafka, address).replace("PASSWORD", "HOME").replace("  ssl.ca", "  # ssl.ca");
    std::fs::write(cluster.path("topology.yaml"), topology).unwrap();
    cluster.gale(&["submit"]).with_code(1).said(&format!("--allow-net {address}"));
    assert_eq!(issuer.refused.load(SeqCst), 0);
}

#[test]
fn properties_that_can_give_no_token_are_refused() {
    let client = "sasl.oauthbearer.client.id: a, sasl.oauthbearer.client.secret: '${env:A}'";
    let (sasl, url) = (
        "security.protocol: SASL_SSL, sasl.mechanism: OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url",
    );
    for (properties, message) in [
        (sasl.to_owned(), format!("needs the property `{url}`")),
        (
            format!("{client}, {url}: 'http://localhost/'"),
            "no broker would be given the token".into(),
        ),
        (format!("{sasl}, {client}, {url}: localhost/token"), format!("`{url}` cannot be read")),
        (format!("{sasl}, {client}, sasl.oauthbearer.extensions: a"), "write `name=value".into()),
        (format!("{sasl}, sasl.oauthbearer.client.secret: canary"), "is a secret".into()),
    ] {
        let with = format!("topic: t, properties: {{ {properties} }}");
        let ended =
            writer("localhost", "exactly-once", "[n]", &with).gale(&["validate"]).with_code(2);
        assert!(!ended.said(&message).stderr.contains("canary"), "{}", ended.stderr);
    }
}
