//! Puts the spans that workers send, in any order, together into trees.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use gale_proto::span::Outcome;
use gale_proto::trace::State;
use gale_proto::{Span, Trace, child_edge};
use prost::Message;

use crate::clock::Now;
use crate::lifecycle::{Lifecycle, workers_by_task};

/// How many bytes all open traces may take, and how many one trace may. The spans of failures are
/// kept up to twice `TRACE_BYTES`.
const OPEN_BYTES: usize = 32 << 20;
const TRACE_BYTES: usize = 256 << 10;

/// How long to wait for the rest of a trace that cannot be expected to come whole.
const GRACE: Duration = Duration::from_secs(2);

/// How many of one tuple's children are looked for.
const MAX_CHILDREN: u64 = 100_000;

#[derive(Debug, Default)]
pub struct TraceAssembler(BTreeMap<u64, OpenTrace>);

#[derive(Debug, Default)]
struct OpenTrace {
    /// The spans by edge id.
    spans: HashMap<u64, Span>,
    bytes: usize,
    first: Duration,
    last: Duration,
}

impl TraceAssembler {
    pub fn add(&mut self, spans: Vec<Span>, lifecycle: &Lifecycle, now: Now) {
        let workers = workers_by_task(lifecycle.topology(), lifecycle.planned());
        let has_room = self.0.values().map(|open| open.bytes).sum::<usize>() < OPEN_BYTES;
        for mut span in spans {
            if has_room || self.0.contains_key(&span.trace) {
                let worker = workers.get(&(span.component.clone(), span.task));
                span.worker = worker.map(|it| it.name()).unwrap_or_default();
                let fresh = || OpenTrace { first: now.uptime, ..OpenTrace::default() };
                self.0.entry(span.trace).or_insert_with(fresh).add(span, now);
            }
        }
    }

    /// Removes the traces that are finished, and returns them in the order in which they began.
    pub fn take_finished(&mut self, lifecycle: &Lifecycle, now: Now) -> Vec<Trace> {
        let timeout = lifecycle.topology().message_timeout() + 2 * GRACE;
        let finished = self.0.extract_if(.., |_, open| {
            let is_doubtful =
                open.root().is_none() || open.has_failure() || open.bytes > TRACE_BYTES;
            let has_run_out = now.uptime > open.first + timeout || lifecycle.record().is_over;
            open.is_complete() || has_run_out || (is_doubtful && now.uptime > open.last + GRACE)
        });
        let mut traces = Vec::from_iter(finished.filter_map(|(id, open)| open.finish(id, now)));
        traces.sort_by_key(Trace::began);
        traces
    }
}

impl OpenTrace {
    fn add(&mut self, span: Span, now: Now) {
        self.last = now.uptime;
        let limit = if span.outcome().is_failure() { 2 * TRACE_BYTES } else { TRACE_BYTES };
        match self.spans.get_mut(&span.edge) {
            Some(known) if known.outcome().is_open() => *known = span,
            None if self.bytes <= limit || span.outcome() == Outcome::Emitted => {
                self.bytes += span.encoded_len();
                self.spans.insert(span.edge, span);
            }
            _ => {}
        }
    }

    fn root(&self) -> Option<&Span> {
        self.spans.values().find(|span| span.outcome() == Outcome::Emitted)
    }

    fn has_failure(&self) -> bool {
        self.spans.values().any(|span| span.outcome().is_failure())
    }

    fn is_complete(&self) -> bool {
        let children = self.spans.values().map(|span| span.children).fold(0, u64::saturating_add);
        // The counts alone also agree when a leaf has come before its parent.
        let has_its_children = |span: &Span| {
            (1..=span.children).all(|place| self.spans.contains_key(&child_edge(span.edge, place)))
        };
        self.root().is_some()
            && children == self.spans.len() as u64 - 1
            && self.spans.values().all(|span| !span.outcome().is_open() && has_its_children(span))
    }

    fn finish(mut self, id: u64, now: Now) -> Option<Trace> {
        let state = match (self.has_failure(), self.is_complete()) {
            (true, _) => State::Failed,
            (_, true) => State::Complete,
            _ => State::Incomplete,
        };
        let root = self.root()?.edge;
        let (mut spans, mut stack) = (Vec::new(), Vec::from_iter(self.spans.remove(&root)));
        while let Some(mut span) = stack.pop() {
            let (parent, waiting) = (Some(spans.len() as u32), stack.len());
            let edges =
                (1..=span.children.min(MAX_CHILDREN)).rev().map(|it| child_edge(span.edge, it));
            stack.extend(
                edges.filter_map(|edge| Some(Span { parent, ..self.spans.remove(&edge)? })),
            );
            span.unseen = span.children - (stack.len() - waiting) as u64;
            span.ended = if span.outcome().is_open() { now.wall } else { span.ended };
            spans.push(span);
        }
        // A failure whose ancestors were not kept is still worth showing.
        let strays = self.spans.into_values().filter(|span| span.outcome().is_failure());
        spans.extend(strays.map(|span| Span { parent: Some(0), ..span }));
        Some(Trace { id, state: state.into(), spans })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_not_whole_while_the_span_between_its_root_and_its_leaf_is_missing() {
        let span = |edge, children, outcome: Outcome| Span {
            edge,
            children,
            outcome: outcome.into(),
            ..Span::default()
        };
        let (mut open, middle) = (OpenTrace::default(), child_edge(7, 1));
        open.add(span(7, 1, Outcome::Emitted), Now::default());
        open.add(span(child_edge(middle, 1), 0, Outcome::Acked), Now::default());
        assert!(!open.is_complete());
        open.add(span(middle, 1, Outcome::Acked), Now::default());
        assert!(open.is_complete());
    }
}
