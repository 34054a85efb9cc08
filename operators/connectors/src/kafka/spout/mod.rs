//! The `kafka` spout.
//!
//! Three threads share a task's consumer. The `scout` finds its partitions and watches the brokers,
//! the `reader` turns messages into rows, and the `committer` tells the group what is safe.

mod batch;
mod committer;
mod extras;
mod lag;
mod place;
mod reader;
mod scout;
mod survey;
mod task;

use std::sync::Arc;

use gale_operator::{
    Declaration, Description, Fault, Kind, Opening, Operator, Options, async_trait,
};
use gale_tuple::Value;
use rdkafka::consumer::BaseConsumer;

use self::scout::Scout;
use super::client::Context;
use super::connection::{self, Connection, Stage};
use crate::format::{Decoding, Format};

type Consumer = BaseConsumer<Context>;

pub struct KafkaSpoutKind;

/// Where a partition that has no position begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Start {
    Earliest,
    Latest,
    /// Milliseconds since the Unix epoch.
    Time(i64),
    /// At the group's offset, if it has one.
    Committed {
        or_latest: bool,
    },
}

struct Settings {
    connection: Connection,
    topics: Vec<Arc<str>>,
    group: Option<String>,
    start: Start,
    has_end: bool,
    skips_gaps: bool,
    decoding: Decoding,
}

fn settings(with: &Value, stage: Stage) -> (Settings, Options<'_>) {
    let mut options = Options::new("kafka", with);
    let connection = Connection::read(&mut options, stage);
    let mut topics = connection::names(&mut options, "topic", "a topic's name, or a list of them");
    topics.iter().for_each(|topic| super::check_topic(&mut options, topic));
    topics.sort_unstable();
    topics.dedup();
    let expected = "`earliest`, `latest`, `committed`, `committed-or-latest`, or a time such as \
                    `2024-05-01T12:00:00Z`";
    let format = Format::of_messages(&mut options, Format::Json);
    let settings = Settings {
        connection,
        topics: topics.into_iter().map(Arc::from).collect(),
        group: options.text("group").map(Into::into),
        start: options.typed("start", expected, |it| start(it, stage)).unwrap_or(Start::Earliest),
        has_end: options.choice("until", &[("end", true), ("never", false)]).unwrap_or(false),
        skips_gaps: options.choice("on_gap", &[("fail", false), ("skip", true)]).unwrap_or(false),
        decoding: Decoding::read(&mut options, format, &extras::ALL),
    };
    (settings, options)
}

fn start(value: &Value, stage: Stage) -> Option<Start> {
    let micros = match value {
        Value::Time(time) => time.0,
        value => match value.as_str()? {
            "earliest" => return Some(Start::Earliest),
            "latest" => return Some(Start::Latest),
            "committed" => return Some(Start::Committed { or_latest: false }),
            "committed-or-latest" => return Some(Start::Committed { or_latest: true }),
            text if stage == Stage::Declared && text.contains("${") => 0,
            text => text.parse::<jiff::Timestamp>().ok()?.as_microsecond(),
        },
    };
    // Kafka gives other meanings to times before 1970.
    Some(Start::Time(micros.max(0) / 1000))
}

#[async_trait]
impl Kind for KafkaSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (settings, mut options) = settings(declared.options, Stage::Declared);
        let emits = settings.decoding.fields(declared.emits).map_err(|it| options.add(it)).ok();
        Description { emits, problems: options.finish(), ..Description::default() }
    }

    fn start_options(&self) -> &'static [&'static str] {
        &["start"]
    }

    async fn open(&self, Opening { setup, gate, .. }: &Opening) -> Result<Operator, Fault> {
        let (mut settings, options) = settings(&setup.options, Stage::Opening);
        options.finish_opening()?;
        settings.connection = settings.connection.through(gate)?;
        Ok(Operator::Spout(Box::new(Scout::open(settings, setup).await?)))
    }
}
