//! Detects silent peers from their pings.

use std::time::{Duration, Instant};

use gale_proto::PingFrame;

/// Which peers a worker hears from.
///
/// While any two workers of a plan cannot hear each other, no tree should age: a tuple that waits
/// on a lost worker or a partition has done nothing to be charged for.
#[derive(Debug)]
pub struct PeerLiveness {
    me: usize,
    silence: Duration,
    /// For each worker, when each of its two links last brought a ping.
    heard: Vec<[Instant; 2]>,
    misses_a_peer: Vec<bool>,
}

impl PeerLiveness {
    pub fn new(me: usize, workers: usize, silence: Duration, now: Instant) -> Self {
        Self { me, silence, heard: vec![[now; 2]; workers], misses_a_peer: vec![false; workers] }
    }

    pub fn hear(&mut self, ping: &PingFrame, now: Instant) {
        if let Some(links) = self.heard.get_mut(ping.worker as usize) {
            links[usize::from(ping.is_in_band)] = now;
            self.misses_a_peer[ping.worker as usize] = ping.misses_a_peer;
        }
    }

    /// The workers that have been silent for longer than `time`.
    pub fn silent_for(&self, time: Duration, now: Instant) -> Vec<u32> {
        let is_silent = |worker: &usize| self.heard[*worker].iter().any(|at| now - *at > time);
        let peers = (0..self.heard.len()).filter(|worker| *worker != self.me);
        peers.filter(is_silent).map(|worker| worker as u32).collect()
    }

    pub fn misses_a_peer(&self, now: Instant) -> bool {
        !self.silent_for(self.silence, now).is_empty()
    }

    pub fn a_peer_misses_one(&self) -> bool {
        self.misses_a_peer.contains(&true)
    }
}
