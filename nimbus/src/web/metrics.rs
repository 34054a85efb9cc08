//! `/metrics`, for Prometheus. A standby Nimbus reports only that it does not lead, so nothing is
//! counted twice.

use std::fmt;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use gale_proto::{ComponentStatus, Counters, LatencyBucket, Load, Status, SupervisorStatus};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::reply::ApiError;
use crate::server::Nimbus;

/// A metric's name, its help text, and how to read its value.
type Metric<T, V> = (&'static str, &'static str, fn(&T) -> V);

const COUNTERS: [Metric<Counters, u64>; 15] = [
    ("received", "Inputs processed", |it| it.received),
    ("emitted", "Tuples emitted", |it| it.emitted),
    ("acked", "Inputs that a bolt acked, or trees of a spout that completed", |it| it.acked),
    ("failed", "Inputs that a bolt failed, or attempts of a spout that some bolt failed", |it| {
        it.failed
    }),
    ("timed_out", "Inputs or attempts that timed out", |it| it.timed_out),
    ("replayed", "Tuples sent or tried again", |it| it.replayed),
    ("dead_letters", "Dead letters for which the component is at fault", |it| it.dead_letters),
    ("restarts", "Crashes", |it| it.restarts),
    ("retries", "Calls that ended in Retry", |it| it.retries),
    ("expired", "Inputs dropped because their tree had ended", |it| it.expired),
    ("late", "Inputs that came too late", |it| it.late),
    ("dropped", "Late inputs that were dropped on request", |it| it.dropped),
    ("capped", "Partial matches that a pattern dropped at max_partial", |it| it.capped),
    ("shed", "Tuples that a spout dropped to hold its latency", |it| it.shed),
    ("future", "Tuples that a spout emitted with a time ahead of the clock", |it| it.future),
];

const OF_COMPONENTS: [Metric<ComponentStatus, Option<f64>>; 12] = [
    ("tasks", "The component's parallelism", |it| Some(it.tasks.into())),
    ("pending", "Open trees and held inputs", |it| Some(it.counts().pending as f64)),
    ("lag_records", "Records that wait at a spout's source", |it| Some(it.lag? as f64)),
    ("retained_bytes", "The log that a spout's replication slot holds back", |it| {
        Some(it.retained_bytes? as f64)
    }),
    ("busy_ratio", "The share of time in which its tasks are busy", |it| share(it, |it| it.busy)),
    ("blocked_ratio", "The share in which they wait for room downstream", |it| {
        share(it, |it| it.blocked)
    }),
    ("idle_ratio", "The share in which they wait for input", |it| share(it, |it| it.idle)),
    ("starved_ratio", "The share in which they wait for a core", |it| share(it, |it| it.starved)),
    ("busiest_ratio", "The share in which its busiest task is busy", |it| {
        share(it, |it| it.busiest)
    }),
    ("call_seconds", "The longest that one of its tasks has been in its present call", |it| {
        it.load.map(|_| it.call_micros as f64 / 1e6)
    }),
    (
        "split_silence_seconds",
        "How long the split that holds a spout's watermark has had no tuple",
        |it| Some(it.splits().first()?.silent_micros as f64 / 1e6),
    ),
    ("watermark_timestamp_seconds", "How far it has come in event time", |it| {
        Some(it.activity.as_ref()?.watermark.as_ref()?.time? as f64 / 1e6)
    }),
];

const OF_TOPOLOGIES: [Metric<Status, Option<f64>>; 13] = [
    ("workers", "The topology's workers", |it| {
        Some(if it.state().has_ended() { 0.0 } else { it.workers.len() as f64 })
    }),
    ("epoch", "The number of its plan", |it| Some(it.epoch as f64)),
    ("waiting", "How many things hold it back", |it| Some(it.waiting.len() as f64)),
    ("parked_dead_letters", "Dead letters in storage", |it| Some(it.parked as f64)),
    ("checkpoint_age_seconds", "How long ago its last checkpoint was complete", |it| {
        (it.checkpoint > 0 && !it.state().has_ended())
            .then_some(it.checkpoint_age_micros as f64 / 1e6)
    }),
    ("checkpoint_duration_seconds", "How long that took", |it| {
        Some(it.checkpoint_micros? as f64 / 1e6)
    }),
    ("state_bytes", "State in memory on the worker that has most", |it| {
        Some(it.state_bytes as f64)
    }),
    ("state_disk_bytes", "State on disk on the worker that has most", |it| {
        Some(it.state_disk_bytes as f64)
    }),
    ("state_hit_ratio", "The share of lookups that find their state in memory", |it| {
        it.state_hit_rate
    }),
    ("restore_progress_ratio", "How much of its state is restored or moved", |it| {
        it.restore_progress
    }),
    ("backlog_bytes", "Output that waits for sinks which have fallen behind", |it| {
        Some(it.backlogs.values().sum::<u64>() as f64)
    }),
    ("history_bytes", "Storage that only the older checkpoints need", |it| {
        Some(it.history_bytes as f64)
    }),
    ("state_budget_bytes", "What state may take on one worker", |it| Some(it.state_budget as f64)),
];

const OF_SUPERVISORS: [Metric<SupervisorStatus, u32>; 3] = [
    ("supervisor_up", "Whether the supervisor is connected", |it| it.is_connected.into()),
    ("supervisor_slots", "How many workers it may run", |it| it.slots),
    ("supervisor_used_slots", "How many it runs", |it| it.used),
];

