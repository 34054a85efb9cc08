//! Takes each message to its task's mailbox, or to the worker that has the task.

use gale_proto::{Epoch, Frame, TaskId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::message::Message;
use crate::net::wire;

#[derive(Debug)]
pub enum Delivery {
    From(TaskId, Message),
    Drain,
}

/// These channels have no limit of their own, so that no task ever waits to send. Credits bound
/// the batches in them, and every other message answers a batch or a timer.
pub type Mailbox = UnboundedReceiver<Delivery>;

#[derive(Clone, Debug)]
pub enum Address {
    Local(UnboundedSender<Delivery>),
    Remote { in_band: UnboundedSender<Frame>, beside: UnboundedSender<Frame> },
}

#[derive(Debug)]
pub struct Post {
    pub epoch: Epoch,
    /// One for each task of the topology.
    pub addresses: Vec<Address>,
}

impl Post {
    /// A task that has ended needs no more messages, and a broken link reports itself.
    pub fn send(&self, from: TaskId, to: TaskId, message: Message) {
        match self.addresses.get(to.index()) {
            Some(Address::Local(mailbox)) => drop(mailbox.send(Delivery::From(from, message))),
            Some(Address::Remote { in_band, beside }) => {
                let link = if message.is_in_band() { in_band } else { beside };
                drop(link.send(wire::encode(self.epoch, from, to, message)));
            }
            None => {}
        }
    }

    pub fn is_local(&self, task: TaskId) -> bool {
        matches!(self.addresses.get(task.index()), Some(Address::Local(_)))
    }

    /// Tells every task in this worker to drain.
    pub fn drain(&self) {
        for address in &self.addresses {
            if let Address::Local(mailbox) = address {
                drop(mailbox.send(Delivery::Drain));
            }
        }
    }
}
