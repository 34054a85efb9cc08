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

/// The checkpoints that are being read, oldest first.
#[derive(Debug, Default)]
pub struct ReadLeases(VecDeque<Lease>);

#[derive(Debug)]
struct Lease {
    blobs: BTreeSet<BlobName>,
    /// The lists among `blobs`. The reader needs the blobs that they name too.
    lists: Vec<BlobName>,
    until: Duration,
}

impl ReadLeases {
    pub fn begin(&mut self, checkpoint: &Checkpoint, now: Now) {
        let blobs = checkpoint.blobs().into_iter().filter_map(|it| it.parse().ok()).collect();
        let lists = checkpoint.lists().filter_map(|it| it.parse().ok()).collect();
        self.0.retain(|lease| lease.blobs != blobs && lease.until > now.uptime);
        self.0.push_back(Lease { blobs, lists, until: now.uptime + LEASE });
        self.0.drain(..self.0.len().saturating_sub(MAX_CHECKPOINTS));
    }

    /// Extends the leases that cover `blob`, or whose lists may. Workers read blobs too, so a lease
    /// that has run out is not renewed.
    pub fn renew(&mut self, blob: BlobName, now: Now) {
        let open = self.0.iter_mut().filter(|lease| lease.until > now.uptime);
        let covering = open.filter(|lease| lease.blobs.contains(&blob) || !lease.lists.is_empty());
        covering.for_each(|lease| lease.until = now.uptime + LEASE);
    }

    pub fn may_need(&self, blob: BlobName, now: Now) -> bool {
        self.open(now).any(|lease| lease.blobs.contains(&blob))
    }

    pub fn lists(&self, now: Now) -> impl Iterator<Item = BlobName> {
        self.open(now).flat_map(|lease| lease.lists.iter().copied())
    }

    fn open(&self, now: Now) -> impl Iterator<Item = &Lease> {
        self.0.iter().filter(move |lease| lease.until > now.uptime)
    }
}
