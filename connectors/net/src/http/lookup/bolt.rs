//! One task of `http-lookup`. It holds its inputs while their requests are under way, and emits
//! them in the order in which they came.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gale_connector::lookup::Missing;
use gale_operator::{Bolt, Fault, Inputs, Output, async_trait};
use gale_tuple::abi::{Action, Anchors, InputId};
use gale_tuple::{Field, Reader, Row, write};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::cache::Cache;
use super::service::{Answer, Call, Failure, Service};
use super::template::{Request, RequestTemplate};

/// Behind one slow request, at most this many tuples wait, with this many bytes of rows and
/// answers.
const WINDOW_TUPLES: usize = 8192;
const WINDOW_BYTES: usize = 32 << 20;

/// How often the timeouts of the waiting tuples are renewed, and a failing request is looked for.
const REVIEW_INTERVAL: Duration = Duration::from_millis(500);

/// A request that fails for this long is reported as an outage.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct HttpLookupBolt {
    template: RequestTemplate,
    fields: Vec<Field>,
    added: usize,
    service: Arc<Service>,
    places: Arc<Semaphore>,
    cache: Option<Cache>,
    missing: Missing,
    window: VecDeque<Waiting>,
    window_bytes: Arc<AtomicUsize>,
    /// Dropping the bolt ends its requests.
    requests: JoinSet<()>,
    next_review: Instant,
    /// Whether a flush stopped early because its output was full.
    is_flushing: bool,
}

struct Waiting {
    id: InputId,
    row: Box<[u8]>,
    call: Arc<Call>,
    /// Present if the call was made for this tuple, and is not shared from the cache.
    request: Option<Arc<Request>>,
    since: Instant,
}

impl HttpLookupBolt {
    pub fn new(
        (template, fields, added): (RequestTemplate, Vec<Field>, usize),
        (service, concurrency): (Arc<Service>, usize),
        cache: Option<Cache>,
        missing: Missing,
    ) -> Self {
        Self {
            template,
            fields,
            added,
            service,
            places: Arc::new(Semaphore::new(concurrency)),
            cache,
            missing,
            window: VecDeque::new(),
            window_bytes: Arc::default(),
            requests: JoinSet::new(),
            next_review: Instant::now(),
            is_flushing: false,
        }
    }

    fn is_window_full(&self) -> bool {
        self.window.len() >= WINDOW_TUPLES || self.window_bytes.load(Relaxed) >= WINDOW_BYTES
    }

    /// Adds a tuple to the window, and returns false if there is no room for it yet.
    fn admit(&mut self, id: InputId, row: Row<'_>, out: &mut Output) -> bool {
        if self.is_window_full() {
            return false;
        }
        let (call, request) = match self.template.render((row, &self.fields)) {
            Err(cause) => {
                out.actions.push(Action::Reject(id, cause.into()));
                return true;
            }
            Ok(None) => {
                let call = Call::default();
                call.answer.set(Answer::Missing(None)).ok();
                (Arc::new(call), None)
            }
            Ok(Some(request)) => match self.cache.as_mut().and_then(|it| it.get(&request)) {
                Some(call) => (call, None),
                None => {
                    let request = Arc::new(request);
                    let Some(call) = self.begin(request.clone()) else { return false };
                    (call, Some(request))
                }
            },
        };
        self.window_bytes.fetch_add(row.0.len(), Relaxed);
        self.window.push_back(Waiting {
            id,
            row: row.0.into(),
            call,
            request,
            since: Instant::now(),
        });
        out.actions.push(Action::Hold(id));
        true
    }

    fn begin(&mut self, request: Arc<Request>) -> Option<Arc<Call>> {
        let (place, call) = (self.places.clone().try_acquire_owned().ok()?, Arc::<Call>::default());
        self.cache.iter_mut().for_each(|cache| cache.begin(request.clone(), call.clone()));
        let (service, bytes, own) = (self.service.clone(), self.window_bytes.clone(), call.clone());
        self.requests.spawn(async move {
            let answer = service.ask(&request, &own).await;
            bytes.fetch_add(answer.bytes(), Relaxed);
            own.answer.set(answer).ok();
            drop(place);
        });
        Some(call)
    }

