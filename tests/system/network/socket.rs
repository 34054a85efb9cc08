use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use gale_testbed::wait_for;
use serde_json::json;

use super::peers::connect;
use super::{LETTERS, address, start};
use crate::scratch::Scratch;

fn listener(spout: &str) -> Scratch {
    Scratch::with_topology(&format!(
        r#"
name: listen
spouts:
  lines: {{ use: socket, {spout} }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [lines] }}
{LETTERS}"#
    ))
}

#[test]
fn lines_become_tuples_and_bad_ones_dead_letters_with_their_place() {
    let at = address();
    let scratch = listener(&format!("with: {{ listen: '{at}', max_line: 1KiB }}"));
    let gale = start(&scratch, &[]);
    let mut browser = super::peers::send(connect(at), "", b"forged\n").unwrap();
    assert!(browser.read(&mut [0]).is_ok_and(|count| count == 0));
    let mut stream = connect(at);
    let (peer, long) = (stream.local_addr().unwrap(), "x".repeat(200_000));
    stream
        .write_all(&[b"\xEF\xBB\xBFone\r\n\n\xFF\n", long.as_bytes(), b"\nlast"].concat())
        .unwrap();
    drop(stream);
    scratch.wait_for("out.jsonl", "last");
    gale.signal(libc::SIGINT);
    gale.wait().ok();
    assert_eq!(scratch.column("out.jsonl", "line"), ["one", "", "last"]);
    let places = [3, 4].map(|line| format!("{peer}, line {line}"));
    assert_eq!(scratch.column("letters.jsonl", "origin"), places);
    assert_eq!(scratch.column("letters.jsonl", "raw")[0], "/w==");
    assert!(scratch.column("letters.jsonl", "error")[1].contains("longer than 1KiB"));
}

#[test]
fn connections_past_the_limit_wait_their_turn() {
    let at = address();
    let with = format!("listen: '{at}', format: jsonl, max_connections: 1, pick: {{ at: $line }}");
    let scratch = listener(&format!("with: {{ {with} }}, emits: [n, at]"));
    let _gale = start(&scratch, &[]);
    let (mut first, mut second) = (connect(at), connect(at));
    second.write_all(b"\n{\"n\":3}\n").unwrap();
    for n in [1, 2] {
        writeln!(first, "{{\"n\":{n}}}").unwrap();
        scratch.wait_for("out.jsonl", &format!("\"n\":{n}"));
    }
    drop(first);
    scratch.wait_for("out.jsonl", "\"n\":3");
    let expected = [(1, 1), (2, 2), (3, 2)].map(|(n, at)| json!({ "n": n, "at": at }));
    assert_eq!(scratch.records("out.jsonl"), expected);
}

#[test]
fn a_stop_hands_over_all_that_clients_have_written_while_the_topology_was_held_up() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let (at, brake) = (address(), address());
        let scratch = listener(&format!("with: {{ listen: '{at}', max_connections: 2 }}"));
        let held_up = format!(
            "  brake: {{ use: socket, with: {{ connect: '{brake}' }}, inputs: [lines] }}\nguarantee: {guarantee}\n"
        );
        scratch.write("topology.yaml", scratch.read("topology.yaml") + &held_up);
        let mut gale = start(&scratch, &[]);
        let mut clients = [(); 3].map(|()| connect(at));
        clients[0].write_all(b"first\n").unwrap();
        gale.wait_to_say("waits to retry");
        // Each writes until the operating system takes no more. The third has yet to be accepted.
        let line = "x".repeat(999) + "\n";
        let written = clients.each_mut().map(|client| {
            client.set_nonblocking(true).unwrap();
            let bytes = std::iter::from_fn(|| client.write(line.as_bytes()).ok());
            bytes.take_while(|count| *count == line.len()).take(10_000).count()
        });
        gale.signal(libc::SIGINT);
        let brake = TcpListener::bind(brake).unwrap();
        std::io::copy(&mut brake.accept().unwrap().0, &mut std::io::sink()).unwrap();
        gale.wait().ok();
        assert_eq!(scratch.read("out.jsonl").lines().count(), 1 + written.iter().sum::<usize>());
    }
}

#[test]
fn a_slow_peer_that_answers_gets_every_line_before_the_run_ends() {
    let at = address();
    let listener = TcpListener::bind(at).unwrap();
    let scratch = Scratch::with_topology(&format!(
        r#"
name: tell
spouts: {{ rate: {{ use: rate, with: {{ count: 20000 }}, emits: [n] }} }}
bolts: {{ tell: {{ use: socket, with: {{ connect: "{at}" }}, inputs: [rate] }} }}
"#
    ));
    let gale = start(&scratch, &[]);
    let (stream, mut count) = (listener.accept().unwrap().0, 0);
    for line in BufReader::new(&stream).lines() {
        count += usize::from(line.is_ok());
        (&stream).write_all(b"ok\n").unwrap();
        if count % 100 == 0 {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
    drop(stream);
    gale.wait().ok();
    assert_eq!(count, 20_000);
}

#[test]
fn the_bolt_waits_for_its_peer_and_connects_again() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let at = address();
        let scratch = Scratch::with_topology(&format!(
            r#"
name: tell
guarantee: {guarantee}
retry_backoff: {{ max: 20ms }}
spouts: {{ lines: {{ use: file, with: {{ path: "-" }} }} }}
bolts: {{ tell: {{ use: socket, with: {{ connect: "{at}" }}, inputs: [lines] }} }}
"#
        ));
        let mut gale = start(&scratch, &[]);
        gale.type_in("one\n");
        gale.wait_to_say(&format!("cannot write to {at}"));
        let listener = TcpListener::bind(at).unwrap();
        listener.set_nonblocking(true).unwrap();
        let hear_and_hang_up = || {
            let (stream, _) = wait_for("a connection", || listener.accept().ok());
            BufReader::new(stream).lines().next().unwrap().unwrap()
        };
        assert_eq!(hear_and_hang_up(), "{\"line\":\"one\"}");
        gale.type_in("two\n");
        assert_eq!(hear_and_hang_up(), "{\"line\":\"two\"}");
        gale.end_input().ok();
    }
}
