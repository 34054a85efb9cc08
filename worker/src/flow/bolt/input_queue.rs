//! The queue of batches and markers that wait for a bolt, and the credit that goes back for them.

use std::collections::{HashSet, VecDeque};

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_proto::TaskId;
use gale_tuple::abi::InputId;

use super::stale_replays::StaleReplays;
use crate::acking::{AckBuffer, RootFloors};
use crate::batch::{Batch, Slice};
use crate::flow::batch_sizer::BatchSizer;
use crate::message::{Message, Outbox, StreamMarker};

/// All senders together may have this many calls' worth of tuples, and this many bytes, on the way
/// to one task. A queue is so bounded in time as well as in memory, which lets shuffle grouping see
/// which task lags.
const QUEUED_CALLS: usize = 4;
const QUEUED_BYTES: usize = 1 << 20;

/// The fewest tuples that the queue of a bolt with keyed grouping admits, however slow the bolt is.
/// A sender waits while any task that its next key might go to has no room, so with shorter queues
/// the bolt's tasks could only take turns.
const KEYED_TUPLES: usize = 16;

/// How many items to look back for a batch to join, and how large a joined batch may become.
const JOIN_REACH: usize = 32;
const JOIN_BYTES: usize = 32 << 10;

/// How large a joined batch of untracked tuples may become. No ack waits for the end of the longer
/// call, and a stateful bolt pays for each distinct key of a call, so such a bolt gains from large
/// batches.
const UNTRACKED_JOIN_BYTES: usize = 160 << 10;

/// The receiving end of every link into one bolt task.
///
/// Invariant: each sender's tuples keep their order, and nothing behind a sender's barrier is given
/// out before `unblock`. A sender gets credit for a slice only after the output of that slice's
/// call has left.
#[derive(Debug)]
pub struct InputQueue {
    queue: VecDeque<(TaskId, Item)>,
    /// The senders whose barrier has come, and what they have sent after it.
    blocked: HashSet<TaskId>,
    behind_barrier: VecDeque<(TaskId, Item)>,
    /// How many tuples of the first batch have been taken.
    offset: usize,
    next_id: u64,
    /// How many more tuples to hand out singly, to find the one that crashed the bolt.
    isolating: usize,
    batch_sizer: BatchSizer,
    senders: usize,
    /// For a bolt with keyed or direct grouping: the longest that `KEYED_TUPLES` queued tuples may
    /// take to process.
    keyed_time: Duration,
    /// The size in bytes of `KEYED_TUPLES` tuples, or of as many as fit in `keyed_time`.
    keyed_window: usize,
    /// The last slice that the bolt took, until the output of its call has left.
    uncredited: Option<Uncredited>,
    /// Present if the bolt upserts.
    stale_replays: Option<StaleReplays>,
}

/// A slice whose credit is still to be returned.
#[derive(Debug)]
struct Uncredited {
    /// `None` for retries and timers, which come from no sender.
    sender: Option<TaskId>,
    count: usize,
    cost: usize,
    /// When the slice's call began.
    began: Instant,
}

#[derive(Debug)]
enum Item {
    Batch(Arc<Batch>),
    Marker(StreamMarker),
}

impl Item {
    fn is_watermark(&self) -> bool {
        matches!(self, Self::Marker(StreamMarker::Watermark(_)))
    }
}

pub enum NextInput {
    Slice(Slice),
    Marker(TaskId, StreamMarker),
}

impl InputQueue {
    pub fn new(
        senders: usize,
        call_time: Duration,
        keyed_time: Duration,
        stale_replays: Option<StaleReplays>,
    ) -> Self {
        Self {
            queue: VecDeque::new(),
            blocked: HashSet::new(),
            behind_barrier: VecDeque::new(),
            offset: 0,
            next_id: 0,
            isolating: 0,
            batch_sizer: BatchSizer::new(1, QUEUED_BYTES / QUEUED_CALLS, call_time),
            senders: senders.max(1),
            keyed_time,
            keyed_window: 0,
            uncredited: None,
            stale_replays,
        }
    }

