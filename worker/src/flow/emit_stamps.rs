//! Gives each emitted tuple its event time, from its anchors or from the task's
//! [`Stamper`](super::stamper::Stamper).

use std::time::Instant;

use gale_operator::dead_letter::{Letter, Reason};
use gale_operator::{Output, Stamp};
use gale_tuple::abi::{Emit, InputId};
use gale_tuple::{Row, Value};

use super::Outbound;
use super::call_output::{CallInputs, Cursor};
use crate::error::TaskError;

impl Outbound {
    /// Begins an emit, whose rows inherit the stamp of the latest of these anchors. A future-dated
    /// anchor counts only if all anchors are future-dated, or it would move the results of the
    /// others into the future. `row` is the index of the emit's first row in its call, which orders
    /// rows that have no anchor.
    pub(super) fn begin_siblings(
        &mut self,
        anchors: &[InputId],
        mut inputs: Option<&mut CallInputs>,
        row: usize,
    ) {
        let all = anchors.iter().filter_map(|&id| {
            let (stamp, children) = self.stamp_and_children(id, inputs.as_deref_mut())?;
            stamp.has_time().then_some((stamp, *children, id))
        });
        let latest = all.max_by_key(|(stamp, ..)| (!stamp.lineage.is_future(), *stamp));
        self.use_stamp(latest.map(|(stamp, ..)| stamp));
        match latest {
            Some((stamp, earlier, id)) => {
                self.stamper.begin_siblings(Some((id, stamp.lineage)), earlier)
            }
            None => self.stamper.begin_siblings(None, row as u32),
        }
    }

    /// Stamps the next tuple as the one at index `place` in the current emit.
    #[inline(always)]
    pub(super) fn stamp_child(&mut self, place: u32) {
        if let Some(stamp) = &mut self.router.stamp {
            stamp.lineage = self.stamper.lineage_at(place);
        }
    }

    /// Ends an emit that had `count` rows.
    pub(super) fn end_siblings(&mut self, inputs: Option<&mut CallInputs>, count: u32) {
        if let Some((_, children)) =
            self.stamper.end_siblings().and_then(|id| self.stamp_and_children(id, inputs))
        {
            *children = children.saturating_add(count);
        }
    }

    /// The stamp of an input that is open or held, and how many children it has had.
    #[inline]
    fn stamp_and_children<'a>(
        &'a mut self,
        id: InputId,
        inputs: Option<&'a mut CallInputs>,
    ) -> Option<(Stamp, &'a mut u32)> {
        let of_call = inputs.and_then(|inputs| inputs.stamp_and_children(id));
        of_call.or_else(|| self.held.get_mut(id).map(|held| (held.stamp, &mut held.children)))
    }

    /// Sets the stamp of the next tuples. A tuple with no time of its own takes the latest time
    /// that the task has seen.
    #[inline]
    pub(super) fn use_stamp(&mut self, stamp: Option<Stamp>) {
        if let Some(used) = &mut self.router.stamp {
            *used = self.stamper.or_latest(stamp);
        }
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
        let graph = self.me.graph().clone();
        let node = &graph.nodes[self.me.component()];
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
