//! Keeps what a spout that cannot rewind has emitted since the last checkpoint, to send again after
//! a rollback.

use std::collections::VecDeque;

use gale_operator::Output;

/// With this many bytes kept, the spout is asked for no more until a checkpoint covers some of
/// them.
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub struct ReplayBuffer {
    /// Each call's output, with the checkpoint that will cover it.
    outputs: VecDeque<(u64, Output)>,
    bytes: usize,
}

impl ReplayBuffer {
    pub fn push(&mut self, checkpoint: u64, output: &Output) {
        if !output.actions.is_empty() {
            self.bytes += output.bytes();
            self.outputs.push_back((checkpoint, output.clone()));
        }
    }

    pub fn forget_up_to(&mut self, complete: u64) {
        while let Some((_, output)) = self.outputs.pop_front_if(|(id, _)| *id <= complete) {
            self.bytes -= output.bytes();
        }
    }

    /// Returns copies of all kept output, which `checkpoint` will now cover.
    pub fn resend(&mut self, checkpoint: u64) -> impl Iterator<Item = Output> {
        self.outputs.iter_mut().map(move |(id, output)| {
            *id = checkpoint;
            output.clone()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.outputs.is_empty()
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.bytes >= MAX_BYTES / 2
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }
}
