//! Finds the task that a slow checkpoint or commit is waiting for.

use gale_proto::{CheckpointHolder, Holdup};

use crate::metrics::WorkState;
use crate::status::CheckpointStatus;

/// The likeliest culprit among `tasks`, if any has yet to do its part for checkpoint `wanted` or
/// to commit checkpoint `complete`.
pub fn find(
    tasks: impl Iterator<Item = (String, CheckpointStatus, Option<WorkState>)>,
    (wanted, complete): (u64, u64),
) -> Option<CheckpointHolder> {
    let holders = tasks.filter_map(|(task, status, work_state)| {
        let holdup = match work_state {
            _ if wanted <= complete => {
                Some(Holdup::Committing).filter(|_| status.commits.committed < Some(complete))?
            }
            _ if status.snapshot.is_some_and(|snapshot| snapshot.id >= wanted) => return None,
            _ if status.is_storing => Holdup::Storing,
            Some(WorkState::Retrying) => Holdup::Retrying,
            Some(WorkState::Busy | WorkState::Starved) | None => Holdup::Busy,
            Some(WorkState::Blocked) => Holdup::Blocked,
            Some(WorkState::Idle) => Holdup::Waiting,
        };
        Some(CheckpointHolder { task, holdup: holdup.into() })
    });
    holders.max_by_key(|holder| holder.holdup)
}
