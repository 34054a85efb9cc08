//! The `kafka` bolt.
//!
//! librdkafka cannot resume a transaction that another process began. So under `exactly-once` the
//! messages wait in the checkpoint, and each committable is then written in one short transaction
//! together with a [`commit_marker`]. A repeated commit sees the marker, and does nothing.

mod changes;
mod commit_marker;
mod committable;
mod dead_letter;
mod delivery;
mod framing;
mod message;
mod producer;
mod refusal;
mod sender;
mod sink;

use gale_connector::sink::{SinkBolt, unique_name};
use gale_formats::{Encoding, Format};
use gale_operator::changes::without_op;
use gale_operator::{
    Declaration, Description, Fault, Kind, OpenContext, Operator, Options, Problem, StreamKind,
    Takes, async_trait, suggest,
};
use gale_tuple::Value;
use gale_tuple::abi::Input;

use self::changes::ChangeEncoder;
use self::commit_marker::OnLostMarker;
use self::framing::{Registration, schema_of};
use self::message::{MessageEncoder, MessageKey, PARTS};
use self::refusal::RefusalPolicy;
use self::sender::Sender;
use self::sink::KafkaSink;
use crate::connection::{Connection, Stage};
use crate::registry::RegistryOptions;

/// librdkafka's default for `message.max.bytes`.
const MAX_BYTES: usize = 1_000_000;

/// The default of `max_refusals`.
const MAX_REFUSALS: u64 = 10;

pub struct KafkaBoltKind;

struct Settings<'a> {
    connection: Connection,
    topic: &'a str,
    encoding: Encoding,
    is_debezium: bool,
    key: Option<MessageKey>,
    /// The field that gives each of [`PARTS`].
    parts: [Option<&'a str>; 2],
    policy: RefusalPolicy,
    on_lost_marker: OnLostMarker,
    /// The registry, and the subjects of values and of keys.
    registry: Option<(RegistryOptions, [String; 2])>,
}

/// The names of the key of the only input, if it has one.
fn key_of_stream(inputs: &[Input], kinds: &[StreamKind]) -> Option<Vec<String>> {
    let ([input], [StreamKind::Upsert(key)]) = (inputs, kinds) else { return None };
    Some(key.iter().map(|&at| input.fields[at].name.clone()).collect())
}

fn read_key(value: &Value) -> Option<MessageKey> {
    let names = value.as_list().unwrap_or(std::slice::from_ref(value)).iter();
    let fields = names
        .map(|it| it.as_str().filter(|it| !it.is_empty()).map(String::from))
        .collect::<Option<Vec<_>>>()?;
    Some(MessageKey { is_object: fields.len() != 1, fields, encoding: None })
}

fn settings(
    with: &Value,
    stream_key: Option<Vec<String>>,
    stage: Stage,
) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("kafka", with);
    let connection = Connection::read(&mut options, stage);
    let topic = options.required_text("topic");
    topic.inspect(|topic| crate::check_topic(&mut options, topic));
    let format = Format::of_messages_or_changes(&mut options);
    let encoding = Encoding::read(&mut options, format.unwrap_or(Format::Json)).for_messages();
    let (mut key, is_debezium) =
        (options.typed("key", "a field, or a list of fields", read_key), format.is_none());
    if is_debezium {
        key = key.map(|it| it.fields).or(stream_key).map(|fields| MessageKey {
            fields,
            is_object: true,
            encoding: None,
        });
        if encoding.whole().is_some() {
            options.refuse("whole", "a change event has the whole row", "remove `whole`");
        }
    }
    let parts = PARTS.map(|part| options.text(part));
    let key_fields = key.as_ref().map_or(&[][..], |it| &it.fields);
    let spare = key_fields.iter().map(|it| &**it).chain(parts.into_iter().flatten());
    let encoding = encoding.with_schema(&mut options).with_spare_fields(spare);
    match (encoding.of_keys(&mut options, key_fields), &mut key) {
        (Some(_), None) => {
            options.refuse("key_format", "the messages have no key", "name its fields under `key`")
        }
        (encoding, Some(key)) => key.encoding = encoding,
        (None, None) => {}
    }
    let subjects = [("subject", "value"), ("key_subject", "key")].map(|(option, part)| {
        if options.has(option) && !options.has("registry") {
            options.refuse(option, "a subject is a name in a registry", "add `registry`");
        }
        options
            .text(option)
            .map_or_else(|| format!("{}-{part}", topic.unwrap_or_default()), Into::into)
    });
    let registry = RegistryOptions::read(&mut options, stage).map(|it| (it, subjects));
    if is_debezium && (registry.is_some() || options.has("key_format")) {
        options.refuse(
            "format",
            "Gale writes Debezium's events as plain JSON",
            "remove `registry` and `key_format`",
        );
    }
    let (has_key, has_time) = (key.is_some(), parts[0].is_some());
    let max_in_a_row = options.count("max_refusals").unwrap_or(MAX_REFUSALS) as usize;
    let policy = RefusalPolicy { has_key, has_time, max_in_a_row, in_a_row: 0 };
    let on_lost_marker =
        options.choice("on_lost_marker", &OnLostMarker::CHOICES).unwrap_or(OnLostMarker::Fail);
    let topic = topic.unwrap_or_default();
    (
        Settings {
            connection,
            topic,
            encoding,
            is_debezium,
            key,
            parts,
            policy,
            on_lost_marker,
            registry,
        },
        options,
    )
}

