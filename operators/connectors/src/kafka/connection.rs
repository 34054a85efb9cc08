//! The options `brokers` and `properties`.

use gale_operator::{Fault, Gate, Hosts, Options, Problem, template};
use gale_tuple::Value;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

const DEFAULT_PORT: u16 = 9092;

/// A property is a secret if its name has one of these in it.
const SECRETS: [&str; 6] =
    ["password", "passphrase", "secret", "key.pem", "oauthbearer.config", "jaas"];

/// The properties that are not the user's to set, and what to do instead.
const RESERVED: [(&[&str], &str); 5] = [
    (&["bootstrap.servers", "metadata.broker.list"], "use the option `brokers`"),
    (&["group.id"], "use the spout's option `group`"),
    (&["auto.offset.reset"], "use the spout's options `start` and `on_gap`"),
    (
        &[
            "enable.auto.commit",
            "auto.commit.enable",
            "enable.auto.offset.store",
            "enable.partition.eof",
            "delivery.report.only.error",
        ],
        "remove it: Gale's guarantees depend on it",
    ),
    (
        &[
            "plugin.library.paths",
            "ssl.engine.location",
            "ssl.providers",
            "sasl.kerberos.kinit.cmd",
        ],
        "remove it: it would run code outside the sandbox",
    ),
];

/// Whether `${env:..}` has been filled in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Declared,
    Opening,
}

/// It is not `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct Connection {
    /// Each is `host:port`.
    brokers: Vec<String>,
    properties: Vec<(String, String)>,
    gate: Gate,
}

impl Connection {
    pub fn read(options: &mut Options<'_>, stage: Stage) -> Self {
        let (brokers, properties) = (brokers(options, stage), properties(options, stage));
        Self { brokers, properties, gate: Gate::default() }
    }

    /// Checks its brokers and its files with the gate, which then guards its clients too.
    pub fn through(mut self, gate: &Gate) -> Result<Self, Fault> {
        self.gate = gate.clone();
        self.brokers.iter().try_for_each(|broker| self.admit(broker)).map_err(Fault::Fatal)?;
        for (name, value) in &mut self.properties {
            let is_file = [".location", ".file", ".keytab"].iter().any(|end| name.ends_with(end));
            // That word stands for the system's own certificates.
            if is_file && (name != "ssl.ca.location" || value != "probe") {
                let path = gate.file(&*value).map_err(|error| {
                    Fault::Fatal(format!("cannot use the property `{name}`: {error}"))
                })?;
                *value = path.to_string_lossy().into();
            }
        }
        Ok(self)
    }

    pub fn admit(&self, address: &str) -> Result<(), String> {
        let verdict = address.parse::<Hosts>().map_err(String::from);
        let verdict = verdict.and_then(|hosts| self.gate.net(&hosts));
        verdict.map_err(|why| format!("cannot connect to the broker {address:.300}: {why}"))
    }

    pub fn brokers(&self) -> String {
        self.brokers.join(",")
    }

    pub fn property(&self, wanted: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    /// The user's properties over these defaults. It names no broker: see [`super::client::create`].
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("client.id", "gale").set("socket.keepalive.enable", "true");
        config.set("socket.nagle.disable", "true").set("reconnect.backoff.max.ms", "2000");
        defaults.iter().for_each(|&(name, value)| _ = config.set(name, value));
        config.extend(self.properties.iter().cloned());
        config
    }

    /// For text that comes from the library or from a broker.
    pub fn without_secrets(&self, text: &str) -> String {
        let secrets = self.properties.iter().filter(|(name, it)| is_secret(name) && !it.is_empty());
        secrets.fold(text.into(), |text, (_, secret)| text.replace(secret, "[secret]"))
    }
}

fn is_secret(name: &str) -> bool {
    SECRETS.iter().any(|part| name.contains(part))
}

/// Text with commas in it, or a list.
pub fn names<'a>(options: &mut Options<'a>, name: &'static str, expected: &str) -> Vec<&'a str> {
    if !options.has(name) {
        options.required_text(name);
        return Vec::new();
    }
    let names = options.typed(name, expected, |value| {
        let items = value.as_list().unwrap_or(std::slice::from_ref(value));
        let texts: Vec<&str> = items.iter().map(Value::as_str).collect::<Option<_>>()?;
        let names = texts.into_iter().flat_map(|text| text.split(',')).map(str::trim);
        Some(Vec::from_iter(names.filter(|name| !name.is_empty()))).filter(|it| !it.is_empty())
    });
    names.unwrap_or_default()
}

fn brokers(options: &mut Options<'_>, stage: Stage) -> Vec<String> {
    let mut brokers = Vec::new();
    for written in names(options, "brokers", "`host:port`, or a list of them") {
        let has_port = written.contains(':') && !written.ends_with(']');
        let address = if has_port { written.into() } else { format!("{written}:{DEFAULT_PORT}") };
        let is_template = stage == Stage::Declared && written.contains("${");
        if !is_template && (address.contains('*') || address.parse::<Hosts>().is_err()) {
            // It is not quoted, since it may be a URL with a password in it.
            let help = "write `host:port`; TLS and SASL are set under `properties`";
            options.refuse("brokers", "one of the `brokers` is not an address", help);
        }
        brokers.push(address);
    }
    brokers
}

fn properties(options: &mut Options<'_>, stage: Stage) -> Vec<(String, String)> {
    let entries = options.typed("properties", "a map of librdkafka's properties", |it| match it {
        Value::Map(entries) => Some(entries),
        _ => None,
    });
    let mut properties = Vec::new();
    for (name, value) in entries.into_iter().flatten() {
        if stage == Stage::Declared && is_secret(name) && template::env_names(value).is_empty() {
            let message = format!("the property `{name}` is a secret, written out in the topology");
            options.add(Problem::secret(&["with", "properties", name], message));
            continue;
        }
        match property(name, value, stage) {
            Ok(text) => properties.push((name.clone(), text)),
            Err((message, help)) => {
                options.add(Problem::at(&["with", "properties", name], message, help).in_key());
            }
        }
    }
    properties
}

/// Its value as text, or else what is wrong and what to do.
fn property(name: &str, value: &Value, stage: Stage) -> Result<String, (String, String)> {
    let refuse =
        |what: &str, help: &str| Err((format!("the property `{name}` {what}"), help.into()));
    // librdkafka takes a topic's properties with this before them, too.
    let plain = name.strip_prefix("topic.").unwrap_or(name);
    if let Some((_, help)) = RESERVED.iter().find(|(names, _)| names.contains(&plain)) {
        return refuse("cannot be set", help);
    }
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        _ => return refuse("has the wrong value", "expected text, a number, `true` or `false`"),
    };
    if ["acks", "request.required.acks"].contains(&plain) && text.trim() == "0" {
        return refuse("cannot be 0", "a tuple is acked only once a broker has it");
    }
    let is_template = stage == Stage::Declared && !template::env_names(value).is_empty();
    match ClientConfig::new().set(name, &text).create_native_config() {
        Ok(_) => Ok(text),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            refuse("does not exist", "see librdkafka's CONFIGURATION.md; some differ from Java's")
        }
        Err(_) if is_template && !name.contains("jaas") => Ok(text),
        // Its words may quote the value, which may be from the environment.
        Err(KafkaError::ClientConfig(_, why, ..)) if stage == Stage::Declared => {
            refuse("is refused", &why)
        }
        Err(_) => refuse("has a value that librdkafka refuses", "see its CONFIGURATION.md"),
    }
}
