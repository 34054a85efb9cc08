/// Where one task stands among its topology's checkpoints, by their ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpoints {
    /// The latest that Nimbus has asked for, and the latest that it has stored.
    pub wanted: u64,
    pub complete: u64,
    /// The latest that this task has a snapshot for.
    pub taken: u64,
    /// The latest that it has acted on as complete. Unset until it has done so for the one that it
    /// started from.
    pub committed: Option<u64>,
}

impl Checkpoints {
    /// At the start of an epoch that begins at this one.
    pub fn restart(&mut self, id: u64) {
        (self.wanted, self.complete, self.taken) = (id, id, id);
    }

    /// A new leader may know less than the last did.
    pub fn hear(&mut self, wanted: u64, complete: u64) {
        (self.wanted, self.complete) = (self.wanted.max(wanted), self.complete.max(complete));
    }

    pub fn to_take(self) -> Option<u64> {
        Some(self.wanted).filter(|wanted| *wanted > self.taken)
    }

    pub fn to_commit(self) -> Option<u64> {
        Some(self.complete).filter(|complete| self.committed < Some(*complete))
    }
}
