//! A task's staged output: the pieces that its checkpoints list, until they are committed.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use gale_operator::{Bolt, Committer, Fault, Refusals, Refused};
use gale_proto::{Blob, BlobName, Staged};
use gale_tuple::abi::Setup;
use tokio::task::{JoinError, JoinSet};

use super::{BlobStore, CheckpointContext, unique};
use crate::error::TaskError;
use crate::flow::{Committed, Uncommitted};
use crate::status::SharedStatus;

/// A task with this many pieces from earlier checkpoints has fallen behind. It then keeps its pieces
/// only in storage, and lets the last one grow through several checkpoints.
const BEHIND_PIECES: usize = 2;

/// How many pieces the tasks of a topology may list together, which takes half of what Nimbus stores
/// for a checkpoint. Each task may list `FEWEST_PIECES` in any case.
const LISTED_PIECES: usize = 4096;
const FEWEST_PIECES: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct OutputLimits {
    /// A piece of this size is moved from memory to storage, without waiting for a checkpoint.
    pub piece_bytes: usize,
    /// A growing piece is written again for each checkpoint, so it is ended at this size.
    pub growing_bytes: usize,
    /// With this much output uncommitted, a task takes no more input.
    pub cap_bytes: usize,
}

impl Default for OutputLimits {
    fn default() -> Self {
        Self { piece_bytes: 8 << 20, growing_bytes: 2 << 20, cap_bytes: 1 << 30 }
    }
}

pub struct StagedOutput {
    blob_store: Arc<BlobStore>,
    status: SharedStatus,
    limits: OutputLimits,
    task: u32,
    pieces: VecDeque<Piece>,
    /// The size of `pieces`.
    bytes: usize,
    /// The last copy of what the bolt still has, and how much the bolt had staged then.
    growing: Option<(Piece, usize)>,
    /// The committer is away while a commit runs. A bolt that is no sink has none.
    committer: Option<Box<dyn Committer>>,
    may_refuse: bool,
    running: JoinSet<(Box<dyn Committer>, Attempt)>,
    finished: Option<Attempt>,
    is_closing: bool,
}

struct Piece {
    /// The first checkpoint that has some of this output.
    since: u64,
    /// The checkpoint that must be complete before the piece is committed.
    checkpoint: u64,
    /// A piece that is not in storage yet is written with the next snapshot.
    blob: Option<String>,
    bytes: usize,
    /// The output itself, if it is in memory.
    staged: Option<Bytes>,
}

/// One try at committing up to checkpoint `complete`. The result has refusals if there was a piece.
struct Attempt {
    complete: u64,
    result: Result<Option<Refusals>, Fault>,
    has_closed: bool,
}

impl Piece {
    fn new(since: u64, checkpoint: u64, staged: Vec<u8>) -> Self {
        Self { since, checkpoint, blob: None, bytes: staged.len(), staged: Some(staged.into()) }
    }

    /// Names the piece's blob, and returns the blob if it has yet to be written.
    fn store(&mut self, name: BlobName) -> Option<Blob> {
        let staged = self.staged.clone().filter(|_| self.blob.is_none())?;
        Some(Blob { name: self.blob.insert(unique(name)).clone(), staged, ..Blob::default() })
    }
}

impl StagedOutput {
    pub fn restore(
        CheckpointContext { blob_store, checkpoint, limits }: &CheckpointContext,
        setup: &Setup,
        bolt: &mut dyn Bolt,
        status: SharedStatus,
    ) -> Self {
        let committer = bolt.sink_writer().map(|sink| sink.committer());
        committer.iter().for_each(|_| status.note_sink());
        let saved = checkpoint.bolts.get(&setup.component).filter(|_| committer.is_some());
        // The staged output of a task that no longer exists goes to one of the remaining tasks.
        let own = saved.iter().flat_map(|bolt| &bolt.staged);
        let own = own.filter(|it| it.task % setup.tasks.max(1) == setup.task);
        let pieces = VecDeque::from_iter(own.map(|it| Piece {
            since: if it.since == 0 { checkpoint.id } else { it.since },
            checkpoint: checkpoint.id,
            blob: Some(it.blob.clone()),
            bytes: it.bytes as usize,
            staged: None,
        }));
        Self {
            blob_store: blob_store.clone(),
            status,
            limits: *limits,
            task: setup.task,
            bytes: pieces.iter().map(|it| it.bytes).sum(),
            pieces,
            growing: None,
            may_refuse: committer.as_ref().is_some_and(|it| it.may_refuse()),
            committer,
            running: JoinSet::new(),
            finished: None,
            is_closing: false,
        }
    }

