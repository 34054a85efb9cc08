//! The `mqtt` bolt. MQTT has no transactions, so a commit that is repeated after a crash publishes
//! its messages again.

mod messages;
mod publisher;

use std::sync::Arc;

use bytes::Bytes;
use gale_connector::field_template::{FORM, FieldTemplate, Filling};
use gale_connector::sink::{Commit, Progress, Sink, SinkBolt, SinkCommitter, unique_name};
use gale_formats::{Encoding, Format, Writer};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Inputs, Kind, OpenContext, Operator, Options,
    Refused, async_trait,
};
use gale_tuple::abi::Input;
use gale_tuple::{Row, Value};
use jiff::tz::TimeZone;
use tokio::sync::Mutex;

use self::messages::Messages;
use self::publisher::Publisher;
use crate::broker::BrokerOptions;

/// The most bytes that a topic can have.
const TOPIC_BYTES: usize = u16::MAX as usize;

pub struct MqttBoltKind;

struct Settings<'a> {
    broker: BrokerOptions<'a>,
    topic: FieldTemplate,
    client_id: Option<&'a str>,
    retains: bool,
    encoding: Encoding,
}

fn read(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("mqtt", with);
    let written = options.required_text("topic").unwrap_or_default();
    if written.contains(['+', '#']) || written.contains(is_forbidden) {
        options.refuse(
            "topic",
            "a message goes to one topic",
            "remove `+`, `#` and control characters",
        );
    }
    let topic = FieldTemplate::parse(written)
        .map_err(|cause| options.refuse("topic", format!("in `topic`, {cause}"), FORM));
    let format = Format::of_records(&mut options);
    let settings = Settings {
        broker: BrokerOptions::read(&mut options),
        topic: topic.unwrap_or_default(),
        client_id: options.text("client_id"),
        retains: options.flag("retain").unwrap_or(false),
        encoding: Encoding::read(&mut options, format).for_messages().with_schema(&mut options),
    };
    (settings, options)
}

/// A broker hangs up on a topic with a control character or a noncharacter of Unicode.
fn is_forbidden(character: char) -> bool {
    let code = u32::from(character);
    character.is_control() || (0xfdd0..=0xfdef).contains(&code) || code & 0xfffe == 0xfffe
}

#[async_trait]
impl Kind for MqttBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { broker, topic, encoding, .. }, mut options) = read(declared.options);
        broker.refuse_secrets(&mut options);
        let mut problems = options.finish();
        problems.extend(topic.check("topic", declared.inputs));
        problems.extend(encoding.check(declared.inputs));
        let why = "a message that gets no ack, or is under way at a crash, is published again";
        let best_guarantee = Some(BestGuarantee::AtLeastOnce(why));
        Description {
            problems,
            commits_once: Some(false),
            best_guarantee,
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (Settings { broker, topic, client_id, retains, encoding }, options) =
            read(&setup.options);
        options.finish_opening()?;
        let id = match client_id {
            Some(prefix) => format!("{prefix}.{}", setup.task),
            // Every broker takes an id of up to 23 letters and digits.
            None => format!("gale{:.19}", unique_name()),
        };
        let has_many_topics = topic.fields().next().is_some();
        let publisher = Publisher::new(broker.open(gate).await?, id, retains, has_many_topics);
        let sink = MqttSink {
            topic,
            zone: encoding.zone(),
            inputs: setup.inputs.clone(),
            writer: encoding.writer(&setup.inputs),
            publisher: MqttCommitter(Arc::new(Mutex::new(publisher))),
            buffers: Default::default(),
        };
        Ok(Operator::Bolt(Box::new(SinkBolt::new(sink, *stages))))
    }
}

struct MqttSink {
    topic: FieldTemplate,
    zone: TimeZone,
    inputs: Vec<Input>,
    writer: Box<dyn Writer>,
    publisher: MqttCommitter,
    buffers: (String, Vec<u8>),
}

#[derive(Clone)]
struct MqttCommitter(Arc<Mutex<Publisher>>);

#[async_trait]
impl Sink for MqttSink {
    type Batch = Messages;
    type Committer = MqttCommitter;
    const IS_TRANSACTIONAL: bool = false;

    async fn prepare_to_encode(&mut self, _: &Inputs<'_>) -> Result<(), Fault> {
        Ok(())
    }

    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Messages) -> Result<(), String> {
        let (topic, payload) = &mut self.buffers;
        topic.clear();
        payload.clear();
        self.topic.render(
            (row, &self.inputs[input].fields),
            &self.zone,
            topic,
            |filling, topic| {
                match filling {
                    Filling::Null | Filling::Value("") => {
                        return Err("it has no value for the topic".into());
                    }
                    Filling::Value(text)
                        if text.contains('/') || (topic.is_empty() && text.starts_with('$')) =>
                    {
                        return Err(format!(
                            "{:?} would lead to another topic",
                            format!("{text:.100}")
                        ));
                    }
                    Filling::Value(text) | Filling::Formatted(text) => topic.push_str(text),
                }
                Ok(())
            },
        )?;
        if topic.contains(['+', '#']) || topic.contains(is_forbidden) || topic.len() > TOPIC_BYTES {
            return Err(format!("{:?} cannot be a topic", format!("{topic:.200}")));
        }
        self.writer.write_message(input, row, payload)?;
        batch.push(topic, payload);
        Ok(())
    }

    async fn send(&mut self, batch: Messages, progress: &mut Progress) -> Result<(), Fault> {
        self.publisher.0.lock().await.publish(&messages::decode(&batch.encode())?, progress).await
    }

    fn staged_bytes(staged: &Messages) -> usize {
        staged.bytes()
    }

    fn to_committable(&self, staged: &Messages, _sequence: i64) -> Vec<u8> {
        staged.encode()
    }

    fn committer(&self) -> MqttCommitter {
        self.publisher.clone()
    }
}

#[async_trait]
impl SinkCommitter for MqttCommitter {
    async fn commit(
        &mut self,
        committable: Bytes,
        progress: &mut Progress<Refused>,
    ) -> Result<Commit, Fault> {
        let (all, mut sent) =
            (messages::decode(&committable)?, Progress::starting_at(progress.done));
        let result = self.0.lock().await.publish(&all, &mut sent).await;
        progress.done = sent.done;
        progress.refused.extend(sent.refused.into_iter().map(|(index, error)| {
            let (topic, payload) = all[index];
            Refused { destination: topic.into(), error, parts: Vec::new(), raw: payload.into() }
        }));
        result.map(|()| Commit::Done)
    }

    async fn close(&mut self) {
        self.0.lock().await.close().await;
    }
}
