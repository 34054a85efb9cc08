//! Keeps what `--fresh`, `--from` and `--drop-state` discard until their replacement runs.

use gale_proto::{Definition, Superseded};

use super::Lifecycle;
use crate::evolution::note_schemas;

impl Lifecycle {
    /// Everything that a later `--resume` would continue from.
    pub(super) fn to_superseded(&self) -> Superseded {
        Superseded {
            topology: Some(self.topology().clone()),
            checkpoint: self.progress.checkpoint.clone(),
            positions: self.progress.positions.clone(),
            written: self.record.written.clone(),
            replay: self.record.replay,
        }
    }

    /// Keeps the current state if `new` drops some. Call this just before `new` replaces the
    /// current definition.
    pub(super) fn keep_if_discarded(&mut self, new: &Definition) {
        if !new.dropped.is_empty() && self.record.superseded.is_none() {
            self.record_mut().superseded = Some(self.to_superseded());
        }
    }

    /// Puts the discarded state back, for a topology that has ended before all its tasks had
    /// started.
    pub(super) fn restore_superseded(&mut self) {
        let Some(Superseded { topology, checkpoint, positions, written, replay }) =
            self.record.superseded.take()
        else {
            return;
        };
        (self.progress.checkpoint, self.progress.positions) = (checkpoint, positions);
        for (checkpoint, topology) in self.progress.checkpoint.iter_mut().zip(&topology) {
            note_schemas(checkpoint, topology);
        }
        self.has_progressed = true;
        let record = self.record_mut();
        // The submission stays, because `--resume` keeps the values that were last `--set`.
        let submission = record.definition.take().and_then(|it| it.submission);
        record.definition = Some(Definition { submission, topology, ..Definition::default() });
        record.forgets_history = false;
        (record.written, record.replay) = (written, replay);
        // The plan belonged to the topology that never ran.
        (record.plan, record.starts_afresh, record.starts_from) = (None, false, None);
        self.events.push("it never ran, so its earlier state and positions are kept".into());
    }
}