    /// `upcoming` is the checkpoint of the task's next snapshot. `sinks` is how many tasks of the
    /// topology stage output.
    pub fn uncommitted(&self, bolt: &mut dyn Bolt, upcoming: u64, sinks: u32) -> Uncommitted {
        let Some(sink) = bolt.sink_writer() else { return Uncommitted::default() };
        let (has_staged, oldest) = (sink.staged_bytes() > 0, self.oldest());
        let most_pieces = FEWEST_PIECES.max(LISTED_PIECES / sinks.max(1) as usize);
        let is_listed = oldest.is_some_and(|it| it.since < upcoming);
        Uncommitted {
            blocks_calls: sink.waits_for_commits(),
            is_capped: self.bytes >= self.limits.cap_bytes || self.pieces.len() >= most_pieces,
            may_be_refused: self.may_refuse && (has_staged || oldest.is_some()),
            is_listed,
            needs_snapshot: has_staged || self.pieces.iter().any(|it| it.checkpoint >= upcoming),
            is_overdue: is_listed && oldest.is_some_and(|it| it.checkpoint >= upcoming),
        }
    }

    /// Moves the bolt's staged output to storage if the output is large. `next` names the
    /// checkpoint that will cover the output.
    pub async fn spill(&mut self, bolt: &mut dyn Bolt, next: BlobName) {
        if staged_bytes(bolt) >= self.limits.piece_bytes
            && let Some(piece) = self.take(bolt, next.checkpoint, |sink| sink.take_piece())
            && let Some(blob) = piece.store(next)
        {
            piece.staged = None;
            self.blob_store.put(blob, &self.status).await;
        }
    }

    /// Lists the uncommitted output for the checkpoint `name`, and returns the list with the blobs
    /// that storage lacks.
    pub fn snapshot(&mut self, bolt: &mut dyn Bolt, name: BlobName) -> (Vec<Staged>, Vec<Blob>) {
        let id = name.checkpoint;
        let is_behind = self.pieces.get(BEHIND_PIECES - 1).is_some_and(|it| it.checkpoint < id);
        if !is_behind || self.is_closing || !self.copy(bolt, id) {
            self.take(bolt, id, |sink| sink.take_staged());
        }
        let is_portable = bolt.sink_writer().is_some_and(|sink| !sink.waits_for_commits());
        let (mut list, mut blobs) = (Vec::new(), Vec::new());
        for piece in self.pieces.iter_mut().chain(self.growing.iter_mut().map(|it| &mut it.0)) {
            blobs.extend(piece.store(name));
            piece.staged.take_if(|_| list.len() >= BEHIND_PIECES);
            let (blob, bytes) = (piece.blob.clone().unwrap_or_default(), piece.bytes as u64);
            list.push(Staged { blob, task: self.task, bytes, since: piece.since, is_portable });
        }
        (list, blobs)
    }

    /// Notes that the bolt has its last flush, after which the committer is closed.
    pub fn close_when_committed(&mut self) {
        self.is_closing = true;
    }

    /// Notes that input has come, which a bolt that was closing can get in a new epoch.
    pub fn reopen(&mut self) {
        self.is_closing = false;
    }

    /// Begins to commit the oldest piece that checkpoints up to `complete` cover.
    pub fn begin_commit(&mut self, bolt: &mut dyn Bolt, complete: u64) {
        let Some(mut committer) = self.committer.take() else {
            self.finished = Some(Attempt { complete, result: Ok(None), has_closed: false });
            return;
        };
        let piece = self.pieces.front().filter(|it| it.checkpoint <= complete);
        let piece = piece.map(|it| (it.staged.clone(), it.blob.clone().unwrap_or_default()));
        let is_last = self.pieces.len() == usize::from(piece.is_some()) && staged_bytes(bolt) == 0;
        let closes = self.is_closing && is_last;
        let (blob_store, status) = (self.blob_store.clone(), self.status.clone());
        self.running.spawn(async move {
            let mut has_closed = false;
            let result = async {
                committer.prepare_to_commit().await?;
                let refusals = match piece {
                    Some((Some(staged), _)) => Some(committer.commit(staged).await?),
                    Some((None, name)) => {
                        let blob = blob_store.get(&name, &status).await.map_err(Fault::Fatal)?;
                        Some(committer.commit(blob.staged).await?)
                    }
                    None => None,
                };
                if closes && refusals.as_ref().is_none_or(|it| it.rest.is_none()) {
                    committer.close().await?;
                    has_closed = true;
                }
                Ok(refusals)
            };
            let result = result.await;
            (committer, Attempt { complete, result, has_closed })
        });
    }

