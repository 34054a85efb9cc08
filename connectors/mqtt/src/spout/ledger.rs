//! Which messages of a session have been handed on, and which of them may be acked.

use std::collections::{HashMap, VecDeque};

/// A fall from above this id is the ids wrapping around.
const WRAPS_FROM: u16 = 60_000;

/// Numbers a session's messages in the order in which they first came. The ledger outlives a
/// connection, so that what the broker sends again on the next one is not emitted twice.
#[derive(Default)]
pub struct Ledger {
    count: u64,
    /// The messages that the broker may send again, by their packet ids.
    known: HashMap<u16, Known>,
    /// The ids and numbers of the messages that this connection has brought and not acked.
    unacked: VecDeque<(u16, u64)>,
    /// The same for the acks that the broker may not have read yet.
    in_doubt: VecDeque<(u16, u64)>,
    last_id: u16,
    /// Whether the broker uses an id again soon after its ack, so that a message with a known id
    /// and known contents may still be a new one.
    reuses_ids: bool,
}

struct Known {
    number: u64,
    hash: u64,
    is_acked: bool,
}

impl Ledger {
    /// Notes a message, and returns whether it is new. A message of QoS 0 has the id 0.
    pub fn admit(&mut self, id: u16, is_repeat: bool, hash: u64) -> bool {
        let is_same =
            |it: &&Known| is_repeat && it.hash == hash && !(it.is_acked && self.reuses_ids);
        if let Some(known) = self.known.get(&id).filter(is_same) {
            self.unacked.push_back((id, known.number));
            return false;
        }
        if id != 0 {
            self.reuses_ids |= !is_repeat && id <= self.last_id && self.last_id < WRAPS_FROM;
            self.last_id = id;
            self.known.insert(id, Known { number: self.count, hash, is_acked: false });
            self.unacked.push_back((id, self.count));
        }
        self.count += 1;
        true
    }

    pub fn knows(&self, id: u16) -> bool {
        self.known.contains_key(&id)
    }

    /// The next id to ack, now that the first `safe` messages are safe. MQTT wants acks in order.
    pub fn next_ack(&mut self, safe: u64) -> Option<u16> {
        let (id, number) = self.unacked.pop_front_if(|(_, number)| *number < safe)?;
        self.known.entry(id).and_modify(|it| it.is_acked = true);
        self.in_doubt.push_back((id, number));
        Some(id)
    }

    pub fn acks_in_doubt(&self) -> usize {
        self.in_doubt.len()
    }

    /// The broker has answered a ping that was sent after this many of the acks in doubt.
    pub fn confirm(&mut self, acks: usize) {
        for (id, number) in self.in_doubt.drain(..acks) {
            if self.known.get(&id).is_some_and(|it| it.number == number) {
                self.known.remove(&id);
            }
        }
    }

    pub fn reconnect(&mut self, is_same_session: bool) {
        self.unacked.clear();
        self.in_doubt.clear();
        if !is_same_session {
            *self = Self { count: self.count, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The broker's side: every message has the same contents, which is the hardest case.
    #[test]
    fn seeded_breaks_of_the_connection_lose_and_repeat_nothing() {
        for seed in 0..300 {
            let (mut rng, mut ledger) = (fastrand::Rng::with_seed(seed), Ledger::default());
            let (mut unacked, mut emitted, mut safe) = (Vec::<u16>::new(), Vec::new(), 0);
            let (mut sent, mut acks_on_the_way) = (0, Vec::new());
            for _ in 0..200 {
                match rng.u8(..5) {
                    0 | 1 => {
                        sent += 1;
                        unacked.push(sent);
                        emitted.extend(ledger.admit(sent, false, 7).then_some(sent));
                    }
                    2 => {
                        safe = rng.usize(safe..=emitted.len());
                        acks_on_the_way.extend(std::iter::from_fn(|| ledger.next_ack(safe as u64)));
                        assert!(acks_on_the_way.iter().all(|id| emitted[..safe].contains(id)));
                    }
                    3 => {
                        unacked.retain(|id| !acks_on_the_way.contains(id));
                        ledger.confirm(std::mem::take(&mut acks_on_the_way).len());
                    }
                    _ => {
                        acks_on_the_way.truncate(rng.usize(..=acks_on_the_way.len()));
                        unacked.retain(|id| !acks_on_the_way.contains(id));
                        acks_on_the_way.clear();
                        // One message is lost on its first way.
                        sent += 1;
                        unacked.push(sent);
                        ledger.reconnect(true);
                        emitted.extend(unacked.iter().filter(|id| ledger.admit(**id, true, 7)));
                    }
                }
            }
            assert_eq!(emitted, Vec::from_iter(1..=sent), "seed {seed}");
        }
    }

    #[test]
    fn an_id_that_the_broker_uses_again_is_a_new_message() {
        let mut ledger = Ledger::default();
        for safe in 1..=2 {
            assert!(ledger.admit(1, false, 7));
            assert_eq!(ledger.next_ack(safe), Some(1));
        }
        ledger.reconnect(true);
        assert!(ledger.admit(1, true, 7));
    }
}
