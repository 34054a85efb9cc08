use std::net::TcpStream;

use super::socket::Client;
use super::sources::{self, Offer, Source};
use super::{Fault, Peer};
use crate::network::peers::{Message, send};

#[test]
fn the_request_spout_keeps_the_contract() {
    let half = "POST / HTTP/1.1\r\nHost: gale\r\nContent-Length: 9\r\n\r\n{\"n\":";
    let client = Client::new("request", "", half, |stream: TcpStream, line| {
        Ok(match Message::read(&send(stream, "", line.as_bytes())?)?.status() {
            200 => Offer::Taken,
            400 => Offer::Refused,
            _ => Offer::Failed,
        })
    });
    sources::hold_to_contract(&mut Caller { client, answered: Vec::new() });
}

/// A request is one record, so a caller that is offered several asks for each in turn.
struct Caller {
    client: Client,
    /// The lines of the present offer that need not be asked again.
    answered: Vec<String>,
}

impl Peer for Caller {
    fn faults(&self) -> &'static [Fault] {
        self.client.faults()
    }

    fn begin(&mut self) -> String {
        self.client.begin()
    }

    fn inflict(&mut self, fault: Fault) {
        self.client.inflict(fault);
    }

    fn heal(&mut self, fault: Fault) {
        self.client.heal(fault);
    }

    fn allowances(&self) -> Vec<String> {
        self.client.allowances()
    }
}

impl Source for Caller {
    fn offer(&mut self, lines: &str) -> Offer {
        for line in lines.lines().skip(self.answered.len()) {
            match self.client.offer(line) {
                Offer::Taken => self.answered.push(line.into()),
                other => return other,
            }
        }
        self.answered.clear();
        Offer::Taken
    }

    fn companion(&self) -> &'static str {
        "answer: { use: reply, inputs: [tested] }"
    }
}
