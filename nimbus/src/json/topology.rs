//! The JSON of a topology's status, and of the preview of a change to it.

use std::collections::BTreeMap;

use gale_proto as proto;
use serde::{Serialize, Serializer};

use super::component::Component;
use super::history::KeptCheckpoint;
use super::insight::Diagnosis;
use super::{Time, seconds};

/// The document of `gale status --json`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Topology {
    name: String,
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::Guarantee::name))))]
    guarantee: &'static str,
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::State::name))))]
    state: &'static str,
    /// Why the topology failed.
    error: Option<String>,
    /// The number of the current plan. Each new plan has a higher number.
    epoch: u64,
    elapsed_seconds: f64,
    tasks: u32,
    /// How many tuples the spouts emit in a second.
    per_second: Option<f64>,
    /// What holds the topology back, in words.
    waiting: Vec<String>,
    /// Null unless the topology is active and has been measured, or has lost a worker.
    diagnosis: Option<Diagnosis>,
    /// How many dead letters are in storage.
    parked: u64,
    /// The latest replay of dead letters.
    replay: Option<Replay>,
    /// The latest decisions of autoscaling, oldest first.
    scaling: Vec<ScalingDecision>,
    /// The bolts that have lost their memory because a task was opened again.
    reopened: Vec<String>,
    sinks: Vec<Sink>,
    /// The last complete checkpoint.
    checkpoint: Option<Checkpoint>,
    /// The memory that state takes on the worker that has the most.
    state_bytes: u64,
    /// How much memory state may take on one worker.
    state_budget: u64,
    /// The local disk that state takes on the worker that has the most.
    state_disk_bytes: u64,
    /// The share of the last second's lookups that found their state in memory, on the worker where that is lowest.
    state_hit_rate: Option<f64>,
    /// How much of their state new tasks have loaded, from 0 to 1, while it is restored or moved.
    restore_progress: Option<f64>,
    /// The output that waits in storage for sinks that have fallen behind.
    backlog_bytes: u64,
    /// The number of the latest version, or 0 before the first has run.
    version: u64,
    /// How many older checkpoints the topology can be rewound to.
    kept_checkpoints: u32,
    /// The storage that only those checkpoints need.
    history_bytes: u64,
    /// The sinks that get nothing until the topology is back where it was before a rewind.
    muted: Vec<String>,
    workers: Vec<Worker>,
    /// The components by id, each after all those that it reads. A list of topologies leaves this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Component>"))]
    components: Option<Components>,
}

/// An object whose keys stay in the topology's order.
struct Components(Vec<(String, Component)>);

impl Serialize for Components {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(id, component)| (id, component)))
    }
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Replay {
    state: ReplayState,
    /// How many letters were given back to a bolt.
    fed: u64,
    /// How many letters no bolt could take. They stay in the dead-letter queue.
    kept: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(inline))]
