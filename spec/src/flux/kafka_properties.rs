//! Translates the properties of Java's Kafka consumer into Gale's options and librdkafka's
//! properties.

use super::{Findings, secrets};
use crate::yaml::{Key, Node, Shape};

/// The properties that mean the same to Java's client and to librdkafka.
const SAME: [&str; 9] = [
    "security.protocol",
    "sasl.mechanism",
    "client.id",
    "client.rack",
    "isolation.level",
    "check.crcs",
    "fetch.min.bytes",
    "fetch.max.bytes",
    "max.partition.fetch.bytes",
];

const DESERIALIZERS: &str = "org.apache.kafka.common.serialization.";

/// The environment variable that replaces a password written in the Flux file.
const PASSWORD: &str = "KAFKA_PASSWORD";

pub struct Properties<'a> {
    findings: &'a Findings,
    pub brokers: Node,
    pub group: Option<Node>,
    pub skips_gaps: bool,
    /// Which of `key` and `value` are read as bytes.
    pub binary: Vec<&'static str>,
    pub others: Vec<(Key, Node)>,
}

impl<'a> Properties<'a> {
    pub fn new(brokers: Node, findings: &'a Findings) -> Self {
        Self {
            findings,
            brokers,
            group: None,
            skips_gaps: false,
            binary: Vec::new(),
            others: Vec::new(),
        }
    }

    pub fn set(&mut self, key: &Key, value: &Node) {
        let text = if let Shape::Scalar(_, text) = &value.shape { &**text } else { "" };
        let (problems, name) = (&self.findings.problems, &*key.name);
        if ["password", "secret", "jaas", "keystore.key", "user.info"]
            .iter()
            .any(|it| name.contains(it))
        {
            problems.redact(&value.span);
        }
        match name {
            "bootstrap.servers" => self.brokers = value.clone(),
            "group.id" => self.group = Some(value.clone()),
            "auto.offset.reset" => self.reset_offsets(text, value),
            "key.deserializer" | "value.deserializer" => match text.strip_prefix(DESERIALIZERS) {
                Some("StringDeserializer") => {}
                Some("ByteArrayDeserializer") => {
                    self.binary.push(if name.starts_with("key") { "key" } else { "value" })
                }
                _ => problems.add(
                    &value.span,
                    format!("Gale cannot run the Java class `{text}`"),
                    "use `StringDeserializer` or `ByteArrayDeserializer`",
                ),
            },
            "sasl.jaas.config" => self.log_in(text, value),
            "ssl.endpoint.identification.algorithm" if text.is_empty() => {
                self.add(name, Node::text("none", &value.span))
            }
            "ssl.truststore.location" if text.ends_with(".pem") || text.ends_with(".crt") => {
                self.add("ssl.ca.location", value.clone())
            }
            "ssl.truststore.location" | "ssl.keystore.location" => {
                let help = "leave it out, and after `gale convert` give PEM files as `ssl.ca.location`, `ssl.certificate.location` and `ssl.key.location`";
                problems.add(&key.span, "Gale cannot read Java's key stores", help);
            }
            _ if SAME.contains(&name) => self.add(name, value.clone()),
            _ => self
                .findings
                .note(&key.span, format!("`{name}` means nothing to Gale's Kafka spout")),
        }
    }

    fn reset_offsets(&mut self, strategy: &str, at: &Node) {
        self.skips_gaps = strategy != "none";
        if strategy == "latest" || strategy.starts_with("by_duration:") {
            let note = "unlike Storm's, this spout goes on from the oldest message that is left after a gap, with a warning";
            self.findings.note(&at.span, note.into());
        } else if !["none", "earliest"].contains(&strategy) {
            let message = format!("`auto.offset.reset` cannot be `{strategy}`");
            self.findings.problems.add(&at.span, message, "use `none`, `earliest` or `latest`");
        }
    }

    fn add(&mut self, name: &str, value: Node) {
        self.others.retain(|(key, _)| key.name != name);
        self.others.push(value.under(name));
    }

    fn log_in(&mut self, jaas: &str, at: &Node) {
        let option =
            |name: &str| Some(jaas.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let (Some(user), Some(password)) = (option("username"), option("password")) else {
            let help = "write `username=\"..\" password=\"${ENV-KAFKA_PASSWORD}\"`, for `PLAIN` or `SCRAM`";
            return self.findings.problems.add(
                &at.span,
                "Gale finds no user and password in this",
                help,
            );
        };
        let password = if secrets::is_reference(password) {
            password.into()
        } else {
            let note = format!(
                "its password is left out, and is read from the variable `{PASSWORD}` where the task runs"
            );
            self.findings.note(&at.span, note);
            secrets::reference(PASSWORD)
        };
        self.add("sasl.username", Node::text(user, &at.span));
        self.add("sasl.password", Node::text(&password, &at.span));
    }
}
