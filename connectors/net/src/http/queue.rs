//! The queue through which the HTTP server passes each request's tuples to the spout.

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

/// Answers one request. Dropping the responder unused tells the client that its tuples are in
/// doubt.
pub struct Responder {
    answer: oneshot::Sender<Outcome>,
    /// The memory is released when the tuples are acked or failed, even if the client has left by
    /// then.
    _memory: OwnedSemaphorePermit,
}

impl Responder {
    pub fn respond(self, outcome: Outcome) {
        self.answer.send(outcome).ok();
    }

    /// Whether the client has left, or has been told that its time is up.
    pub fn is_abandoned(&self) -> bool {
        self.answer.is_closed()
    }
}

/// What became of a request's tuples, which decides the response.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Acked,
    /// The topology has answered a `request` spout's tuple with this MessagePack map, or has failed it.
    Replied(Result<Vec<u8>, String>),
    /// No tuple was emitted, because of back-pressure from downstream.
    Full,
    /// No tuple was emitted, because the spout is paused or gone.
    Closed,
    /// The tuples were emitted, but were not acked within the timeout.
    Slow,
    /// The tuples were emitted, and then the spout stopped.
    InDoubt,
}

/// The requests that wait for the spout, and the memory budget that all requests share.
pub struct RequestQueue {
    queue: Mutex<Queue>,
    arrival: Notify,
    /// The budget in bytes for all requests, from their first byte until they are acked or failed.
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

    /// Queues the rows and waits for the outcome. Dropping the future withdraws rows that the spout
    /// has not taken yet.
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

    /// Rejects the waiting requests, and every new request until `open` is called.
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
    /// Removes the request from the queue, and returns whether it was still there.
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
