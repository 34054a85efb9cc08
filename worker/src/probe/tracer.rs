//! Records the spans of traced tuples for `gale trace`.

use std::collections::HashMap;
use std::sync::Arc;

use gale_operator::json;
use gale_proto::span::Outcome;
use gale_proto::{Span, TaskId, wall_micros};
use gale_tuple::{Field, Row};

use super::rate_limiter::RateLimiter;
use crate::batch::Slice;
use crate::graph::Graph;

use crate::anchor::{Anchor, EdgeId, Parent, RootId};

/// A spout waits this many microseconds before it starts a trace, so that the other workers have
/// heard of the trace too.
const HEAD_START: u64 = 300_000;

/// The cap on a task's spans, since one tuple can have any number of descendants.
const SPANS_PER_SECOND: f64 = 5000.0;
const MAX_OPEN: usize = 4096;

/// One task's part in traces.
///
/// A traced tuple is in one more tree, whose root [belongs to no task](TaskId::TRACER). Descendants
/// inherit that root like any other anchor, under every guarantee and across workers, so nothing
/// else on their way knows of traces.
#[derive(Debug)]
pub struct Tracer {
    graph: Arc<Graph>,
    task: TaskId,
    /// A spout's limits on new traces: one for new roots, and one for replays, which are likely to
    /// fail again.
    roots: Option<[RateLimiter; 2]>,
    inputs: RateLimiter,
    /// The inputs that are in a call, or are held.
    open: HashMap<(RootId, EdgeId), Span>,
    pub spans: Vec<Span>,
}

impl Tracer {
    pub fn new(graph: Arc<Graph>, task: TaskId) -> Self {
        let (open, spans) = Default::default();
        Self {
            graph,
            task,
            roots: None,
            inputs: RateLimiter::new(SPANS_PER_SECOND, 0),
            open,
            spans,
        }
    }

    pub fn set_rate(&mut self, per_second: Option<f64>) {
        if per_second != self.roots.as_ref().map(|[new, _]| new.per_second) {
            self.roots =
                per_second.map(|rate| [(); 2].map(|()| RateLimiter::new(rate, HEAD_START)));
        }
    }

    pub fn wants_root(&mut self) -> bool {
        self.roots.as_mut().is_some_and(|[new, _]| new.left() > 0)
    }

    /// Calls `send` to route a root, with one more parent if the root is to be traced.
    pub fn trace_root(
        &mut self,
        (stream, row): (u32, &[u8]),
        is_replay: bool,
        send: impl FnOnce(Option<&mut Parent>),
    ) {
        let fields =
            self.graph.node_of(self.task).streams.get(stream as usize).map(|it| &it.fields);
        let rate_limiter = self.roots.as_mut().map(|both| &mut both[usize::from(is_replay)]);
        let Some(fields) = fields.filter(|_| rate_limiter.is_some_and(RateLimiter::take_one))
        else {
            return send(None);
        };
        let root = RootId::new(TaskId::TRACER, fastrand::u64(..=RootId::MAX_SEQUENCE));
        let mut parent = Anchor { root, edge: EdgeId(fastrand::u64(..)) }.into();
        let span = self.span(&parent, row, fields, Outcome::Emitted);
        send(Some(&mut parent));
        self.spans.push(Span { children: parent.children, is_replay, ..span });
    }

    #[cold]
    pub fn begin_call(&mut self, Slice { batch, tuples, .. }: &Slice) {
        if !batch.anchors(tuples.clone()).iter().any(|anchor| anchor.root.is_trace()) {
            return;
        }
        for tuple in tuples.clone() {
            for &anchor in batch.anchors(tuple..tuple + 1).iter().filter(|it| it.root.is_trace()) {
                if self.open.len() >= MAX_OPEN || !self.inputs.take_one() {
                    return;
                }
                let (row, fields) =
                    (batch.rows(tuple..tuple + 1), self.fields(batch.input_of(tuple)));
                let span = self.span(&anchor.into(), row, fields, Outcome::Processing);
                let span = Span { batch: tuples.len() as u32, ..span };
                self.open.insert((anchor.root, anchor.edge), span.clone());
                self.spans.push(span);
            }
        }
    }

    #[cold]
    pub fn end_call(&mut self) {
        let now = wall_micros();
        let in_call = self.open.values_mut().filter(|it| it.outcome() == Outcome::Processing);
        in_call.filter(|span| span.ended == span.began).for_each(|span| span.ended = now);
    }

    /// Moves the spans of these inputs to the outcome `to`. If `from` is given, only spans with
    /// that outcome move.
    #[cold]
    pub fn record(
        &mut self,
        parents: impl Iterator<Item = Parent>,
        from: Option<Outcome>,
        to: Outcome,
    ) {
        if self.open.is_empty() {
            return;
        }
        for parent in parents.filter(|parent| parent.root.is_trace()) {
            if let Some(span) = self.open.get(&(parent.root, parent.edge))
                && from.is_none_or(|from| from == span.outcome())
            {
                self.report(span.clone(), &parent, to);
            }
        }
    }

    /// Records a failure, even for an input that the rate limit had left without a span.
    #[cold]
    pub fn fail(
        &mut self,
        input: u32,
        row: &[u8],
        parents: &[Parent],
        outcome: Outcome,
        error: &str,
    ) {
        for parent in parents.iter().filter(|parent| parent.root.is_trace()) {
            let span = self.open.get(&(parent.root, parent.edge)).cloned();
            let span = span.unwrap_or_else(|| self.span(parent, row, self.fields(input), outcome));
            let error = Some(error.to_owned()).filter(|error| !error.is_empty());
            self.report(Span { error, ..span }, parent, outcome);
        }
    }

    fn report(&mut self, mut span: Span, parent: &Parent, outcome: Outcome) {
        if span.outcome() == Outcome::Held || outcome == Outcome::TimedOut {
            span.ended = wall_micros();
        }
        span.children = parent.children;
        span.set_outcome(outcome);
        match outcome.is_open() {
            true => self.open.insert((parent.root, parent.edge), span.clone()),
            false => self.open.remove(&(parent.root, parent.edge)),
        };
        self.spans.push(span);
    }

    fn fields(&self, input: u32) -> &[Field] {
        self.graph.node_of(self.task).inputs.get(input as usize).map_or(&[], |it| &it.fields)
    }

    fn span(&self, at: &Parent, row: &[u8], fields: &[Field], outcome: Outcome) -> Span {
        let (node, now) = (self.graph.node_of(self.task), wall_micros());
        Span {
            trace: at.root.sequence(),
            edge: at.edge.0,
            component: node.id.clone(),
            task: self.task.0 - node.tasks.start,
            began: now,
            ended: now,
            batch: 1,
            outcome: outcome.into(),
            tuple: json::glimpse(Row(row), fields),
            ..Span::default()
        }
    }
}