    /// Emits the tuples at the front of the window that have their answers.
    fn emit(&mut self, out: &mut Output) -> Result<(), Fault> {
        while let Some(ended) = self.requests.try_join_next() {
            ended.map_err(|error| Fault::Crashed(error.to_string()))?;
        }
        while !out.is_full()
            && let Some(Waiting { id, row, call, request, .. }) =
                self.window.pop_front_if(|it| it.call.answer.initialized())
            && let Some(answer) = call.answer.get()
        {
            let own_bytes = request.as_ref().map_or(0, |_| answer.bytes());
            self.window_bytes.fetch_sub(row.len() + own_bytes, Relaxed);
            if let Some((cache, request)) = self.cache.as_mut().zip(request) {
                cache.settle(request, answer);
            }
            let rejection = match (answer, self.missing) {
                (Answer::Fatal(cause), _) => return Err(Fault::Fatal(cause.clone())),
                (Answer::Refused(cause), _) => Some(cause.clone()),
                (Answer::Missing(status), Missing::DeadLetter) => {
                    let (asked, host) =
                        (self.template.describe(Row(&row), &self.fields), &self.service.host);
                    let why = status
                        .map_or("its URL lacks a value".into(), |it| format!("it answered {it}"));
                    Some(format!("{host} has nothing for {asked} ({why}). {}", Missing::HELP))
                }
                (Answer::Missing(_), Missing::Drop) => None,
                (Answer::Missing(_), Missing::Keep) | (Answer::Found(_), _) => {
                    write::list(&mut out.rows, self.fields.len() + self.added);
                    out.rows.extend_from_slice(values(&row));
                    match answer {
                        Answer::Found(found) => out.rows.extend_from_slice(values(found)),
                        _ => (0..self.added).for_each(|_| write::null(&mut out.rows)),
                    }
                    out.cover_last_row(0, Anchors::One(id));
                    None
                }
            };
            out.actions.push(rejection.map_or(Action::Ack(id), |it| Action::Reject(id, it.into())));
        }
        self.review(out)
    }

    /// A slow server is back-pressure, so no tuple times out while it waits here.
    fn review(&mut self, out: &mut Output) -> Result<(), Fault> {
        let (now, failure) = (Instant::now(), self.failure());
        if now >= self.next_review {
            self.next_review = now + REVIEW_INTERVAL;
            let slow = self.window.iter().take_while(|it| now >= it.since + REVIEW_INTERVAL);
            out.extended = slow.map(|it| it.id).collect();
            // `Retry` would keep out the tuples whose requests can show that the server is sound.
            if let Some(Failure::Doubtful(cause)) = &failure {
                out.errors.push(format!("a request is being repeated: {cause}"));
            }
        }
        if let Some(Failure::Outage(cause)) = failure { Err(Fault::Retry(cause)) } else { Ok(()) }
    }

    /// How the oldest tuple's request has been failing, if it has for a while.
    fn failure(&self) -> Option<Failure> {
        self.window.front().filter(|it| !it.call.answer.initialized())?.call.trouble(PATIENCE)
    }

    /// Fails if the task, which can take no more tuples, is held up by a request that fails.
    fn check_stall(&self) -> Result<(), Fault> {
        self.failure().map_or(Ok(()), |(Failure::Outage(cause) | Failure::Doubtful(cause))| {
            Err(Fault::Retry(cause))
        })
    }

    /// Waits for the oldest tuple's answer, or for the next review.
    async fn progress(&self) {
        match self.window.front() {
            Some(oldest) => _ = timeout_at(self.next_review, oldest.call.answer.wait()).await,
            None => pending().await,
        }
    }
}

/// A row without the header of its list.
fn values(row: &[u8]) -> &[u8] {
    let mut reader = Reader::new(row);
    reader.list().map_or(&[], |_| reader.rest())
}

#[async_trait]
impl Bolt for HttpLookupBolt {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        self.emit(out)?;
        for (index, (id, _, row)) in inputs.iter().enumerate() {
            if self.admit(id, row, out) {
                continue;
            }
            out.taken = Some(index);
            if index == 0 && out.actions.is_empty() && out.extended.is_empty() {
                self.check_stall()?;
                tokio::select! {
                    () = self.progress() => {}
                    _ = self.places.acquire(), if !self.is_window_full() => {}
                }
            }
            break;
        }
        Ok(())
    }

    async fn ready(&mut self) {
        self.progress().await;
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.is_flushing { self.flush(out).await } else { self.emit(out) }
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.emit(out)?;
        while !self.window.is_empty() && !out.is_full() {
            self.check_stall()?;
            self.progress().await;
            self.emit(out)?;
        }
        self.is_flushing = !self.window.is_empty();
        out.has_more = self.is_flushing;
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }
}
