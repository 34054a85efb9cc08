//! Sends the rows of a call that have no anchor.

use std::time::Instant;

use gale_operator::Output;
use gale_tuple::abi::Emit;

use super::Outbound;
use super::commit::Cursor;
use super::emit::Stop;
use crate::probe::Tracer;
use crate::track::NewRoot;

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
        let round = self.roots.begin(now, output.due, output.origin.as_ref());
        let shed =
            self.shedder.as_mut().map_or(0.0, |it| it.share(output.due, self.roots.last_took, now));
        // The usual loop is compiled apart, so that it pays for neither shedding nor tracing.
        if shed == 0.0 && !self.tracer.as_mut().is_some_and(Tracer::wants_root) {
            return self.each_root(emit, output, cursor, |this, root| {
                this.roots.open(root, round, None, &mut this.router, &mut this.tally);
            });
        }
        let shed_before = self.tally.counters.shed;
        let stop = self.each_root(emit, output, cursor, |this, root| {
            let Self { roots, router, tally, tracer, .. } = this;
            match tracer {
                _ if fastrand::f64() < shed => {
                    tally.counters.shed += 1;
                    roots.let_go(root.tag);
                }
                Some(tracer) => tracer.follow((root.stream, root.row), false, |trace| {
                    roots.open(root, round, trace, router, tally);
                }),
                None => roots.open(root, round, None, router, tally),
            }
        });
        self.tally.counters.emitted -= self.tally.counters.shed - shed_before;
        stop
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
            let has_room = outbound.can_open(emit.stream) && !outbound.lacks_time(emit, stamp);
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
            Stop::Blocked if self.lacks_time(emit, output.stamps.get(cursor.row)) => Stop::Untimed,
            stop => stop,
        }
    }
}
