//! Times out tuple trees.
//!
//! Only the task that made a root reads a clock for the root, so workers need not agree on the
//! time. At the deadline that task asks the bolts which of them holds the tree. After a short grace
//! period the task gives the attempt up.

use std::mem;
use std::time::{Duration, Instant};

use gale_operator::dead_letter::{Letter, Reason};
use gale_tuple::Row;

use super::failure::is_spouts_to_replay;
use super::{Age, RootTracker};
use crate::acking::root::Root;
use crate::acking::timeout_clock::micros;
use crate::anchor::RootId;
use crate::error::TaskError;
use crate::message::Sweep;
use crate::metrics::TaskMetrics;

/// The ages at which a tree moves on, in microseconds on the timeout clock.
pub(super) struct Ages {
    pub old: u64,
    overdue: u64,
    grace: u64,
}

impl RootTracker {
    /// Ages the open trees if a check is due, and returns what to tell the tasks downstream.
    pub fn sweep(
        &mut self,
        now: Instant,
        metrics: &mut TaskMetrics,
    ) -> Result<Option<Sweep>, TaskError> {
        let (clock, ages) = (self.clock.read(now), self.ages());
        if self.next_sweep.is_none_or(|at| clock < at) {
            return Ok(None);
        }
        let (mut overdue, mut expired, mut next) = (Vec::new(), Vec::new(), clock + ages.old);
        for (id, tree) in self.acker.iter_mut() {
            if tree.age == Age::Young && clock >= tree.since + ages.old {
                (tree.age, self.has_aged) = (Age::Old, true);
            }
            if tree.age == Age::Old && clock >= tree.since + ages.overdue {
                (tree.age, tree.since) = (Age::Overdue, clock);
                overdue.push(id);
            }
            match tree.since + ages.lifetime(tree.age) {
                end if end <= clock => expired.push((id, tree.age == Age::Excused)),
                end => next = next.min(end),
            }
        }
        self.expire(expired, now, metrics)?;
        let acker = &self.acker;
        self.letters.retain(|(_, parents)| parents.iter().any(|parent| acker.is_open(parent.root)));

        let floor = self.acker.floor();
        if floor > RootId::MAX_SEQUENCE / 2 {
            return Err(TaskError::Fatal("it has used up its root ids; start it again".into()));
        }
        let is_news = self.highest_abandoned >= self.announced && floor > self.announced;
        if is_news {
            self.announced = floor;
        }
        // A sweep reads the whole table, so one is never due right after another.
        self.next_sweep = (self.acker.len() > 0).then_some(next.max(clock + ages.grace / 2));
        overdue.sort_unstable();
        Ok((is_news || !overdue.is_empty()).then_some(Sweep { floor, overdue }))
    }

    pub fn excuse(&mut self, roots: &[RootId]) {
        for &root in roots {
            if let Some(tree) = self.acker.get_mut(root).filter(|tree| tree.age == Age::Overdue) {
                tree.age = Age::Excused;
            }
        }
    }

    /// Gives these trees their whole timeout again.
    pub fn extend(&mut self, roots: &[RootId], now: Instant) {
        for &root in roots {
            if let Some(tree) = self.acker.get_mut(root) {
                (tree.since, tree.age) = (self.clock.read(now), Age::Young);
            }
        }
    }

    pub(super) fn ages(&self) -> Ages {
        let timeout = self.graph.config.timeout;
        let grace = (timeout / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
        Ages { old: micros(timeout * 3 / 4), overdue: micros(timeout), grace: micros(grace) }
    }

    /// Ends the attempts that timed out with no bolt holding them. The failed try counts against
    /// the root itself, unless a bolt excused the tree.
    fn expire(
        &mut self,
        expired: Vec<(RootId, bool)>,
        now: Instant,
        metrics: &mut TaskMetrics,
    ) -> Result<(), TaskError> {
        if expired.is_empty() {
            return Ok(());
        }
        let timeout = self.graph.config.timeout;
        let error = format!("a tuple's tree was not complete within {timeout:?}");
        metrics.record_error(format!("{error}, and no bolt was holding it"));
        for (id, is_excused) in expired {
            let Some(mut root) = self.abandon(id) else { continue };
            metrics.counters.timed_out += 1;
            let tries = if is_excused { 0 } else { root.charge(root.edge) };
            if tries <= self.graph.config.max_retries || is_spouts_to_replay(self.node(), &root) {
                self.replay_later(id, root, !is_excused, now);
            } else {
                self.turn_into_letter(&mut root, &error, tries)?;
                metrics.letters.push(self.component);
                self.send_at(now, id, root);
            }
        }
        self.pending_limit.timed_out(self.acker.len());
        Ok(())
    }

    /// Replaces a root's row with a dead letter. The root stays pending, and the spout hears
    /// nothing, until the letter's own tree is complete.
    fn turn_into_letter(
        &mut self,
        root: &mut Root,
        error: &str,
        tries: u32,
    ) -> Result<(), TaskError> {
        let (node, origin) = (self.node(), self.origins.place(root));
        let Some(stream) = node.streams.get(root.stream as usize) else {
            let error = format!("a dead letter from `{}` timed out {tries} times", node.id);
            return Err(TaskError::Unhandled(error));
        };
        let letter = Letter {
            component: &node.id,
            reason: Reason::TimedOut,
            error,
            attempts: tries,
            origin: origin.as_deref(),
            record: Some((Row(self.rows.get(&root.row)), &stream.fields)),
            raw: None,
            delivery: None,
        };
        let letter = self.graph.encode_dead_letter(self.component, &letter)?;
        (root.stream, root.task, root.history) = (node.dead_letter_stream(), None, None);
        let row = self.rows.insert(&letter);
        self.rows.release(mem::replace(&mut root.row, row));
        Ok(())
    }
}

impl Ages {
    /// How long after its `since` a tree of this age is looked at again.
    fn lifetime(&self, age: Age) -> u64 {
        match age {
            Age::Young => self.old,
            Age::Old => self.overdue,
            Age::Overdue | Age::Excused => self.grace,
        }
    }
}
