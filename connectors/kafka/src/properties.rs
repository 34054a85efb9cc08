//! The option `properties`, which is handed to librdkafka.

use std::collections::BTreeMap;

use gale_operator::{Options, Problem, template};
use gale_tuple::Value;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;

use crate::connection::Stage;
use crate::oauth;

/// The user's properties, each under its [`canonical`] name.
pub type Properties = BTreeMap<String, String>;

/// A property is a secret if its name has one of these in it.
const SECRETS: [&str; 6] =
    ["password", "passphrase", "secret", "key.pem", "oauthbearer.config", "jaas"];

/// librdkafka's aliases, and the properties that they stand for.
const ALIASES: [(&str, &str); 11] = [
    ("acks", "request.required.acks"),
    ("bootstrap.servers", "metadata.broker.list"),
    ("compression.type", "compression.codec"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("linger.ms", "queue.buffering.max.ms"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("max.partition.fetch.bytes", "fetch.message.max.bytes"),
    ("retries", "message.send.max.retries"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", "sasl.oauthbearer.client.id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "sasl.oauthbearer.client.secret"),
];

/// The properties that a user may not set, and what to do instead.
const RESERVED: [(&[&str], &str); 5] = [
    (&["metadata.broker.list"], "use the option `brokers`"),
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

/// The one name under which Gale sets a property. The `rdkafka` crate passes properties on in no
/// fixed order, so of two names for one property either could win.
pub fn canonical(name: &str) -> &str {
    // librdkafka also accepts a topic's properties with the prefix `topic.`. But `topic.metadata.*`
    // and `topic.blacklist` are properties in their own right.
    let is_own = |rest: &&str| rest.starts_with("metadata.") || *rest == "blacklist";
    let name = name.strip_prefix("topic.").filter(|rest| !is_own(rest)).unwrap_or(name);
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, meant)| meant)
}

pub fn read(options: &mut Options<'_>, stage: Stage) -> Properties {
    let entries = options.typed("properties", "a map of librdkafka's properties", |it| match it {
        Value::Map(entries) => Some(entries),
        _ => None,
    });
    let (mut properties, mut first) = (Properties::new(), BTreeMap::new());
    for (name, value) in entries.into_iter().flatten().filter(|(_, it)| *it != Value::Null) {
        let path = ["with", "properties", name];
        if stage == Stage::Declared && is_secret(name) && template::env_names(value).is_empty() {
            let message = format!("the property `{name}` is a secret, written out in the topology");
            options.add(Problem::secret(&path, message));
            // A later check must not report the property as missing too.
            properties.insert(canonical(name).into(), String::new());
            continue;
        }
        let checked = check(name, value, stage).and_then(|text| {
            match first.entry(canonical(name)).or_insert((name, text.clone())) {
                (other, earlier) if *earlier != text => Err((
                    format!("the properties `{other}` and `{name}` are one, with two values"),
                    "remove one of them".into(),
                )),
                _ => Ok(text),
            }
        });
        match checked {
            Ok(text) => _ = properties.insert(canonical(name).into(), text),
            Err((message, help)) => options.add(Problem::at(&path, message, help).in_key()),
        }
    }
    oauth::check(&properties, options);
    properties
}

/// Masks the values of secret properties in text from librdkafka or from a broker.
pub fn without_secrets(properties: &Properties, text: &str) -> String {
    let mut secrets = Vec::new();
    for (name, value) in properties.iter().filter(|(name, _)| is_secret(name)) {
        secrets.push(value.trim());
        // When librdkafka cannot parse this property, its error quotes the word at which it
        // stopped.
        if name == "sasl.oauthbearer.config" {
            secrets.extend(value.split_whitespace());
        }
    }
    secrets.retain(|secret| !secret.is_empty());
    // The longest secrets go first, because masking a secret that is part of another would leave
    // the other's remainder showing.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets.into_iter().fold(text.into(), |text, secret| text.replace(secret, "[secret]"))
}

fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRETS.iter().any(|part| name.contains(part))
}