fn missing_field(part: &str, field: &str, inputs: &[Input]) -> Option<Problem> {
    let input = inputs.iter().find(|input| input.fields.iter().all(|it| it.name != field))?;
    let names: Vec<&str> = input.fields.iter().map(|it| &*it.name).collect();
    let message = format!("`{}` emits no field `{field}`", input.source);
    Some(Problem::at(&["with", part], message, suggest(field, &names)))
}

#[async_trait]
impl Kind for KafkaBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let stream_key = key_of_stream(declared.inputs, &declared.kinds());
        let inputs = &without_op(declared.inputs, &declared.kinds());
        let (Settings { encoding, is_debezium, key, parts, .. }, options) =
            settings(declared.options, stream_key.clone(), Stage::Declared);
        let mut problems = options.finish();
        problems.extend(encoding.check(inputs));
        let key_fields = key.iter().flat_map(|it| &it.fields).map(|it| ("key", Some(&**it)));
        for (part, field) in key_fields.chain(PARTS.into_iter().zip(parts)) {
            problems.extend(field.and_then(|field| missing_field(part, field, inputs)));
        }
        if problems.is_empty() {
            problems.extend(
                key.as_ref().and_then(|key| key.encoding.as_ref()?.check(&key.inputs(inputs))),
            );
        }
        let takes = match key {
            Some(key) => Takes::Upserts(key.fields),
            None if is_debezium => Takes::Changes,
            None => Takes::Appends(Some(format!(
                "add `key: [{}]` under `with`, so that a delete is a tombstone, or write `format: debezium`",
                stream_key.map_or("id".into(), |it| it.join(", "))
            ))),
        };
        Description {
            problems,
            takes: vec![takes],
            commits_once: Some(true),
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, input_kinds, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (
            Settings {
                connection,
                topic,
                encoding,
                is_debezium,
                key,
                parts,
                policy,
                on_lost_marker,
                registry,
            },
            options,
        ) = settings(&setup.options, key_of_stream(&setup.inputs, input_kinds), Stage::Opening);
        options.finish_opening()?;
        let connection = connection.through(gate)?;
        let max_bytes = connection.property("message.max.bytes").and_then(|it| it.parse().ok());
        let (parts, inputs) =
            ((key.unwrap_or_default(), parts), without_op(&setup.inputs, input_kinds));
        let registration = match registry {
            Some((registry, [of_values, of_keys])) => {
                let keys =
                    parts.0.encoding.as_ref().map(|it| schema_of(it, &parts.0.inputs(&inputs)));
                let subjects = [
                    Some(of_values).zip(schema_of(&encoding, &inputs)?),
                    Some(of_keys).zip(keys.transpose()?.flatten()),
                ];
                Some(Registration { registry: registry.open(gate).await?, subjects })
            }
            None => None,
        };
        let encoder =
            MessageEncoder::new(&encoding, parts, &inputs, max_bytes.unwrap_or(MAX_BYTES));
        let encoder = ChangeEncoder::new(encoder, is_debezium, input_kinds);
        let usual = format!("gale.{}.{}", setup.topology, setup.component);
        let prefix = connection.property("transactional.id").unwrap_or(&usual);
        let writer = stages.then(|| format!("{prefix}.{}", unique_name()));
        let sender = Sender::new(connection, policy, on_lost_marker, writer.clone());
        let mut sink = KafkaSink::new(sender, encoder, topic, writer)?;
        sink.registration = registration;
        Ok(Operator::Bolt(Box::new(SinkBolt::new(sink, *stages))))
    }
}
