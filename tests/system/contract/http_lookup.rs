//! `http-lookup` is held to the contract of a sink: its server must be asked about every tuple.

use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering;

use super::sinks::{self, REFUSED_NOTE_BYTES, Sink};
use super::socket::{Listener, Switches};
use super::{Fault, Peer};
use crate::network::peers::Message;

#[test]
fn the_http_lookup_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Service(Listener::new(answer)));
}

fn answer(mut stream: &TcpStream, switches: &Switches) {
    while let Ok(Message { body, .. }) = Message::read(stream) {
        switches.wait_while_frozen();
        let status = if switches.refuses_all.load(Ordering::Relaxed) {
            "500 Internal Server Error"
        } else if body.len() > REFUSED_NOTE_BYTES {
            "422 Unprocessable Content"
        } else {
            switches.taken.lock().unwrap().push_str(&(body + "\n"));
            "200 OK"
        };
        stream
            .write_all(
                format!("HTTP/1.1 {status}\r\nContent-Length: 7\r\n\r\n{{\"a\":1}}").as_bytes(),
            )
            .ok();
    }
}

struct Service(Listener);

impl Service {
    fn keys(&mut self, body: &str) -> String {
        self.0.begin();
        format!(
            "use: http-lookup, with: {{ url: 'http://{}/', body: {body}, fields: [a], concurrency: 8 }}",
            self.0.address
        )
    }
}

impl Peer for Service {
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen, Fault::RefusesAll, Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        self.keys("{ n: '{n}' }")
    }

    fn inflict(&mut self, fault: Fault) {
        self.0.inflict(fault);
    }

    fn heal(&mut self, fault: Fault) {
        self.0.heal(fault);
    }

    fn allowances(&self) -> Vec<String> {
        self.0.allowances()
    }
}

impl Sink for Service {
    fn received(&mut self) -> Vec<i64> {
        self.0.received()
    }

    fn can_refuse_one(&self) -> bool {
        true
    }

    fn begin_with_notes(&mut self) -> String {
        self.keys("{ n: '{n}', note: '{note}' }")
    }

    /// A tuple cannot go on without its answer.
    fn keeps_backlog(&self) -> bool {
        false
    }
}
