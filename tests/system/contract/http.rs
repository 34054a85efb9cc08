use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::Ordering;

use super::sinks::{self, REFUSED_NOTE_BYTES, Sink};
use super::socket::{Client, Listener, Switches};
use super::sources::{self, Offer};
use super::{Fault, Peer};
use crate::network::peers::{Message, send};

#[test]
fn the_http_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Server(Listener::new(answer)));
}

#[test]
fn the_http_spout_keeps_the_contract() {
    let half = "POST / HTTP/1.1\r\nHost: gale\r\nContent-Length: 9\r\n\r\n{\"n\":";
    sources::hold_to_contract(&mut Client::new("http", "", half, |stream, lines| {
        Ok(match Message::read(&send(stream, "", lines.as_bytes())?)?.status() {
            200 => Offer::Taken,
            400 => Offer::Refused,
            _ => Offer::Failed,
        })
    }));
}

fn answer(mut stream: &TcpStream, switches: &Switches) {
    while let Ok(Message { body, .. }) = Message::read(stream) {
        switches.wait_while_frozen();
        let status = if switches.refuses_all.load(Ordering::Relaxed) {
            "402 Payment Required"
        } else if body.lines().any(|line| line.len() > REFUSED_NOTE_BYTES) {
            "422 Unprocessable Content"
        } else {
            switches.taken.lock().unwrap().push_str(&body);
            "200 OK"
        };
        stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n").as_bytes()).ok();
    }
}

struct Server(Listener);

impl Peer for Server {
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen, Fault::RefusesAll, Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        self.0.begin();
        format!("use: http, with: {{ url: 'http://{}/in' }}", self.0.address)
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

impl Sink for Server {
    fn received(&mut self) -> Vec<i64> {
        self.0.received()
    }

    fn can_refuse_one(&self) -> bool {
        true
    }
}
