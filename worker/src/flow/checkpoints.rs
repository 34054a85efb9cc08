/// Where one task stands among its topology's checkpoints, by their ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpoints {
    /// The latest that Nimbus has asked for, and the latest that it has stored.
    pub wanted: u64,
    pub complete: u64,
    /// The latest that this task has a snapshot for.
    pub taken: u64,
    pub commits: Commits,
}

/// What Nimbus must know of one task's commits, by the ids of checkpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commits {
    /// The latest checkpoint that the task has acted on as complete. It is unset until the task has
    /// done so for the checkpoint that it started from.
    pub committed: Option<u64>,
    /// The checkpoint without which the task can neither commit any more nor end.
    pub awaited: u64,
    /// The first checkpoint that holds the dead letters of all that was refused at its commits.
    pub letters: u64,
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
        Some(self.complete).filter(|complete| self.commits.committed < Some(*complete))
    }
}
