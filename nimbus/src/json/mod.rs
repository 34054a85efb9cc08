//! The JSON documents that both the HTTP API and `--json` give.
//!
//! The doc comments of these types are the descriptions in `openapi.json`, so they are written for
//! users. Fields are serialized in the order in which they are declared.

mod cluster;
mod component;
mod history;
mod insight;
mod topology;

use gale_proto as proto;
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::cluster::Cluster;
pub(crate) use self::history::Versions;
pub(crate) use self::insight::{LogLine, Sample, Task, Trace};
use self::topology::Sink;
pub(crate) use self::topology::{Preview, Topology};

/// The document of `status --json` and `run --stats`.
pub fn status(status: &proto::Status) -> Value {
    to_value(Topology::from(status))
}

/// A status without its components.
pub fn listing(status: &proto::Status) -> Value {
    to_value(Topology::without_components(status))
}

pub fn sinks(sinks: &[proto::SinkStatus]) -> Value {
    to_value(Vec::from_iter(sinks.iter().map(Sink::from)))
}

pub fn cluster(cluster: &proto::ClusterStatus) -> Value {
    to_value(Cluster::from(cluster))
}

pub fn preview(preview: &proto::Preview) -> Value {
    to_value(Preview::from(preview))
}

pub fn history(history: &proto::History) -> Value {
    to_value(Versions::from(history))
}

pub fn task(task: &proto::TaskStatus) -> Value {
    to_value(Task::from(task))
}

pub fn sample(sample: &proto::Sample) -> Value {
    to_value(Sample::from(sample))
}

pub fn trace(trace: &proto::Trace) -> Value {
    to_value(Trace::from(trace))
}

pub fn log_line(line: &proto::LogLine) -> Value {
    to_value(LogLine::from(line))
}

/// A time in RFC 3339.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(inline, extend("format" = "date-time")))]
pub(crate) struct Time(String);

impl Time {
    /// From microseconds since the Unix epoch.
    pub fn from_micros(micros: u64) -> Self {
        Self::from_signed_micros(micros as i64)
    }

    /// From microseconds since the Unix epoch, which are negative for a time before 1970.
    fn from_signed_micros(micros: i64) -> Self {
        Self(gale_operator::units::format_time(micros))
    }
}

pub(crate) fn millis(micros: u64) -> f64 {
    micros as f64 / 1e3
}

pub(crate) fn seconds(micros: u64) -> f64 {
    micros as f64 / 1e6
}

/// Parses JSON that Gale wrote itself. JSON that is nested too deep to parse stays text.
pub(crate) fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| serde_json::json!({ "text": text }))
}

fn to_value(document: impl Serialize) -> Value {
    serde_json::json!(document)
}

/// The name of every value of a protobuf enum, for the `enum` of a schema.
#[cfg(test)]
fn names<E: TryFrom<i32>>(name: fn(E) -> &'static str) -> Vec<&'static str> {
    (0..).map_while(|number| E::try_from(number).ok()).map(name).collect()
}
