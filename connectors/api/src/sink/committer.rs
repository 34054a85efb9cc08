//! Drives a [`SinkCommitter`], and remembers how far a commit that failed had come.

use std::mem;

use bytes::Bytes;
use gale_operator::{Committer, Fault, Refusals, Refused, async_trait};

use super::{Commit, Progress, SinkCommitter};

pub struct ResumingCommitter<C> {
    committer: C,
    /// The progress of the oldest committable. Its refused records wait here until the commit ends,
    /// or a checkpoint could hold both their dead letters and the committable that has them.
    progress: Progress<Refused>,
}

impl<C> ResumingCommitter<C> {
    pub fn new(committer: C) -> Self {
        Self { committer, progress: Progress::starting_at(0) }
    }
}

#[async_trait]
impl<C: SinkCommitter> Committer for ResumingCommitter<C> {
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        self.committer.prepare_to_commit().await
    }

    async fn commit(&mut self, committable: Bytes) -> Result<Refusals, Fault> {
        let commit = self.committer.commit(committable, &mut self.progress).await?;
        let Progress { refused, .. } = mem::replace(&mut self.progress, Progress::starting_at(0));
        Ok(match commit {
            Commit::Done => Refusals { records: refused, rest: None },
            Commit::RolledBack(it) => Refusals { records: it.dead_letters, rest: Some(it.rest) },
        })
    }

    fn may_refuse(&self) -> bool {
        self.committer.may_refuse()
    }

    async fn close(&mut self) -> Result<(), Fault> {
        self.committer.close().await;
        Ok(())
    }
}
