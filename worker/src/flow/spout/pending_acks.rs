//! Delays a spout's acks until a checkpoint covers them.

use std::collections::VecDeque;

use crate::acking::AckedAndFailed;

/// Under `exactly-once`, the ids of a spout's tuples, until a complete checkpoint covers them.
#[derive(Debug, Default)]
pub struct PendingAcks {
    /// The ids, grouped by the checkpoint that will cover them.
    waiting: VecDeque<(u64, Vec<i64>)>,
}

impl PendingAcks {
    pub fn len(&self) -> usize {
        self.waiting.iter().map(|(_, ids)| ids.len()).sum()
    }

    pub fn add(&mut self, checkpoint: u64, ids: &mut Vec<i64>) {
        match self.waiting.back_mut() {
            Some((last, earlier)) if *last == checkpoint => earlier.append(ids),
            _ if ids.is_empty() => {}
            _ => self.waiting.push_back((checkpoint, std::mem::take(ids))),
        }
    }

    pub fn forget_after(&mut self, complete: u64) {
        self.waiting.retain(|(id, _)| *id <= complete);
    }

    /// Acks the ids that checkpoints up to `complete` cover. If the topology has gone back to that
    /// checkpoint, fails the rest.
    pub fn take_covered(&mut self, complete: u64, has_gone_back: bool) -> AckedAndFailed {
        let mut outcomes = AckedAndFailed::default();
        while let Some((id, ids)) =
            self.waiting.pop_front_if(|(id, _)| *id <= complete || has_gone_back)
        {
            if id <= complete { &mut outcomes.acked } else { &mut outcomes.failed }.extend(ids);
        }
        outcomes
    }
}
