//! Describes a spout task's splits and watermark for the topology's status.

use std::time::{Duration, Instant};

use gale_operator::{SplitState, Stamp};
use gale_proto::{SplitStatus, WatermarkStatus};

use super::files::SET_ASIDE;
use super::split::Split;
use super::splits::{Splits, WHOLE, behind};

/// A split counts as having late tuples for this long after the last.
const LATE_MEMORY: Duration = Duration::from_secs(5);

impl Splits {
    pub fn status(&self, task: &str, has_ended: bool) -> WatermarkStatus {
        let held_by = self.slowest().map(|(name, split)| match self.rule.lag_micros {
            None => "`lag: all`, until the end of input".into(),
            Some(_) => describe(name, split, task),
        });
        self.watermark(has_ended).status(has_ended, held_by.unwrap_or_default())
    }

    /// The splits that are being read and are furthest behind, and any that has late tuples.
    pub fn listed(&self, task: &str, now: Instant) -> Vec<SplitStatus> {
        let is_open = |split: &Split| !matches!(split.state, SplitState::Ended | SplitState::Gone);
        let mut open = Vec::from_iter(self.all.iter().filter(|(_, it)| is_open(it)));
        open.sort_by_key(|(_, it)| (it.is_idle, it.reached()));
        let late_by =
            |split: &Split| Some(split.last_late.filter(|it| now < it.0 + LATE_MEMORY)?.1);
        let telling = (0..)
            .zip(open)
            .filter(|(place, (_, split))| *place < SplitStatus::LISTED || late_by(split).is_some());
        let mut listed = Vec::from_iter(telling.map(|(_, (name, split))| {
            // While every tuple is future-dated, windows close by the future-dated times.
            let is_ahead = self.is_provisional() && split.future.is_some();
            let reached = if is_ahead { split.reached_provisionally() } else { split.reached() };
            let is_silent = !is_ahead && !matches!(split.state, SplitState::Unread { .. });
            let silence = if is_silent { now - split.last_tuple } else { Duration::ZERO };
            SplitStatus {
                name: name_of(name, task),
                watermark: Some(behind(reached, self.rule.lag_micros))
                    .filter(|time| *time != Stamp::NEVER),
                is_idle: split.is_idle,
                silent_micros: silence.as_micros() as u64,
                is_caught_up: split.heard < now,
                late_by_micros: late_by(split),
            }
        }));
        SplitStatus::keep_listed(&mut listed);
        listed
    }
}

/// A split's name, and why it has no time if it has none.
pub(super) fn describe(name: &str, split: &Split, task: &str) -> String {
    let source = name_of(name, task);
    match (split.latest, split.future) {
        (Stamp::NEVER, None) => format!("{source}, which has had no tuple yet"),
        (Stamp::NEVER, Some(_)) => format!("{source}, which has had only future-dated tuples"),
        _ => source,
    }
}

fn name_of(name: &str, task: &str) -> String {
    match name {
        WHOLE => format!("the input of {task}"),
        SET_ASIDE => format!("one of the many files that {task} has read to their ends"),
        name => format!("the split `{name:.200}` of {task}"),
    }
}
