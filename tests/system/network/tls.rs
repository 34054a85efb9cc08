use std::io::{Read, Write};
use std::net::SocketAddr;
use std::process::Command;

use gale_testbed::{certify, wait_for};

use super::peers::connect;
use super::{address, numbers, start};
use crate::scratch::Scratch;

const IDENTITY: &str = "tls_cert: server.pem, tls_key: server.key";

fn receiver(kind: &str, at: SocketAddr, with: &str) -> Scratch {
    let scratch = Scratch::with_topology(&format!(
        "
name: receive
spouts:
  port: {{ use: {kind}, with: {{ listen: '{at}', {with} }}, emits: [n] }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [port] }}
"
    ));
    certify(&scratch.path(""), &at.ip().to_string());
    scratch
}

/// Writes `count` records through OpenSSL, reads nothing, and closes at once.
fn writes(trusting: &Scratch, at: SocketAddr, count: usize) -> bool {
    let script = format!(
        r#"
import socket, ssl
plain = socket.create_connection(("{host}", {port}))
with ssl.create_default_context(cafile="ca.pem").wrap_socket(plain, server_hostname="{host}") as peer:
    peer.sendall(b"".join(b'{{"n":%d}}\n' % n for n in range({count})))
"#,
        host = at.ip(),
        port = at.port()
    );
    let mut python = Command::new("python3");
    python.current_dir(trusting.path("")).args(["-c", &script]).output().unwrap().status.success()
}

#[test]
fn the_http_bolt_reaches_the_http_spout_only_if_it_trusts_its_certificate() {
    let at = address();
    let scratch = receiver("http", at, IDENTITY);
    let (_gale, _silent) = (start(&scratch, &[]), connect(at));
    let sender = Scratch::with_topology(&format!(
        "
name: send
spouts:
  numbers: {{ use: rate, with: {{ count: 1000 }}, emits: [n] }}
bolts:
  post: {{ use: http, with: {{ url: 'https://{at}/', ca_file: ca.pem }}, inputs: [numbers] }}
"
    ));
    certify(&sender.path(""), &at.ip().to_string());
    sender.run(&[]).with_code(1).said("certificate");
    let (mut plain, mut answer) = (connect(at), Vec::new());
    plain.write_all(b"POST / HTTP/1.1\r\nContent-Length: 8\r\n\r\n{\"n\":-1}").unwrap();
    plain.read_to_end(&mut answer).ok();
    assert!(!answer.starts_with(b"HTTP"));

    sender.write("ca.pem", format!("\u{feff}{}", scratch.read("ca.pem")));
    sender.run(&[]).ok();
    assert_eq!(numbers(&scratch.records("out.jsonl")), Vec::from_iter(0..1000));
}

#[test]
fn the_socket_spout_gets_every_line_and_takes_up_a_renewed_certificate() {
    let at = address();
    let scratch = receiver("socket", at, &format!("format: jsonl, {IDENTITY}"));
    let mut gale = start(&scratch, &[]);
    connect(at).write_all(b"{\"n\":-1}\n").unwrap();
    assert!(writes(&scratch, at, 50_000));
    scratch.wait_for("out.jsonl", "49999}\n");
    assert_eq!(numbers(&scratch.records("out.jsonl")), Vec::from_iter(0..50_000));

    let renewed = Scratch::new();
    certify(&renewed.path(""), &at.ip().to_string());
    scratch.write("server.pem", renewed.read("server.pem"));
    gale.wait_to_say("server.key is not a usable key for server.pem");
    assert!(writes(&scratch, at, 0) && !writes(&renewed, at, 0));
    scratch.write("server.key", renewed.read("server.key"));
    wait_for("the new certificate", || writes(&renewed, at, 0).then_some(()));
}

#[test]
fn half_an_identity_or_a_wrong_one_is_refused_with_the_cause() {
    for (with, code, cause) in [
        ("tls_cert: server.pem", 2, "TLS needs `tls_key` too"),
        ("tls_key: server.key", 2, "TLS needs `tls_cert` too"),
        ("tls_cert: absent.pem, tls_key: server.key", 1, "cannot read absent.pem"),
        ("tls_cert: server.pem, tls_key: ca.pem", 1, "ca.pem holds no unencrypted private key"),
        ("tls_cert: server.pem, tls_key: ca.key", 1, "ca.key is not a usable key for server.pem"),
    ] {
        receiver("http", address(), with).run(&[]).with_code(code).said(cause);
    }
}
