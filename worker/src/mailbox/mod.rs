//! Takes each message to its task's mailbox, or to the worker that has the task.

mod context;

use std::sync::Arc;
use std::time::Duration;

use gale_proto::{Epoch, Frame, Phase, Probes, TaskId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

pub use self::context::TaskContext;
use crate::message::Message;
use crate::wire;

/// What a mailbox carries: a message from a task, or an order from the worker.
pub enum Envelope {
    From(TaskId, Message),
    Phase(Phase),
    /// Comes before the drain, to each task that will not be on this worker in the next epoch.
    Leave,
    Checkpoints {
        wanted: u64,
        complete: u64,
    },
    Probes(Arc<Probes>),
    /// The drain has run out of time. A task that `stays` sends its open trees again in the next
    /// epoch.
    Abandon {
        stays: bool,
    },
    /// The task goes on in a new epoch. Anything later in the old mailbox is dropped.
    Switch(Box<TaskContext>),
}

/// A task's incoming channel. The channel is unbounded, so that no task ever waits to send. Credits
/// bound the batches in a mailbox, and every other message answers a batch or a timer.
pub type Mailbox = UnboundedReceiver<Envelope>;

#[derive(Clone)]
pub enum Address {
    Local(UnboundedSender<Envelope>),
    Remote { in_band: UnboundedSender<Frame>, out_of_band: UnboundedSender<Frame> },
}

/// Sends messages to the tasks of one epoch. Each epoch has its own dispatcher and mailboxes, so
/// nothing sent in one epoch can arrive in another.
pub struct Dispatcher {
    pub epoch: Epoch,
    /// One for each task of the topology.
    pub addresses: Vec<Address>,
}

impl Dispatcher {
    /// Sends a message, and ignores a closed channel: a task that has ended needs no more messages,
    /// and a broken link reports itself.
    pub fn send(&self, from: TaskId, to: TaskId, message: Message) {
        match self.addresses.get(to.index()) {
            Some(Address::Local(mailbox)) => drop(mailbox.send(Envelope::From(from, message))),
            Some(Address::Remote { in_band, out_of_band }) => {
                let link = if message.is_in_band() { in_band } else { out_of_band };
                drop(link.send(wire::encode(self.epoch, from, to, message)));
            }
            None => {}
        }
    }

    pub fn is_local(&self, task: TaskId) -> bool {
        matches!(self.addresses.get(task.index()), Some(Address::Local(_)))
    }

    pub fn deliver(&self, task: TaskId, envelope: Envelope) {
        if let Some(Address::Local(mailbox)) = self.addresses.get(task.index()) {
            drop(mailbox.send(envelope));
        }
    }

    pub fn announce(&self, phase: Phase) {
        self.tell_local(|| Envelope::Phase(phase));
    }

    pub fn announce_checkpoints(&self, wanted: u64, complete: u64) {
        self.tell_local(|| Envelope::Checkpoints { wanted, complete });
    }

    pub fn announce_probes(&self, probes: &Arc<Probes>) {
        self.tell_local(|| Envelope::Probes(probes.clone()));
    }

    /// Stops the clock of every tree that this worker tracks.
    pub fn stall(&self, time: Duration) {
        self.tell_local(|| Envelope::From(TaskId(0), Message::Stalled(time)));
    }

    fn tell_local(&self, envelope: impl Fn() -> Envelope) {
        for address in &self.addresses {
            if let Address::Local(mailbox) = address {
                drop(mailbox.send(envelope()));
            }
        }
    }
}
