//! The event time of what a task emits.

use std::time::Instant;

use gale_operator::dead_letter::{Letter, Reason};
use gale_operator::{Output, Stamp};
use gale_tuple::abi::{Anchors, Emit};
use gale_tuple::{Row, Value};

use super::Outbound;
use super::commit::{CallInputs, Cursor};
use crate::error::TaskError;

impl Outbound {
    /// What follows has the stamp of its latest anchor.
    pub(super) fn stamp_children(
        &mut self,
        anchors: &Anchors,
        inputs: Option<&CallInputs>,
        cursor: &mut Cursor,
    ) {
        let anchor = anchors.inputs().first().copied();
        if cursor.siblings.0 != anchor {
            cursor.siblings = (anchor, cursor.row);
        }
        let stamps = anchors.inputs().iter().filter_map(|&id| {
            let of_call = inputs.and_then(|inputs| inputs.stamp(id));
            of_call.or_else(|| self.held.get_mut(id).map(|held| held.stamp))
        });
        let latest = stamps.max();
        self.use_stamp(latest);
        self.router.pass_siblings(cursor.row.wrapping_sub(cursor.siblings.1));
    }

    /// A tuple with no time of its own takes the latest that the task has seen.
    #[inline]
    pub(super) fn use_stamp(&mut self, stamp: Option<Stamp>) {
        let watermark = self.announced.time;
        let present = Stamp { time: self.latest.max(watermark), sequence: i64::MAX / 2, watermark };
        if let Some(used) = &mut self.router.stamp {
            *used = stamp.filter(Stamp::has_time).unwrap_or(present);
        }
    }

    /// Whether a spout's row should have a time, and has none.
    #[inline]
    pub(super) fn lacks_time(&self, emit: &Emit, stamp: Option<&Stamp>) -> bool {
        stamp.is_some_and(|stamp| !stamp.has_time())
            && self.timed_streams.get(emit.stream as usize) == Some(&true)
    }

    /// Sends a dead letter in place of the row at the cursor.
    #[cold]
    pub(super) fn replace_untimed_row(
        &mut self,
        emit: &Emit,
        output: &Output,
        cursor: &Cursor,
        now: Instant,
    ) -> Result<(), TaskError> {
        let graph = self.graph.clone();
        let node = &graph.nodes[self.component];
        let (row, tag) = (Row(output.row(cursor.row)), emit.tag(cursor.sent));
        let fields = &*node.streams[emit.stream as usize].fields;
        let name = node.event_time.as_ref().map_or("", |rule| &rule.field);
        let value =
            fields.iter().position(|field| field.name == name).and_then(|at| row.get(at).ok());
        let found =
            value.as_ref().and_then(Value::type_of).map_or("null".into(), |it| format!("a {it}"));
        let error = format!("its event time, `{name}`, is {found} and not a time");
        let origin = output.place(tag);
        let letter = Letter {
            component: &node.id,
            reason: Reason::Unreadable,
            error: &error,
            attempts: 1,
            origin: origin.as_deref(),
            record: Some((row, fields)),
            raw: None,
            delivery: None,
        };
        self.open_letter(&letter, tag, now)
    }
}
