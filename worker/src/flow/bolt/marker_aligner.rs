//! Aligns the markers that reach a bolt task from its senders.

use std::collections::HashMap;

use gale_proto::TaskId;

use crate::message::StreamMarker;

/// Counts the markers that have reached a bolt task over all its links in one epoch.
#[derive(Debug)]
pub struct MarkerAligner {
    senders: usize,
    /// The senders to inputs that are not feedback. No other sends `Drained`, or ends by itself.
    forward_senders: usize,
    drained: usize,
    ended: usize,
    input_ended: bool,
    /// The checkpoint whose barriers are arriving, and how many barriers have arrived.
    barriers: Option<(u64, usize)>,
    flush_rounds: HashMap<TaskId, u64>,
}

impl MarkerAligner {
    pub fn new(senders: usize, feedback_senders: usize) -> Self {
        Self {
            senders,
            forward_senders: senders - feedback_senders,
            drained: 0,
            ended: 0,
            input_ended: true,
            barriers: None,
            flush_rounds: HashMap::new(),
        }
    }

    /// Whether this copy of the marker is the one to act on and pass on.
    ///
    /// `Drained` and `End` wait for every sender, so that one spout's end does not flush a join
    /// that another spout still feeds. `Flush` acts on its first copy: a tuple that is held later
    /// is reported to its root's task, which flushes again.
    pub fn completes(&mut self, marker: StreamMarker) -> bool {
        match marker {
            StreamMarker::Flush { origin, round } => {
                let latest = self.flush_rounds.entry(origin).or_default();
                std::mem::replace(latest, round.max(*latest)) < round
            }
            StreamMarker::Barrier(id) => {
                self.barriers.get_or_insert((id, 0)).1 += 1;
                false
            }
            StreamMarker::Watermark(_) | StreamMarker::LoopProbe => false,
            StreamMarker::Drained => {
                self.drained += 1;
                self.is_drained()
            }
            StreamMarker::End { input_ended } => {
                self.input_ended &= input_ended;
                self.ended += 1;
                self.ended == self.senders
            }
        }
    }

    /// Returns a checkpoint's id, once, when every sender has sent its barrier or has ended.
    pub fn take_aligned(&mut self) -> Option<u64> {
        self.barriers.take_if(|(_, count)| *count + self.ended == self.senders).map(|(id, _)| id)
    }

    pub fn have_all_ended(&self) -> bool {
        self.ended >= self.forward_senders
    }

    pub fn is_drained(&self) -> bool {
        self.drained == self.forward_senders
    }

    /// Whether every sender that has ended had reached the end of its input, and was not stopped.
    pub fn input_ended(&self) -> bool {
        self.input_ended
    }
}
