//! Tells a spout which of its positions are safe, so that it can commit them at its source.

use gale_operator::{Positions, Safety};

/// The positions that a spout has yet to be told are safe.
#[derive(Debug, Default)]
pub struct Confirmations {
    /// The latest positions with no open tree before them, and whether the spout has been told of
    /// them.
    acked: Option<(Positions, bool)>,
    /// A checkpoint's id, the positions in that checkpoint, and how safe they are once the
    /// checkpoint is complete.
    snapshot: Option<(u64, Positions, Safety)>,
}

impl Confirmations {
    pub fn note_acked(&mut self, positions: Positions) {
        self.acked = Some((positions, false));
    }

    /// Returns acked positions once, and once more if `is_last` says that the task is about to end.
    pub fn take_acked(&mut self, is_last: bool) -> Option<(Positions, Safety)> {
        if is_last {
            return self.acked.take().map(|(positions, _)| (positions, Safety::Last));
        }
        let (positions, was_told) = self.acked.as_mut()?;
        (!std::mem::replace(was_told, true)).then(|| (positions.clone(), Safety::Acked))
    }

    pub fn snapshot(&mut self, id: u64, positions: Positions, has_ended: bool) {
        self.snapshot =
            Some((id, positions, if has_ended { Safety::Last } else { Safety::Checkpointed }));
    }

    pub fn take_complete(&mut self, complete: u64) -> Option<(Positions, Safety)> {
        let (_, positions, safety) = self.snapshot.take_if(|(id, ..)| *id <= complete)?;
        Some((positions, safety))
    }

    /// Forgets the snapshot's positions, because a new epoch uses the id of an unfinished
    /// checkpoint again.
    pub fn forget_snapshot(&mut self) {
        self.snapshot = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(offset: i64) -> Positions {
        Positions::from([("split".into(), offset.into())])
    }

    #[test]
    fn acked_positions_are_told_once_and_again_at_the_end() {
        let mut due = Confirmations::default();
        due.note_acked(at(1));
        assert_eq!(due.take_acked(false), Some((at(1), Safety::Acked)));
        assert_eq!(due.take_acked(false), None);
        assert_eq!(due.take_acked(true), Some((at(1), Safety::Last)));
        assert_eq!(due.take_acked(true), None);
    }

    #[test]
    fn a_snapshot_is_told_only_if_its_own_checkpoint_completes() {
        let mut due = Confirmations::default();
        due.snapshot(4, at(1), false);
        assert_eq!(due.take_complete(3), None);
        assert_eq!(due.take_complete(4), Some((at(1), Safety::Checkpointed)));
        due.snapshot(5, at(2), true);
        due.forget_snapshot();
        assert_eq!(due.take_complete(5), None);
    }
}
