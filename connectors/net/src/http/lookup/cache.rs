//! Keeps answers for a while, and lets equal requests that are under way together share one.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::service::{Answer, Call};
use super::template::Request;

/// About what an entry takes beside its request and its answer.
const ENTRY_BYTES: usize = 320;

pub struct Cache {
    lifetime: Duration,
    most_bytes: usize,
    calls: HashMap<Arc<Request>, Arc<Call>>,
    /// The requests that have been answered, oldest first, each with its expiry and its size.
    answered: VecDeque<(Arc<Request>, Instant, usize)>,
    bytes: usize,
}

impl Cache {
    pub fn new(lifetime: Duration, most_bytes: usize) -> Self {
        Self { lifetime, most_bytes, calls: HashMap::new(), answered: VecDeque::new(), bytes: 0 }
    }

    pub fn get(&mut self, request: &Request) -> Option<Arc<Call>> {
        self.evict();
        self.calls.get(request).cloned()
    }

    /// Adds a call that is under way. [`Self::settle`] must follow.
    pub fn begin(&mut self, request: Arc<Request>, call: Arc<Call>) {
        self.calls.insert(request, call);
    }

    /// Starts the lifetime of an answer, or forgets a call that failed.
    pub fn settle(&mut self, request: Arc<Request>, answer: &Answer) {
        if !matches!(answer, Answer::Found(_) | Answer::Missing(_)) {
            self.calls.remove(&request);
            return;
        }
        let body = request.body.as_ref().map_or(0, Vec::len);
        let bytes = ENTRY_BYTES + request.url.len() + body + answer.bytes();
        self.bytes += bytes;
        self.answered.push_back((request, Instant::now() + self.lifetime, bytes));
        self.evict();
    }

    fn evict(&mut self) {
        let now = Instant::now();
        while let Some((request, _, bytes)) = self
            .answered
            .pop_front_if(|(_, expiry, _)| *expiry <= now || self.bytes > self.most_bytes)
        {
            self.bytes -= bytes;
            self.calls.remove(&request);
        }
    }
}
