//! The JSON of a topology's versions and kept checkpoints.

use gale_proto as proto;
use serde::Serialize;

use super::Time;

/// The document of `gale history --json`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Versions {
    /// Oldest first. The last is the present one.
    versions: Vec<Version>,
    /// The checkpoints that the topology can be rewound to, oldest first.
    checkpoints: Vec<KeptCheckpoint>,
    /// The storage that only these checkpoints need.
    bytes: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Version {
    id: u64,
    /// When the version began to run.
    time: Time,
    /// How it differs from the version before, in words.
    changes: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KeptCheckpoint {
    id: u64,
    time: Time,
    /// The version that took the checkpoint.
    version: u64,
    /// The new version or the rewind that came right after the checkpoint, in words.
    before: Option<String>,
}

impl From<&proto::History> for Versions {
    fn from(history: &proto::History) -> Self {
        let version = |it: &proto::VersionSummary| Version {
            id: it.number,
            time: Time::from_micros(it.time),
            changes: it.changes.clone(),
        };
        Self {
            versions: history.versions.iter().map(version).collect(),
            checkpoints: history.checkpoints.iter().map(KeptCheckpoint::from).collect(),
            bytes: history.bytes,
        }
    }
}

impl From<&proto::CheckpointSummary> for KeptCheckpoint {
    fn from(kept: &proto::CheckpointSummary) -> Self {
        let before = Some(kept.before.clone()).filter(|it| !it.is_empty());
        Self { id: kept.id, time: Time::from_micros(kept.time), version: kept.version, before }
    }
}