    /// Returns once the commit that is running has ended. This is cancel safe.
    pub async fn commit_ends(&mut self) {
        match self.running.join_next().await {
            Some(joined) => self.note_end(joined),
            None => std::future::pending().await,
        }
    }

    /// The outcome of the commit, once it has ended. `upcoming` is the checkpoint of the task's next
    /// snapshot.
    pub fn finish_commit(&mut self, upcoming: u64) -> Option<Result<Committed, Fault>> {
        if let Some(joined) = self.running.try_join_next() {
            self.note_end(joined);
        }
        let Attempt { complete, result, has_closed } = self.finished.take()?;
        self.is_closing &= !has_closed;
        self.status.set_commit_trouble(match &result {
            Err(Fault::Retry(cause)) => Some(format!("{cause:.500}")),
            _ => None,
        });
        Some(result.map(|refusals| {
            let refused = refusals.map(|it| self.pass_oldest(it, upcoming)).unwrap_or_default();
            let oldest = self.oldest();
            Committed {
                refused,
                up_to: oldest.map_or(complete, |it| complete.min(it.since.saturating_sub(1))),
                has_more: oldest.is_some_and(|it| it.checkpoint <= complete),
            }
        }))
    }

    fn note_end(&mut self, joined: Result<(Box<dyn Committer>, Attempt), JoinError>) {
        self.finished = Some(match joined {
            Ok((committer, attempt)) => {
                self.committer = Some(committer);
                attempt
            }
            Err(error) => {
                let result = Err(Fault::Fatal(TaskError::from(error).to_string()));
                Attempt { complete: 0, result, has_closed: false }
            }
        });
    }

    /// Drops the piece that was committed, or puts in its place what is left after a rollback.
    fn pass_oldest(&mut self, Refusals { records, rest }: Refusals, upcoming: u64) -> Vec<Refused> {
        if let Some(piece) = self.pieces.pop_front() {
            self.bytes -= piece.bytes;
            if let Some(rest) = rest {
                self.bytes += rest.len();
                self.pieces.push_front(Piece::new(piece.since, upcoming, rest));
            }
        }
        records
    }

    fn oldest(&self) -> Option<&Piece> {
        self.pieces.front().or(self.growing.as_ref().map(|(piece, _)| piece))
    }

    /// Makes a piece of what the bolt has staged, if it has staged anything.
    fn take(
        &mut self,
        bolt: &mut dyn Bolt,
        checkpoint: u64,
        take: fn(&mut dyn gale_operator::SinkWriter) -> Vec<u8>,
    ) -> Option<&mut Piece> {
        let staged = take(bolt.sink_writer().filter(|sink| sink.staged_bytes() > 0)?);
        let since = self.growing.take().map_or(checkpoint, |(piece, _)| piece.since);
        self.bytes += staged.len();
        self.pieces.push_back(Piece::new(since, checkpoint, staged));
        self.pieces.back_mut()
    }

    /// Leaves what the bolt has staged with the bolt, and notes a copy. Returns whether it could.
    fn copy(&mut self, bolt: &mut dyn Bolt, checkpoint: u64) -> bool {
        let size = staged_bytes(bolt);
        if self.growing.as_ref().is_some_and(|(_, copied)| *copied == size) {
            return true;
        }
        let sink = bolt.sink_writer().filter(|_| (1..self.limits.growing_bytes).contains(&size));
        let Some(copy) = sink.and_then(|sink| sink.copy_staged()) else { return false };
        let since = self.growing.take().map_or(checkpoint, |(piece, _)| piece.since);
        // No checkpoint lets a copy be committed.
        self.growing = Some((Piece::new(since, u64::MAX, copy), size));
        true
    }
}

fn staged_bytes(bolt: &mut dyn Bolt) -> usize {
    bolt.sink_writer().map_or(0, |sink| sink.staged_bytes())
}