#[serde(rename_all = "lowercase")]
enum ReplayState {
    Running,
    Done,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct ScalingDecision {
    time: Time,
    text: String,
}

/// The guarantee that a sink really gets, and why.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sink {
    id: String,
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::Guarantee::name))))]
    guarantee: &'static str,
    why: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Checkpoint {
    id: u64,
    age_seconds: f64,
    /// Null if the checkpoint was taken under an earlier leader.
    duration_seconds: Option<f64>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Worker {
    supervisor: String,
    slot: u32,
    pid: Option<u32>,
    address: Option<String>,
    /// The indexes of the worker's tasks, by component.
    tasks: BTreeMap<String, Vec<u32>>,
}

/// What a change would do.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Preview {
    /// Give this as `preview`, to have the change refused unless it would still do the same.
    id: String,
    workers: Vec<Worker>,
    /// How many tasks would stay in their worker.
    staying: u32,
    /// How many tasks would go to another worker.
    moving: u32,
    added: u32,
    removed: u32,
    /// The components whose code, options, inputs or parallelism would differ.
    changed: Vec<String>,
    /// The bolts that would lose their memory.
    reopened: Vec<String>,
    waiting: Vec<String>,
    /// What would become of each bolt's state.
    state: Vec<StateChange>,
    /// The checkpoint that a rewind would go on from.
    checkpoint: Option<KeptCheckpoint>,
    /// What each sink would get after a rewind, in words, by its id.
    sinks: BTreeMap<String, String>,
    /// The version that a rollback would return to.
    version: Option<u64>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct StateChange {
    bolt: String,
    kept: Vec<String>,
    starts_empty: Vec<String>,
}

impl Topology {
    pub fn without_components(status: &proto::Status) -> Self {
        let decision = |it: &proto::Decision| ScalingDecision {
            time: Time::from_micros(it.time),
            text: it.text.clone(),
        };
        Self {
            name: status.name.clone(),
            guarantee: status.guarantee().name(),
            state: status.state().name(),
            error: status.error.clone(),
            epoch: status.epoch,
            elapsed_seconds: seconds(status.elapsed_micros),
            tasks: status.components.iter().map(|it| it.tasks).sum(),
            per_second: status.per_second(),
            waiting: status.waiting.clone(),
            diagnosis: status.diagnosis.as_ref().map(Diagnosis::from),
            parked: status.parked,
            replay: status.replay.map(|it| Replay {
                state: if it.is_done { ReplayState::Done } else { ReplayState::Running },
                fed: it.fed,
                kept: it.kept,
            }),
            scaling: status.scaling.iter().map(decision).collect(),
            reopened: status.reopened.clone(),
            sinks: status.sinks.iter().map(Sink::from).collect(),
            checkpoint: (status.checkpoint > 0).then(|| Checkpoint {
                id: status.checkpoint,
                age_seconds: seconds(status.checkpoint_age_micros),
                duration_seconds: status.checkpoint_micros.map(seconds),
            }),
            state_bytes: status.state_bytes,
            state_budget: status.state_budget,
            state_disk_bytes: status.state_disk_bytes,
            state_hit_rate: status.state_hit_rate,
            restore_progress: status.restore_progress,
            backlog_bytes: status.backlogs.values().sum(),
            version: status.version,
            kept_checkpoints: status.kept_checkpoints,
            history_bytes: status.history_bytes,
            muted: status.muted.clone(),
            workers: status.workers.iter().map(Worker::from).collect(),
            components: None,
        }
    }
}

impl From<&proto::Status> for Topology {
    fn from(status: &proto::Status) -> Self {
        let components = status.components.iter().map(|it| (it.id.clone(), it.into()));
        Self {
            components: Some(Components(components.collect())),
            ..Self::without_components(status)
        }
    }
}

impl From<&proto::SinkStatus> for Sink {
    fn from(sink: &proto::SinkStatus) -> Self {
        Self { id: sink.id.clone(), guarantee: sink.guarantee().name(), why: sink.why.clone() }
    }
}

impl From<&proto::WorkerStatus> for Worker {
    fn from(worker: &proto::WorkerStatus) -> Self {
        Self {
            supervisor: worker.supervisor.clone(),
            slot: worker.slot,
            pid: Some(worker.pid).filter(|pid| *pid != 0),
            address: Some(worker.address.clone()).filter(|address| !address.is_empty()),
            tasks: worker.tasks.iter().map(|(id, it)| (id.clone(), it.indexes.clone())).collect(),
        }
    }
}

impl From<&proto::Preview> for Preview {
    fn from(preview: &proto::Preview) -> Self {
        Self {
            id: format!("{:016x}", preview.id),
            workers: preview.workers.iter().map(Worker::from).collect(),
            staying: preview.staying,
            moving: preview.moving,
            added: preview.added,
            removed: preview.removed,
            changed: preview.changed.clone(),
            reopened: preview.reopened.clone(),
            waiting: preview.waiting.clone(),
            state: Vec::from_iter(preview.state.iter().map(|it| StateChange {
                bolt: it.bolt.clone(),
                kept: it.kept.clone(),
                starts_empty: it.empty.clone(),
            })),
            checkpoint: preview.rewinds_to.as_ref().map(KeptCheckpoint::from),
            sinks: preview.sinks.clone(),
            version: preview.rolls_back_to,
        }
    }
}
