//! How far one task has come through its topology's checkpoints.

/// The ids of the checkpoints that a task has been asked for, has snapshotted and has committed.
///
/// Invariant: within an epoch `requested` and `complete` never go back, whatever a new leader says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checkpoints {
    /// The latest checkpoint that Nimbus has asked for.
    requested: u64,
    /// The latest checkpoint that Nimbus has stored.
    complete: u64,
    /// The latest checkpoint that this task has a snapshot for.
    taken: u64,
    commits: Commits,
}

/// What Nimbus must know of one task's commits, as checkpoint ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Commits {
    /// The latest complete checkpoint whose output the task has committed. This is `None` until the task
    /// has acted on the checkpoint that it started from.
    pub committed: Option<u64>,
    /// The checkpoint without which the task can neither commit any more nor end.
    pub awaited: u64,
    /// Until this checkpoint is stored, the task's committed output must stay in storage.
    pub keeps_staged_until: u64,
}

impl Checkpoints {
    /// Starts an epoch that begins at checkpoint `id`.
    pub fn restart(&mut self, id: u64) {
        (self.requested, self.complete, self.taken) = (id, id, id);
    }

    /// Takes the ids from Nimbus's orders. A new leader may know less than the last one did.
    pub fn update(&mut self, requested: u64, complete: u64) {
        self.requested = self.requested.max(requested);
        self.complete = self.complete.max(complete);
    }

    pub fn complete(self) -> u64 {
        self.complete
    }

    /// The checkpoint that will cover what the task does now.
    pub fn upcoming(self) -> u64 {
        self.taken + 1
    }

    pub fn commits(self) -> Commits {
        self.commits
    }

    /// The checkpoint that is waiting for this task's snapshot, if there is one.
    pub fn to_take(self) -> Option<u64> {
        Some(self.requested).filter(|requested| *requested > self.taken)
    }

    pub fn note_taken(&mut self, id: u64) {
        self.taken = id;
    }

    pub fn note_committed(&mut self, id: u64) {
        self.commits.committed = Some(id);
    }

    pub fn keep_staged_until(&mut self, id: u64) {
        self.commits.keeps_staged_until = id;
    }

    /// Asks Nimbus for the checkpoint that follows `id`, without waiting for the interval.
    pub fn request_after(&mut self, id: u64) {
        self.commits.awaited = id + 1;
    }
}
