//! Notices that checkpoints have stopped, and says what they wait for.

use std::fmt;

use gale_proto::{CheckpointHolder, Holdup};

use super::Lifecycle;
use crate::clock::Now;

/// A checkpoint or its commit has stalled once it is this many microseconds late.
const STALL_MICROS: u64 = 10_000_000;

pub struct Stall {
    /// What has been waiting, and for how long.
    pub wait: String,
    why: String,
    /// Whether a worker has said that it cannot use storage.
    pub is_of_storage: bool,
    /// Whether checkpoints go on, and only some sinks have fallen behind them.
    pub is_of_commit: bool,
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}", self.wait, self.why)
    }
}

impl Lifecycle {
    pub fn stalled_checkpoint(&self, now: Now) -> Option<Stall> {
        let (topology, last) = (self.topology(), self.last_id());
        // A new leader does not know when the checkpoint was triggered, so it counts only the time
        // for which it has watched.
        let watched = now.uptime.saturating_sub(self.began).as_micros() as u64;
        let since = |time: u64| {
            Some(now.wall.saturating_sub(time).min(watched)).filter(|it| *it >= STALL_MICROS)
        };
        let under_way =
            since(self.checkpointing.since).filter(|_| self.checkpointing.wanted > last);
        let (mut wait, mut why) = if let Some(micros) = under_way {
            let (id, seconds) = (last + 1, micros / 1_000_000);
            let why = "Its barrier has not passed every task, or a task has yet to store its state";
            (
                format!("checkpoint {id} has taken {seconds} s, and output waits for it"),
                why.to_owned(),
            )
        } else {
            let is_running = self.record.is_running && self.have_all_started();
            let (committed, began) = self.checkpointing.commit_wait.filter(|_| is_running)?;
            let (id, seconds, known) =
                (committed + 1, since(began)? / 1_000_000, self.sinks_committed());
            let sinks = topology.staging_sinks().map(|it| &it.id);
            let sinks = Vec::from_iter(sinks.filter(|it| known.get(*it).is_none_or(|it| *it < id)));
            let why = match sinks.is_empty() {
                true => "Its dead letters have yet to be stored".into(),
                false => {
                    format!("Look at the destination of {}", gale_operator::listed(&sinks, "or"))
                }
            };
            (format!("checkpoint {id} has waited {seconds} s for its commit"), why)
        };
        let holders = self.current_reports().filter_map(|report| report?.holder.as_ref());
        let holders = holders.filter(|it| under_way.is_some() || it.holdup() == Holdup::Committing);
        if let Some(holder) = holders.max_by_key(|holder| holder.holdup) {
            wait = format!("{wait}: {}", describe(holder));
        }
        let mut reports = self.planned().iter().zip(self.current_reports());
        let trouble =
            reports.find_map(|(worker, report)| Some((worker, report?.trouble.as_ref()?)));
        if let Some((worker, trouble)) = trouble {
            why = format!("The worker {} {trouble}", worker.name());
        }
        Some(Stall {
            wait,
            why,
            is_of_storage: trouble.is_some(),
            is_of_commit: under_way.is_none(),
        })
    }
}

fn describe(holder: &CheckpointHolder) -> String {
    let what = match holder.holdup() {
        Holdup::Waiting => "has not had the barrier from all its senders",
        Holdup::Blocked => "cannot send its output on",
        Holdup::Busy => "is still at work on the input before the barrier",
        Holdup::Retrying => "is retrying input that came before the barrier",
        Holdup::Storing => "is still writing its snapshot",
        Holdup::Committing => "has not committed its output",
    };
    format!("{} {what}", holder.task)
}
