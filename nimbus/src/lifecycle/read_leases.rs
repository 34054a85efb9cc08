//! Keeps the blobs of a checkpoint that a query or a savepoint is reading, even after a newer
//! checkpoint has replaced it.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use gale_proto::{BlobName, Checkpoint};

use crate::clock::Now;

/// A reader that has asked for no blob in this long has finished, or has gone.
const LEASE: Duration = Duration::from_secs(10);

/// How many checkpoints are kept for readers. The reader of an older checkpoint turns to a newer
/// one when it misses a blob.
const MAX_CHECKPOINTS: usize = 3;

/// The blobs of each checkpoint that is being read, oldest first, and until when they are kept.
#[derive(Debug, Default)]
pub struct ReadLeases(VecDeque<(BTreeSet<BlobName>, Duration)>);

impl ReadLeases {
    pub fn begin(&mut self, checkpoint: &Checkpoint, now: Now) {
        let blobs = checkpoint.blobs().into_iter().filter_map(|it| it.parse().ok()).collect();
        self.0.retain(|(known, until)| *known != blobs && *until > now.uptime);
        self.0.push_back((blobs, now.uptime + LEASE));
        self.0.drain(..self.0.len().saturating_sub(MAX_CHECKPOINTS));
    }

    /// Extends the leases that cover `blob`. Workers read blobs too, so a lease that has run out is
    /// not renewed.
    pub fn renew(&mut self, blob: BlobName, now: Now) {
        let open =
            self.0.iter_mut().filter(|(blobs, until)| *until > now.uptime && blobs.contains(&blob));
        open.for_each(|(_, until)| *until = now.uptime + LEASE);
    }

    pub fn may_need(&self, blob: BlobName, now: Now) -> bool {
        self.0.iter().any(|(blobs, until)| *until > now.uptime && blobs.contains(&blob))
    }
}
