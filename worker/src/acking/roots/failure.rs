//! What becomes of a root when a tuple in its tree fails.

use std::time::Instant;

use gale_operator::Stamp;
use gale_operator::dead_letter::{Letter, Reason};
use gale_proto::{Cause, TaskId};
use gale_tuple::Row;

use super::{Age, RootTracker};
use crate::acking::root::Root;
use crate::anchor::{Parent, RootId};
use crate::error::TaskError;
use crate::graph::Node;
use crate::message::Failure;
use crate::metrics::TaskMetrics;

/// The child index that a dead letter takes under the tuple that it replaces. No real child has an
/// index this high.
const LETTER_PLACE: u64 = 1 << 62;

impl RootTracker {
    /// Replays the trees of a failed tuple. If the tuple has used up its tries, sends a dead letter
    /// in the tuple's place instead, and lets the trees go on.
    pub fn fail(
        &mut self,
        reporter: TaskId,
        failure: &Failure,
        now: Instant,
        metrics: &mut TaskMetrics,
    ) -> Result<(), TaskError> {
        let is_charged = failure.cause != Cause::Released;
        let is_final = failure.cause.is_final();
        let (mut dead_lettered, mut attempts, mut origin) = (Vec::new(), 0, None);
        for parent in &failure.trees {
            let Some(tree) = self.acker.get_mut(parent.root) else {
                // Another tuple failed the tree first, but this tuple's try counts all the same.
                if is_charged && let Some(root) = self.waiting.get_mut(&parent.root) {
                    root.charge(parent.edge);
                }
                continue;
            };
            let tries = if is_charged { tree.root.charge(parent.edge) } else { 0 };
            let is_spouts = is_spouts_to_replay(&self.graph.nodes[self.component], &tree.root);
            if is_final || (tries > self.graph.config.max_retries && !is_spouts) {
                (tree.since, tree.age) = (self.clock.read(now), Age::Young);
                (attempts, origin) =
                    (attempts.max(tries), origin.or_else(|| self.origins.place(&tree.root)));
                dead_lettered.push(Parent { children: LETTER_PLACE, ..*parent });
            } else if let Some(root) = self.abandon(parent.root) {
                match failure.cause {
                    Cause::Held if self.is_spout => metrics.counters.timed_out += 1,
                    Cause::Failed | Cause::Crashed if self.is_spout => metrics.counters.failed += 1,
                    _ => {}
                }
                self.replay_later(parent.root, root, is_charged, now);
            }
        }
        if dead_lettered.is_empty() {
            return Ok(());
        }
        let at_fault = self.graph.component_of(reporter);
        let node = &self.graph.nodes[at_fault];
        let fields = node.inputs.get(failure.input as usize).map(|input| &*input.fields);
        let letter = Letter {
            component: &node.id,
            reason: reason(failure.cause),
            error: &failure.error,
            attempts,
            origin: origin.as_deref(),
            record: fields.map(|fields| (Row(&failure.row), fields)),
            raw: None,
            delivery: self.graph.delivery(reporter, failure.input, Stamp::NONE, failure.cause),
        };
        self.letters.push_back((self.graph.encode_dead_letter(at_fault, &letter)?, dead_lettered));
        metrics.letters.push(at_fault);
        Ok(())
    }

    /// Ends an attempt that did not complete.
    pub(super) fn abandon(&mut self, id: RootId) -> Option<Root> {
        self.highest_abandoned = self.highest_abandoned.max(id.sequence());
        self.acker.remove(id).map(|tree| tree.root)
    }

    pub(super) fn replay_later(&mut self, id: RootId, mut root: Root, charged: bool, now: Instant) {
        if is_spouts_to_replay(self.node(), &root) {
            self.outcomes.iter_mut().for_each(|outcomes| outcomes.failed.extend(root.tag));
            self.position_tracker.hand_back(root.interval);
            self.forget_order(&root);
            return self.rows.release(root.row);
        }
        let history = root.history.get_or_insert_default();
        history.failures = history.failures.saturating_add(charged.into());
        let wait = self.graph.config.backoff(if charged { history.failures } else { 0 });
        self.send_at(now + wait, id, root);
    }

    pub(super) fn send_at(&mut self, when: Instant, id: RootId, root: Root) {
        self.due.insert((when, id));
        self.waiting.insert(id, root);
    }
}

/// Whether the spout replays this root itself. A root with no tag cannot be handed back, so Gale
/// replays such a root whatever `replay` says.
pub(super) fn is_spouts_to_replay(node: &Node, root: &Root) -> bool {
    node.replays_itself && root.tag.is_some() && root.stream != node.dead_letter_stream()
}

pub fn reason(cause: Cause) -> Reason {
    match cause {
        Cause::Failed | Cause::Released => Reason::Failed,
        Cause::Crashed => Reason::Crashed,
        Cause::Held => Reason::TimedOut,
        Cause::Rejected => Reason::Rejected,
        Cause::TooLarge => Reason::TooLarge,
        Cause::Late => Reason::Late,
    }
}