/// The upper bounds of the latency histogram's buckets, in seconds.
const LATENCIES: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, f64::INFINITY];

/// Every value is a plain name, which needs no escaping.
type Labels<'a> = Vec<(&'static str, &'a str)>;

#[derive(Debug, Default)]
struct Reading {
    is_leader: bool,
    topologies: Vec<Status>,
    supervisors: Vec<SupervisorStatus>,
}

pub async fn all(State(nimbus): State<Nimbus>) -> Result<impl IntoResponse, ApiError> {
    let reading = async {
        let term = nimbus.term()?;
        term.inspect(|it| Reading {
            is_leader: true,
            topologies: it.statuses(),
            supervisors: it.supervisors(),
        })
        .await
    };
    let (mut registry, mut text) = (Registry::with_prefix("gale"), String::new());
    registry.register_collector(Box::new(reading.await.unwrap_or_default()));
    text::encode(&mut text, &registry)
        .map_err(|error| ApiError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

impl Collector for Reading {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let version = vec![("version", env!("CARGO_PKG_VERSION"))];
        gauges(
            &mut out,
            ("leader", "Whether this Nimbus leads"),
            [(version, u8::from(self.is_leader).into())],
        )?;
        for (name, help, read) in OF_SUPERVISORS {
            let all = self
                .supervisors
                .iter()
                .map(|it| (vec![("supervisor", &*it.name)], read(it).into()));
            gauges(&mut out, (name, help), all)?;
        }
        self.encode_topologies(&mut out)?;
        self.encode_components(&mut out)
    }
}

impl Reading {
    fn encode_topologies(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let all = || self.topologies.iter().map(|it| (vec![("topology", &*it.name)], it));
        let states =
            all().map(|(labels, it)| ([labels, vec![("state", it.state().name())]].concat(), 1.0));
        gauges(out, ("topology_state", "1, under the topology's present state"), states)?;
        let diagnoses = all().filter_map(|(labels, it)| {
            let diagnosis = it.diagnosis.as_ref()?;
            let component = diagnosis.component.as_deref().unwrap_or_default();
            let own = vec![("component", component), ("cause", diagnosis.cause().name())];
            Some(([labels, own].concat(), 1.0))
        });
        gauges(out, ("diagnosis", "1, under the cause of its diagnosis"), diagnoses)?;
        let bottlenecks = all().filter_map(|(labels, it)| {
            let diagnosis = it.diagnosis.as_ref().filter(|it| it.cause().is_bottleneck())?;
            let own = vec![
                ("component", diagnosis.component.as_deref()?),
                ("cause", diagnosis.cause().name()),
            ];
            Some(([labels, own].concat(), 1.0))
        });
        gauges(
            out,
            ("bottleneck", "1, under the component that holds it back and why"),
            bottlenecks,
        )?;
        OF_TOPOLOGIES.into_iter().try_for_each(|(name, help, read)| {
            gauges(out, (name, help), all().filter_map(|(labels, it)| Some((labels, read(it)?))))
        })
    }

    fn encode_components(&self, out: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let all = || {
            self.topologies.iter().flat_map(|topology| {
                topology
                    .components
                    .iter()
                    .map(|it| (vec![("topology", &*topology.name), ("component", &*it.id)], it))
            })
        };
        for (name, help, read) in COUNTERS {
            let mut family = out.encode_descriptor(name, help, None, MetricType::Counter)?;
            for (labels, component) in all() {
                ConstCounter::new(read(&component.counts()))
                    .encode(family.encode_family(&labels)?)?;
            }
        }
        for (name, help, read) in OF_COMPONENTS {
            gauges(out, (name, help), all().filter_map(|(labels, it)| Some((labels, read(it)?))))?;
        }
        let help = "A metric that the component's own code has registered";
        let mut family = out.encode_descriptor("user_metric", help, None, MetricType::Gauge)?;
        for (labels, component) in all() {
            for metric in component.activity.iter().flat_map(|it| &it.user_metrics) {
                // The name is the user's text, and the encoder escapes nothing.
                let name =
                    metric.name.replace(|c: char| c.is_control() || matches!(c, '"' | '\\'), "_");
                let task = metric.task.to_string();
                let labels = [&labels[..], &[("task", &task), ("name", &name)]].concat();
                ConstGauge::new(metric.value).encode(family.encode_family(&labels)?)?;
            }
        }
        let help = "How long a spout's trees take";
        let mut family =
            out.encode_descriptor("latency_seconds", help, None, MetricType::Histogram)?;
        for (labels, spout) in all().filter(|(_, it)| it.is_spout) {
            let (mut sum, mut count, mut buckets) = (0.0, 0, LATENCIES.map(|bound| (bound, 0)));
            for &LatencyBucket { micros, count: trees } in
                spout.activity.iter().flat_map(|it| &it.latency)
            {
                let seconds = micros as f64 / 1e6;
                (sum, count) = (sum + seconds * trees as f64, count + trees);
                buckets[LATENCIES.partition_point(|bound| *bound < seconds)].1 += trees;
            }
            family
                .encode_family(&labels)?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}

fn gauges<'a>(
    out: &mut DescriptorEncoder<'_>,
    (name, help): (&str, &str),
    values: impl IntoIterator<Item = (Labels<'a>, f64)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    values.into_iter().try_for_each(|(labels, value)| {
        ConstGauge::new(value).encode(family.encode_family(&labels)?)
    })
}

fn share(component: &ComponentStatus, of: fn(Load) -> f64) -> Option<f64> {
    component.load.map(of)
}
