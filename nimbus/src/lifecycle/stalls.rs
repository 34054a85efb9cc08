//! Notices that checkpoints have stopped, and says what they wait for.

use std::fmt;

use gale_proto::{CheckpointHolder, Commit, Holdup};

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
        let (mut wait, mut why) = if self.checkpointing.wanted > last {
            let (id, seconds) = (last + 1, since(self.checkpointing.since)? / 1_000_000);
            let why = "Its barrier has not passed every task, or a task has yet to store its state";
            (
                format!("checkpoint {id} has taken {seconds} s, and output waits for it"),
                why.to_owned(),
            )
        } else {
            let is_running = self.record.is_running && self.have_all_started();
            let checkpoint = self.checkpoint().filter(|_| is_running && !self.is_committed())?;
            let seconds = since(checkpoint.time)? / 1_000_000;
            let sinks = topology
                .components
                .iter()
                .filter(|it| matches!(it.commit(), Commit::Staged | Commit::StagedOnce));
            let sinks = Vec::from_iter(sinks.map(|it| &it.id));
            let why = format!("Look at the destination of {}", gale_operator::listed(&sinks, "or"));
            (format!("checkpoint {last} has waited {seconds} s for its commit"), why)
        };
        let holders = self.current_reports().filter_map(|report| report?.holder.as_ref());
        if let Some(holder) = holders.max_by_key(|holder| holder.holdup) {
            wait = format!("{wait}: {}", describe(holder));
        }
        let mut reports = self.planned().iter().zip(self.current_reports());
        let trouble =
            reports.find_map(|(worker, report)| Some((worker, report?.trouble.as_ref()?)));
        if let Some((worker, trouble)) = trouble {
            why = format!("The worker {} {trouble}", worker.name());
        }
        Some(Stall { wait, why, is_of_storage: trouble.is_some() })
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
