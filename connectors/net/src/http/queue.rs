//! Where the server leaves the tuples of each request, and the spout takes them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

/// The tuples of one request.
#[derive(Default)]
pub struct Rows {
    pub bytes: Vec<u8>,
    pub ends: Vec<u32>,
}

/// Dropping it without a word tells the client that its tuples are in doubt.
pub struct Responder {
    answer: oneshot::Sender<Outcome>,
    /// Given back when the tuples are settled, even if the client has left by then.
    _memory: OwnedSemaphorePermit,
}

impl Responder {
    pub fn respond(self, outcome: Outcome) {
        self.answer.send(outcome).ok();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Acked,
    /// None was taken, for lack of room downstream.
    Full,
    /// None was taken, since the spout is paused or gone.
    Closed,
    /// They were emitted, and the wait ran out.
    Slow,
    /// They were emitted, and the spout is gone.
    InDoubt,
}

pub struct RequestQueue {
    queue: Mutex<Queue>,
    arrival: Notify,
    /// In bytes, for all requests from their first byte until they are settled.
    memory: Arc<Semaphore>,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<(u64, Rows, Responder)>,
    last_id: u64,
    is_closed: bool,
}

impl RequestQueue {
    pub fn new(bytes: usize) -> Self {
        let memory = Arc::new(Semaphore::new(bytes));
        Self { queue: Mutex::default(), arrival: Notify::new(), memory }
    }

    pub fn reserve(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.memory.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }

    /// If the future is dropped before the spout has taken the rows, it never will.
    pub async fn deliver(
        &self,
        rows: Rows,
        memory: OwnedSemaphorePermit,
        wait: Duration,
    ) -> Outcome {
        let (answer, answered) = oneshot::channel();
        let queued = {
            let mut queue = self.lock();
            if queue.is_closed {
                return Outcome::Closed;
            }
            queue.last_id += 1;
            let id = queue.last_id;
            queue.waiting.push_back((id, rows, Responder { answer, _memory: memory }));
            QueuedRequest { requests: self, id }
        };
        self.arrival.notify_one();
        match timeout(wait, answered).await {
            Ok(outcome) => outcome.unwrap_or(Outcome::InDoubt),
            Err(_) if queued.withdraw() => Outcome::Full,
            Err(_) => Outcome::Slow,
        }
    }

    pub fn take(&self) -> Option<(Rows, Responder)> {
        self.lock().waiting.pop_front().map(|(_, rows, responder)| (rows, responder))
    }

    pub async fn arrival(&self) {
        self.arrival.notified().await;
    }

    pub fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    pub fn open(&self) {
        self.lock().is_closed = false;
    }

    /// Turns away those that wait, and all that come until it opens.
    pub fn close(&self) {
        let mut queue = self.lock();
        queue.is_closed = true;
        queue.waiting.drain(..).for_each(|(.., responder)| responder.respond(Outcome::Closed));
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct QueuedRequest<'a> {
    requests: &'a RequestQueue,
    id: u64,
}

impl QueuedRequest<'_> {
    /// Says whether its rows were still waiting.
    fn withdraw(&self) -> bool {
        let waiting = &mut self.requests.lock().waiting;
        let place = waiting.binary_search_by_key(&self.id, |(id, ..)| *id);
        place.is_ok_and(|place| waiting.remove(place).is_some())
    }
}

impl Drop for QueuedRequest<'_> {
    fn drop(&mut self) {
        self.withdraw();
    }
}