    /// Forgets all that is queued. Input ids keep counting up, because the bolt may still hold old
    /// ids.
    pub fn clear(&mut self) {
        self.unblock();
        self.queue.clear();
        (self.offset, self.isolating, self.uncredited) = (0, 0, None);
    }

    /// Starts a new epoch.
    pub fn restart(&mut self, senders: usize, stale_replays: Option<StaleReplays>) {
        self.clear();
        (self.senders, self.stale_replays) = (senders.max(1), stale_replays);
    }

    /// Queues a batch, or joins it to a small batch that is waiting. Each grouping divides a batch
    /// among its tasks, so batches would otherwise shrink at every step of a graph.
    ///
    /// Joined tuples may overtake a watermark, except while the task's watermark `is_provisional`:
    /// the queued watermark may then be the one that takes the provisional watermark back.
    pub fn push_batch(&mut self, from: TaskId, batch: Batch, is_provisional: bool) {
        let limit = if batch.anchors.is_empty() { UNTRACKED_JOIN_BYTES } else { JOIN_BYTES };
        let queue = self.queue_of(from);
        let recent = queue.iter_mut().rev().take(JOIN_REACH);
        let mut recent = recent.filter(|(_, it)| is_provisional || !it.is_watermark());
        if let Some((_, Item::Batch(last))) = recent.find(|(sender, _)| *sender == from)
            && last.cost(0..last.len()) + batch.cost(0..batch.len()) <= limit
            && let Some(last) = Arc::get_mut(last)
        {
            return last.append(&batch);
        }
        queue.push_back((from, Item::Batch(Arc::new(batch))));
    }

    /// Queues a marker. Watermarks need no credit, so to bound the queue a watermark replaces the
    /// sender's last item if that item is a watermark too.
    pub fn push_marker(&mut self, from: TaskId, marker: StreamMarker) {
        let (queue, item) = (self.queue_of(from), Item::Marker(marker));
        if item.is_watermark()
            && let Some((_, last)) = queue.iter_mut().rfind(|(sender, _)| *sender == from)
            && last.is_watermark()
        {
            return *last = item;
        }
        queue.push_back((from, item));
    }

    fn queue_of(&mut self, sender: TaskId) -> &mut VecDeque<(TaskId, Item)> {
        if self.blocked.contains(&sender) { &mut self.behind_barrier } else { &mut self.queue }
    }

    /// Sets aside what follows a sender's barrier. The sender gets no credit for those tuples, so
    /// the sender soon stops.
    fn block(&mut self, sender: TaskId) {
        self.blocked.insert(sender);
        for (from, item) in std::mem::take(&mut self.queue) {
            self.queue_of(from).push_back((from, item));
        }
    }

    pub fn unblock(&mut self) {
        self.blocked.clear();
        self.queue.append(&mut self.behind_barrier);
    }

    /// Moves to the front the first item whose sender need not wait, and returns whether there is
    /// an item to take. No sender waits in the middle of a batch, or while barriers are being
    /// aligned.
    pub fn pass_over(&mut self, must_wait: impl Fn(TaskId) -> bool) -> bool {
        !self.blocked.is_empty() || self.put_first(must_wait)
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.behind_barrier.is_empty()
    }

    /// Like `pass_over`, even while barriers are being aligned.
    pub fn put_first(&mut self, must_wait: impl Fn(TaskId) -> bool) -> bool {
        if self.offset > 0 || self.isolating > 0 {
            return true;
        }
        let first = self.queue.iter().position(|(sender, _)| !must_wait(*sender));
        first.and_then(|at| self.queue.remove(at)).map(|item| self.queue.push_front(item)).is_some()
    }

    /// Makes a slice, with fresh input ids, of tuples from the retry queue.
    pub fn retry_slice(&mut self, task: TaskId, batch: Batch, tries: u32) -> Slice {
        let (first, tuples) = (InputId(self.next_id), 0..batch.len());
        self.next_id += batch.len() as u64;
        let mut slice = Slice::new(task, Arc::new(batch), tuples, first);
        slice.tries = Some(tries);
        slice
    }

