//! The `kafka` spout and bolt.
//!
//! librdkafka's calls block, and so does closing a client. Each task therefore keeps its clients on
//! threads of its own, which end soon after the task does.

mod bolt;
mod client;
mod connection;
mod describe;
mod headers;
mod identity;
mod oauth;
mod properties;
mod registry;
mod spout;

use gale_operator::{Catalogue, Fault, Options, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "kafka", spout::KafkaSpoutKind);
    catalogue.add(Role::Bolt, "kafka", bolt::KafkaBoltKind);
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
    let thread = std::thread::Builder::new().name(name.into()).spawn(work);
    thread.map(drop).map_err(|error| Fault::Fatal(format!("cannot start a thread: {error}")))
}

fn thread_has_stopped() -> Fault {
    Fault::Fatal("a fault in Gale itself: its thread for Kafka has stopped".into())
}

/// Refuses an illegal topic name. A name with `${env:..}` in it is checked later, when a task
/// opens.
fn check_topic(options: &mut Options<'_>, name: &str) {
    let is_legal = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        && (1..=249).contains(&name.len());
    if !is_legal && !name.contains("${") {
        let help = "a topic's name has up to 249 letters, digits, `.`, `_` and `-`";
        options.refuse("topic", format!("`{name:.300}` cannot be a topic"), help);
    }
}
