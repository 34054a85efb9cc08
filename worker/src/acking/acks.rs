//! Collects a bolt's acks, so that they are sent once for each batch.

use gale_proto::TaskId;

use crate::anchor::{EdgeSum, RootId};
use crate::message::{Acks, Message, Outbox};

/// The acks that a bolt has yet to send, grouped by the task that made their roots.
#[derive(Debug, Default)]
pub struct AckBuffer {
    owners: Vec<(TaskId, Acks)>,
}

impl AckBuffer {
    /// Tuples of one tree tend to be neighbours, so only neighbours are folded together.
    #[inline]
    pub fn add(&mut self, acks: impl IntoIterator<Item = (RootId, EdgeSum)>) {
        let mut acks = acks.into_iter();
        let Some((mut root, mut sum)) = acks.next() else { return };
        for (next, edges) in acks {
            if next != root {
                self.of(root.owner()).sums.push((root, sum));
                (root, sum) = (next, EdgeSum(0));
            }
            sum ^= edges;
        }
        self.of(root.owner()).sums.push((root, sum));
    }

    pub fn hold(&mut self, root: RootId) {
        self.of(root.owner()).newly_held += 1;
    }

    pub fn send(&mut self, outbox: &mut Outbox) {
        let owners = self.owners.drain(..).filter(|(owner, _)| *owner < TaskId::REQUEST_MARK);
        outbox.extend(owners.map(|(owner, acks)| (owner, Message::Acks(acks))));
    }

    #[inline]
    fn of(&mut self, owner: TaskId) -> &mut Acks {
        let index = self.owners.iter().rposition(|(task, _)| *task == owner).unwrap_or_else(|| {
            self.owners.push((owner, Acks::default()));
            self.owners.len() - 1
        });
        &mut self.owners[index].1
    }
}
