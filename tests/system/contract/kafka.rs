use gale_testbed::Kafka;

use super::sinks::{self, REFUSED_NOTE_BYTES, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer, numbers};

#[test]
fn the_kafka_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Topic::new());
}

#[test]
fn the_kafka_spout_keeps_the_contract() {
    sources::hold_to_contract(&mut Topic::new());
}

struct Topic {
    kafka: Kafka,
    /// Each scenario has a topic of its own.
    number: u32,
    /// What the topic before this one had.
    replaced: Vec<i64>,
}

impl Topic {
    fn new() -> Self {
        let kafka = Kafka::start();
        // The admin client is slow to start, so the topics of all scenarios are made at once.
        let orders = Vec::from_iter((1..=16).map(create));
        kafka.admin(&Vec::from_iter(orders.iter().map(String::as_str)));
        Self { kafka, number: 0, replaced: Vec::new() }
    }

    fn change_rights(&self, order: &str) {
        let [read, write] = ["READ", "WRITE"].map(|it| format!("{order} {} {it}", self.name()));
        self.kafka.admin(&[&read, &write]);
    }

    fn name(&self) -> String {
        format!("contract-{}", self.number)
    }
}

fn create(number: u32) -> String {
    format!("create contract-{number} 2 max.message.bytes={}", REFUSED_NOTE_BYTES / 2)
}

impl Peer for Topic {
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen, Fault::RefusesAll, Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        self.number += 1;
        self.replaced.clear();
        format!(
            "use: kafka, with: {{ brokers: '{}', topic: {} }}",
            self.kafka.address(),
            self.name()
        )
    }

    fn begin_restricted(&mut self) -> String {
        let login = format!(
            "properties: {{ security.protocol: sasl_ssl, sasl.mechanism: PLAIN, sasl.username: gale, \
             sasl.password: '${{env:PASSWORD}}', ssl.ca.location: {:?} }}, topic:",
            self.kafka.path("ca.pem")
        );
        self.begin()
            .replace(&self.kafka.address(), &self.kafka.secure_address())
            .replace("topic:", &login)
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Down => self.kafka.kill(),
            Fault::Frozen => self.kafka.signal(libc::SIGSTOP),
            Fault::RefusesAll => self.change_rights("deny"),
            Fault::Replaced => {
                // The messages of an open transaction are deleted with the topic, and brokers still
                // let that transaction commit. So they are the old topic's.
                self.replaced = numbers(&self.kafka.consume_uncommitted(&self.name(), "%s").stdout);
                self.kafka.admin(&[&format!("delete {}", self.name()), &create(self.number)]);
            }
        }
    }

    fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::Frozen => self.kafka.signal(libc::SIGCONT),
            Fault::RefusesAll => self.change_rights("allow"),
            Fault::Down | Fault::Replaced => self.kafka.restart(),
        }
    }

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-net={}", self.kafka.address())]
    }
}

impl Sink for Topic {
    fn received(&mut self) -> Vec<i64> {
        [numbers(&self.kafka.consume(&self.name(), "%s").stdout), self.replaced.clone()].concat()
    }

    fn can_refuse_one(&self) -> bool {
        true
    }
}

impl Source for Topic {
    fn offer(&mut self, lines: &str) -> Offer {
        self.kafka.produce(&self.name(), &["-Xenable.idempotence=true"], lines);
        Offer::Taken
    }
}