/// Returns the property's value as text, or else a message and its help.
fn check(name: &str, value: &Value, stage: Stage) -> Result<String, (String, String)> {
    let refuse =
        |what: &str, help: &str| Err((format!("the property `{name}` {what}"), help.into()));
    if let Some((_, help)) = RESERVED.iter().find(|(names, _)| names.contains(&canonical(name))) {
        return refuse("cannot be set", help);
    }
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => number.to_string(),
        Value::Bool(flag) => flag.to_string(),
        _ => return refuse("has the wrong value", "expected text, a number, `true` or `false`"),
    };
    if oauth::PROPERTIES.contains(&canonical(name)) {
        return Ok(text);
    }
    let is_template = stage == Stage::Declared && !template::env_names(value).is_empty();
    match ClientConfig::new().set(name, &text).create_native_config() {
        Ok(config)
            if canonical(name) == "request.required.acks"
                && config.get("request.required.acks").is_ok_and(|acks| acks == "0") =>
        {
            refuse("cannot be 0", "a tuple is acked only once a broker has it")
        }
        Ok(_) => Ok(text),
        Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN, ..)) => {
            refuse("does not exist", "see librdkafka's CONFIGURATION.md; some differ from Java's")
        }
        Err(_) if is_template && !name.contains("jaas") => Ok(text),
        // librdkafka's error may quote the value. That is safe only before values from the
        // environment are filled in.
        Err(KafkaError::ClientConfig(_, why, ..)) if stage == Stage::Declared => {
            refuse("is refused", &why)
        }
        Err(_) => refuse("has a value that librdkafka refuses", "see its CONFIGURATION.md"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(entries: &[(&str, &str)]) -> Result<Properties, String> {
        let entries = entries.iter().map(|&(name, value)| (name.into(), value.into()));
        let with = Value::map([("properties", Value::Map(entries.collect()))]);
        let mut options = Options::new("kafka", &with);
        let properties = read(&mut options, Stage::Opening);
        options.finish_opening().map(|()| properties).map_err(|fault| fault.to_string())
    }

    #[test]
    fn librdkafka_takes_each_alias_for_the_property_that_gale_does() {
        // Gale reads the properties of OAuth itself, and this build of librdkafka refuses them.
        for (alias, meant) in ALIASES.iter().filter(|(alias, _)| !alias.contains("oauth")) {
            let value = if alias.starts_with("compression") { "zstd" } else { "77" };
            let config = ClientConfig::new().set(*alias, value).create_native_config().unwrap();
            assert_eq!(config.get(meant).unwrap(), value, "{alias}");
        }
    }

    #[test]
    fn two_names_of_one_property_must_agree() {
        let agreed = read_all(&[("acks", "1"), ("topic.request.required.acks", "1")]).unwrap();
        assert_eq!(agreed, [("request.required.acks".into(), "1".into())].into());
        let error = read_all(&[("linger.ms", "1"), ("queue.buffering.max.ms", "2")]).unwrap_err();
        assert!(error.contains("`linger.ms` and `queue.buffering.max.ms` are one"), "{error}");
        let own = "topic.metadata.refresh.interval.ms";
        assert!(read_all(&[(own, "9")]).unwrap().contains_key(own));
    }

    #[test]
    fn no_spelling_turns_acks_off() {
        for entry in [("acks", "0"), ("topic.acks", "00"), ("request.required.acks", "0x0")] {
            assert!(read_all(&[entry]).unwrap_err().contains("cannot be 0"), "{entry:?}");
        }
    }

    #[test]
    fn no_part_of_a_secret_is_left_in_a_message() {
        let properties = read_all(&[
            ("sasl.password", "canary"),
            ("ssl.key.password", "canary-bird"),
            ("sasl.oauthbearer.config", "principal=me token=bird"),
        ]);
        let text = without_secrets(&properties.unwrap(), "canary-bird, at: token=bird");
        assert_eq!(text, "[secret], at: [secret]");
    }
}
