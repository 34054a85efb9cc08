//! Sends the rows of a call that have no anchor.

use std::time::Instant;

use gale_operator::Output;
use gale_tuple::abi::Emit;

use super::Outbound;
use super::call_output::Cursor;
use super::emit::Stop;
use crate::acking::NewRoot;
use crate::anchor::{Anchor, EdgeId, Parent, RootId};
use crate::probe::Tracer;

impl Outbound {
    #[inline(never)]
    pub(super) fn emit_roots(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &mut Cursor,
        now: Instant,
    ) -> Stop {
        if !self.can_open(emit.stream) {
            return Stop::Blocked;
        }
        let node = self.node();
        let is_ignored = node.ignores_unanchored && emit.tag(0).is_none();
        if node.takes_requests || is_ignored {
            return self.emit_untracked(emit, output, cursor);
        }
        let root_batch = self.roots.begin(now, output.due, output.origin.as_ref());
        let shed =
            self.shedder.as_mut().map_or(0.0, |it| it.share(output.due, self.roots.last_took, now));
        // The usual loop is compiled apart, so that it pays for neither shedding nor tracing.
        if shed == 0.0 && !self.probes.tracer().is_some_and(Tracer::wants_root) {
            return self.each_root(emit, output, cursor, |this, root| {
                this.roots.open(root, root_batch, None, &mut this.router, &mut this.metrics);
            });
        }
        let shed_before = self.metrics.counters.shed;
        let stop = self.each_root(emit, output, cursor, |this, root| {
            let Self { roots, router, metrics, probes, .. } = this;
            match probes.tracer() {
                _ if fastrand::f64() < shed => {
                    metrics.counters.shed += 1;
                    roots.ack_tag(root.tag);
                }
                Some(tracer) => tracer.trace_root((root.stream, root.row), false, |trace| {
                    roots.open(root, root_batch, trace, router, metrics);
                }),
                None => roots.open(root, root_batch, None, router, metrics),
            }
        });
        self.metrics.counters.emitted -= self.metrics.counters.shed - shed_before;
        stop
    }

    /// Sends rows that begin no tree. Each request gets its mark instead.
    fn emit_untracked(&mut self, emit: &Emit, output: &Output, cursor: &mut Cursor) -> Stop {
        let mut marks = Vec::new();
        self.each_root(emit, output, cursor, |this, NewRoot { stream, row, task, tag }| {
            let Self { router, probes, me, .. } = this;
            let request = tag.map(|tag| RootId::request_mark(me.task(), tag as u32));
            marks.clear();
            marks.extend(request.map(|root| Parent::from(Anchor { root, edge: EdgeId(0) })));
            match probes.tracer() {
                Some(tracer) => tracer.trace_root((stream, row), false, |trace| {
                    marks.extend(trace.as_deref());
                    router.route(stream, row, task, &mut marks);
                    trace.zip(marks.last()).into_iter().for_each(|(trace, sent)| *trace = *sent);
                }),
                None => router.route(stream, row, task, &mut marks),
            }
        })
    }

    #[inline(always)]
    fn each_root(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &mut Cursor,
        mut open: impl FnMut(&mut Self, NewRoot<'_>),
    ) -> Stop {
        let stamps = output.stamps.get(cursor.row - cursor.sent as usize..).unwrap_or_default();
        let stop = self.each_row(emit, output, cursor, |outbound, row, place| {
            let stamp = stamps.get(place as usize);
            let has_room =
                outbound.can_open(emit.stream) && !outbound.stamper.lacks_time(emit.stream, stamp);
            if has_room {
                match stamp {
                    Some(stamp) => outbound.use_stamp(Some(*stamp)),
                    None => outbound.stamp_child(place),
                }
                open(
                    outbound,
                    NewRoot { stream: emit.stream, row, task: emit.task, tag: emit.tag(place) },
                );
            }
            has_room
        });
        match stop {
            Stop::Blocked
                if self.stamper.lacks_time(emit.stream, output.stamps.get(cursor.row)) =>
            {
                Stop::Untimed
            }
            stop => stop,
        }
    }
}
