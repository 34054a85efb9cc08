//! Finds the task that a slow checkpoint or commit is waiting for.

use std::fmt::Display;
use std::time::{Duration, Instant};

use gale_proto::{CheckpointHolder, Holdup};

use crate::metrics::WorkState;
use crate::status::CheckpointStatus;

/// A report names a task only after this long, since each change of a report is sent to Nimbus.
const SLOW: Duration = Duration::from_secs(5);

/// Which checkpoint has been waiting for this worker's snapshots and which for its commits, and since when.
#[derive(Default)]
pub struct HolderFinder {
    snapshots: Wait,
    commits: Wait,
}

#[derive(Default)]
struct Wait(Option<(u64, Instant)>);

impl Wait {
    fn is_slow(&mut self, checkpoint: Option<u64>, now: Instant) -> bool {
        self.0.take_if(|(earlier, _)| Some(*earlier) != checkpoint);
        checkpoint.is_some_and(|id| now >= self.0.get_or_insert((id, now)).1 + SLOW)
    }
}

impl HolderFinder {
    /// The likeliest culprit among `tasks`, if any is slow to do its part for checkpoint `wanted` or
    /// to commit checkpoint `complete`. They have all `committed` up to some checkpoint.
    pub fn find<'a>(
        &mut self,
        tasks: impl Iterator<Item = (impl Display, &'a CheckpointStatus, Option<WorkState>)>,
        (wanted, complete): (u64, u64),
        committed: Option<u64>,
        now: Instant,
    ) -> Option<CheckpointHolder> {
        let snapshot_is_slow = self.snapshots.is_slow((wanted > complete).then_some(wanted), now);
        let next_commit = Some(committed.unwrap_or(0) + 1).filter(|id| *id <= complete);
        let commit_is_slow = self.commits.is_slow(next_commit, now);
        let holders = tasks.filter_map(|(task, status, work_state)| {
            let has_snapshot = status.snapshot.as_ref().is_some_and(|it| it.id >= wanted);
            let holdup = match work_state {
                _ if snapshot_is_slow && has_snapshot => return None,
                _ if commit_is_slow && status.commits.committed == committed => Holdup::Committing,
                _ if !snapshot_is_slow => return None,
                _ if status.is_storing => Holdup::Storing,
                Some(WorkState::Retrying) => Holdup::Retrying,
                Some(WorkState::Busy | WorkState::Starved) | None => Holdup::Busy,
                Some(WorkState::Blocked) => Holdup::Blocked,
                Some(WorkState::Idle) => Holdup::Waiting,
            };
            Some(CheckpointHolder { task: task.to_string(), holdup: holdup.into() })
        });
        holders.max_by_key(|holder| holder.holdup)
    }
}
