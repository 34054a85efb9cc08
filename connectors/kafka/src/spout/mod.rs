//! The `kafka` spout.
//!
//! Three threads share a task's consumer. `discovery` finds the task's partitions and watches the
//! brokers, `reader` turns messages into rows, and `offset_committer` commits safe offsets to the
//! group.

mod batch;
mod decoder;
mod discovery;
mod extras;
mod lag;
mod offset_committer;
mod offset_lookup;
mod offset_metadata;
mod position;
mod reader;
mod rewind;
mod start_offsets;
mod task;
mod topic_pattern;

use std::sync::Arc;

use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, OpenContext, Operator, Options,
    async_trait,
};
use gale_tuple::Value;
use gale_tuple::abi::Setup;
use rdkafka::consumer::{BaseConsumer, Consumer as _};

use self::decoder::MessageFormat;
use self::discovery::PartitionDiscovery;
use self::topic_pattern::TopicPattern;
use crate::client::{self, Context};
use crate::connection::{self, Connection, Stage};

type Consumer = BaseConsumer<Context>;

const DEFAULTS: [(&str, &str); 5] = [
    ("isolation.level", "read_committed"),
    // By default librdkafka pauses for a second when its queue is full, by which time the queue has
    // long been empty.
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "32768"),
    // A fetch for partitions that have nothing holds up the others for this long.
    ("fetch.wait.max.ms", "100"),
    // The consumer joins no group, so this only limits how long a commit waits for a broker.
    ("session.timeout.ms", "10000"),
];

pub struct KafkaSpoutKind;

/// The option `start`: where a partition that has no position begins.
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

impl Start {
    /// Whether the first offset can depend on the moment at which the spout starts.
    fn may_be_latest(self) -> bool {
        matches!(self, Self::Latest | Self::Committed { or_latest: true })
    }
}

/// The names that identify a spout, in Kafka and in its positions.
struct Names {
    /// The topology's name and the spout's.
    spout: String,
    group: String,
    /// If no `group` is given, the group that the first release committed to. That group is only
    /// ever read, since another application may have a group with the topology's name.
    former_group: Option<String>,
    run: u64,
}

impl Names {
    fn new(group: Option<&str>, Setup { topology, component, .. }: &Setup, run: u64) -> Self {
        Self {
            spout: format!("{topology}/{component}"),
            group: group.map_or_else(|| format!("gale.{topology}.{component}"), Into::into),
            former_group: group.is_none().then(|| topology.clone()),
            run,
        }
    }
}

struct Settings {
    connection: Connection,
    /// Under a pattern, these are the topics that have matched so far.
    topics: Vec<Arc<str>>,
    pattern: Option<TopicPattern>,
    group: Option<String>,
    start: Start,
    has_end: bool,
    skips_gaps: bool,
    format: MessageFormat,
}

fn settings(with: &Value, stage: Stage) -> (Settings, Options<'_>) {
    let mut options = Options::new("kafka", with);
    let connection = Connection::read(&mut options, stage);
    let mut topics = match options.has("topic_pattern") && !options.has("topic") {
        true => Vec::new(),
        false => connection::names(&mut options, "topic", "a topic's name, or a list of them"),
    };
    topics.iter().for_each(|topic| crate::check_topic(&mut options, topic));
    topics.sort_unstable();
    topics.dedup();
    let expected = "`earliest`, `latest`, `committed`, `committed-or-latest`, or a time such as \
                    `2024-05-01T12:00:00Z`";

    let settings = Settings {
        connection,
        topics: topics.into_iter().map(Arc::from).collect(),
        pattern: TopicPattern::read(&mut options),
        group: options.text("group").map(Into::into),
        start: options.typed("start", expected, |it| start(it, stage)).unwrap_or(Start::Earliest),
        has_end: options.choice("until", &[("end", true), ("never", false)]).unwrap_or(false),
        skips_gaps: options.choice("on_gap", &[("fail", false), ("skip", true)]).unwrap_or(false),
        format: MessageFormat::read(&mut options, stage),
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

fn consumer(connection: &Connection, group: &str) -> Result<Consumer, Fault> {
    let mut config = connection.config(&DEFAULTS);
    config.set("group.id", group).set("auto.offset.reset", "error");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("enable.partition.eof", "true");
    client::watch_ids(&mut config);
    client::create(connection, &config, (), Consumer::client)
}

#[async_trait]
impl Kind for KafkaSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (settings, mut options) = settings(declared.options, Stage::Declared);
        let (emits, kind) = settings.format.describe(declared.emits, &mut options);
        let why = "`on_gap: skip` passes over messages that were deleted before they were read";
        let best_guarantee = settings.skips_gaps.then_some(BestGuarantee::AtMostOnce(why));
        Description {
            emits,
            kinds: vec![kind],
            best_guarantee,
            problems: options.finish(),
            ..Description::default()
        }
    }

    fn start_options(&self) -> &'static [&'static str] {
        &["start"]
    }

    async fn open(
        &self,
        OpenContext { setup, gate, run, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (mut settings, options) = settings(&setup.options, Stage::Opening);
        options.finish_opening()?;
        settings.connection = settings.connection.through(gate)?;
        let names = Names::new(settings.group.as_deref(), setup, *run);
        let registry = match settings.format.registry.take() {
            Some(registry) => Some((registry.open(gate).await?, tokio::runtime::Handle::current())),
            None => None,
        };
        let spout = PartitionDiscovery::open(settings, names, registry, setup).await?;
        Ok(Operator::Spout(Box::new(spout)))
    }
}
