//! The `kafka` bolt.
//!
//! librdkafka cannot resume a transaction that another process began. So under `exactly-once` the
//! messages wait in the checkpoint, and each committable is then written in one short transaction
//! together with a [`commit_marker`]. A repeated commit sees the marker, and does nothing.

mod commit_marker;
mod committable;
mod dead_letter;
mod delivery;
mod message;
mod producer;
mod refusal;
mod sender;
mod sink;

use gale_connector::sink::{SinkBolt, unique_name};
use gale_formats::{Encoding, Format};
use gale_operator::{
    Declaration, Description, Fault, Kind, OpenContext, Operator, Options, Problem, async_trait,
    suggest,
};
use gale_tuple::Value;
use gale_tuple::abi::Input;

use self::commit_marker::OnLostMarker;
use self::message::{MessageEncoder, PARTS};
use self::refusal::RefusalPolicy;
use self::sender::Sender;
use self::sink::KafkaSink;
use crate::connection::{Connection, Stage};

/// librdkafka's default for `message.max.bytes`.
const MAX_BYTES: usize = 1_000_000;

/// The default of `max_refusals`.
const MAX_REFUSALS: u64 = 10;

pub struct KafkaBoltKind;

struct Settings<'a> {
    connection: Connection,
    topic: &'a str,
    encoding: Encoding,
    /// The field that gives each of [`PARTS`].
    parts: [Option<&'a str>; 3],
    policy: RefusalPolicy,
    on_lost_marker: OnLostMarker,
}

fn settings(with: &Value, stage: Stage) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("kafka", with);
    let connection = Connection::read(&mut options, stage);
    let topic = options.required_text("topic");
    topic.inspect(|topic| crate::check_topic(&mut options, topic));
    let format = Format::of_messages(&mut options, Format::Json);
    let encoding = Encoding::read(&mut options, format).for_messages();
    let parts = PARTS.map(|part| options.text(part));
    let [has_key, has_time, _] = parts.map(|field| field.is_some());
    let max_in_a_row = options.count("max_refusals").unwrap_or(MAX_REFUSALS) as usize;
    let policy = RefusalPolicy { has_key, has_time, max_in_a_row, in_a_row: 0 };
    let on_lost_marker =
        options.choice("on_lost_marker", &OnLostMarker::CHOICES).unwrap_or(OnLostMarker::Fail);
    let topic = topic.unwrap_or_default();
    (Settings { connection, topic, encoding, parts, policy, on_lost_marker }, options)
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
        let (Settings { encoding, parts, .. }, options) =
            settings(declared.options, Stage::Declared);
        let mut problems = options.finish();
        problems.extend(encoding.check(declared.inputs));
        for (part, field) in PARTS.into_iter().zip(parts) {
            problems.extend(field.and_then(|field| missing_field(part, field, declared.inputs)));
        }
        Description { problems, commits_once: Some(true), ..Description::default() }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (Settings { connection, topic, encoding, parts, policy, on_lost_marker }, options) =
            settings(&setup.options, Stage::Opening);
        options.finish_opening()?;
        let connection = connection.through(gate)?;
        let max_bytes = connection.property("message.max.bytes").and_then(|it| it.parse().ok());
        let encoder =
            MessageEncoder::new(&encoding, parts, &setup.inputs, max_bytes.unwrap_or(MAX_BYTES));
        let usual = format!("gale.{}.{}", setup.topology, setup.component);
        let prefix = connection.property("transactional.id").unwrap_or(&usual);
        let writer = stages.then(|| format!("{prefix}.{}", unique_name()));
        let sender = Sender::new(connection, policy, on_lost_marker, writer.clone());
        let sink = KafkaSink::new(sender, encoder, topic, writer)?;
        Ok(Operator::Bolt(Box::new(SinkBolt::new(sink, *stages))))
    }
}