    /// Returns the next marker, if `markers` is true, or the next tuples, which stay queued until
    /// `pass` is called. On the way it drops the tuples whose trees have all ended, counting them
    /// in `expired`, and acks stale replays.
    pub fn take(
        &mut self,
        floors: &RootFloors,
        markers: bool,
        expired: &mut u64,
        acks: &mut AckBuffer,
        outbox: &mut Outbox,
    ) -> Option<NextInput> {
        loop {
            let (from, batch) = match self.queue.front()? {
                (from, Item::Batch(batch)) => (*from, Arc::clone(batch)),
                (_, Item::Marker(_)) if !markers => return None,
                &(from, Item::Marker(marker)) => {
                    self.queue.pop_front();
                    if matches!(marker, StreamMarker::Barrier(_)) {
                        self.block(from);
                    }
                    return Some(NextInput::Marker(from, marker));
                }
            };
            let has_ended = |tuple: &usize| {
                floors.have_ended(batch.anchors(*tuple..tuple + 1).iter().map(|anchor| anchor.root))
            };
            let start = self.offset;
            let ended = (start..batch.len()).take_while(has_ended).count();
            if ended > 0 {
                *expired += ended as u64;
                self.pass(ended);
                self.credit(from, batch.cost(start..start + ended), outbox);
                continue;
            }
            let mut end = if self.isolating > 0 {
                start + 1
            } else {
                batch.end_within(start..batch.len(), self.batch_sizer.size())
            };
            if !floors.is_empty() {
                end = (start..end).find(has_ended).unwrap_or(end);
            }
            if let Some(replays) = &mut self.stale_replays {
                end = (start..end).find(|&tuple| replays.is_stale(&batch, tuple)).unwrap_or(end);
            }
            if end == start {
                let stale = start..start + 1;
                acks.add(batch.anchors(stale.clone()).iter().map(|at| (at.root, at.edge.into())));
                self.pass(1);
                self.credit(from, batch.cost(stale), outbox);
                continue;
            }
            let first = InputId(self.next_id);
            self.next_id += (end - start) as u64;
            return Some(NextInput::Slice(Slice::new(from, batch, start..end, first)));
        }
    }

    /// Moves past this many tuples of the last slice.
    pub fn pass(&mut self, count: usize) {
        self.offset += count;
        self.isolating = self.isolating.saturating_sub(count);
        if matches!(self.queue.front(), Some((_, Item::Batch(batch))) if batch.len() == self.offset)
        {
            self.queue.pop_front();
            self.offset = 0;
        }
    }

    pub fn isolate(&mut self, count: usize) {
        self.isolating = count;
    }

    pub fn is_isolating(&self) -> bool {
        self.isolating > 0
    }

    /// Holds back the credit for a slice that the bolt has taken, until `release`.
    pub fn withhold_credit(&mut self, slice: &Slice, began: Instant) {
        let sender = slice.tries.is_none().then_some(slice.from);
        self.uncredited =
            Some(Uncredited { sender, count: slice.tuples.len(), cost: slice.cost(), began });
    }

    /// Whether the output of the last slice has yet to leave. The task takes no input meanwhile.
    pub fn is_withholding_credit(&self) -> bool {
        self.uncredited.is_some()
    }

    /// Returns the credit for the last slice, whose output has now left.
    pub fn release(&mut self, now: Instant, outbox: &mut Outbox) {
        let Some(Uncredited { sender: Some(from), count, cost, began }) = self.uncredited.take()
        else {
            return;
        };
        let took = now - began;
        self.batch_sizer.observe(cost, took);
        if count < KEYED_TUPLES {
            let in_time = self.keyed_time.div_duration_f64(took) * cost as f64;
            self.keyed_window =
                (KEYED_TUPLES * cost / count.max(1)).min(in_time as usize).min(QUEUED_BYTES);
        }
        self.credit(from, cost, outbox);
    }

    fn credit(&self, to: TaskId, returned: usize, outbox: &mut Outbox) {
        let window = (self.batch_sizer.size() * QUEUED_CALLS).max(self.keyed_window) / self.senders;
        outbox.push((to, Message::Credit { returned, window }));
    }
}
