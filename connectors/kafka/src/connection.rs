//! How to reach a cluster: its `brokers`, its `properties` and the gate.

use gale_operator::{Fault, Gate, Hosts, Options, Problem};
use gale_tuple::Value;
use rdkafka::ClientConfig;

use crate::oauth::{self, TokenEndpoint};
use crate::properties::{self, Properties, canonical};

const DEFAULT_PORT: u16 = 9092;

/// Whether the options still have their `${env:..}` (`Declared`), or have had them filled in
/// (`Opening`).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Declared,
    Opening,
}

/// The settings for reaching a cluster. The type is not `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct Connection {
    /// Each broker is `host:port`.
    brokers: Vec<String>,
    properties: Properties,
    gate: Gate,
    pub token_endpoint: Option<TokenEndpoint>,
}

impl Connection {
    pub fn read(options: &mut Options<'_>, stage: Stage) -> Self {
        let (brokers, properties) = (brokers(options, stage), properties::read(options, stage));
        Self { brokers, properties, ..Self::default() }
    }

    /// Checks the brokers and the properties' files with the gate, and keeps the gate to check the
    /// brokers found later.
    pub fn through(mut self, gate: &Gate) -> Result<Self, Fault> {
        self.gate = gate.clone();
        self.brokers.iter().try_for_each(|broker| self.admit(broker)).map_err(Fault::Fatal)?;
        for (name, value) in &mut self.properties {
            let is_file = [".location", ".file", ".keytab"].iter().any(|end| name.ends_with(end));
            // `probe` is not a file: it stands for the system's own certificates.
            if is_file && (!name.ends_with(".ca.location") || value != "probe") {
                let path = gate.file(&*value).map_err(|error| {
                    Fault::Fatal(format!("cannot use the property `{name}`: {error}"))
                })?;
                *value = path.to_string_lossy().into();
            }
        }
        self.token_endpoint = TokenEndpoint::open(&self.properties, gate)?;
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
        self.properties.get(canonical(wanted)).map(String::as_str)
    }

    /// The user's properties over these defaults. The brokers are added later, by
    /// [`super::client::create`].
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("client.id", "gale").set("socket.keepalive.enable", "true");
        config.set("socket.nagle.disable", "true").set("reconnect.backoff.max.ms", "2000");
        defaults.iter().for_each(|&(name, value)| _ = config.set(canonical(name), value));
        let all = self.properties.clone().into_iter();
        config.extend(all.filter(|(name, _)| !oauth::PROPERTIES.contains(&&**name)));
        if self.token_endpoint.is_some() {
            config.set("enable_sasl_queue", "true");
        }
        config
    }

    /// Masks this connection's secrets in text from librdkafka or from a broker.
    pub fn without_secrets(&self, text: &str) -> String {
        properties::without_secrets(&self.properties, text)
    }
}

/// Reads an option that is a list of names, or text with commas between the names.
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
            // The message does not quote the broker, which may be a URL with a password in it.
            let help = "write `host:port`; TLS and SASL are set under `properties`";
            let problem =
                Problem::at(&["with", "brokers"], "one of the `brokers` is not an address", help);
            options.add(Problem { is_secret: written.contains('@'), ..problem });
        }
        brokers.push(address);
    }
    brokers
}
