//! The `request` spout, whose callers wait for the answer of a `reply` bolt.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use gale_connector::{secret, settings};
use gale_formats::Decoding;
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, Next, OpenContext, Operator, Options,
    Output, Positions, Problem, Reply, ReturnAddress, Spout, async_trait,
};
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Reader, Type, Value, write};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::handler::{EXTRAS, RequestHandler};
use super::queue::{Outcome, RequestQueue, Responder};
use super::request_handler::ReplyHandler;
use super::server;
use super::spout::{Settings, read_settings};
use crate::listen::Port;

/// The field that the spout adds to each tuple, and by which `reply` finds the caller.
pub const FIELD: &str = "request";
const MAX_WAITING: usize = 512;
/// How often the requests whose callers have gone are forgotten.
const SWEEP_INTERVAL: Duration = Duration::from_millis(250);

pub struct RequestKind;

struct RequestSettings<'a> {
    shared: Settings<'a>,
    functions: Option<Vec<String>>,
    max_waiting: usize,
}

fn read(with: &Value, tasks: u32) -> (RequestSettings<'_>, Options<'_>) {
    let (shared, mut options) = read_settings(Options::new("request", with), with, tasks, &EXTRAS);
    let functions = options.typed("function", "a name, or a list of names", |value| {
        let names = value.as_list().unwrap_or(std::slice::from_ref(value)).iter();
        names
            .map(|it| it.as_str().map(String::from))
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty())
    });
    let max_waiting = settings::number(&mut options, "max_waiting").unwrap_or(MAX_WAITING);
    (RequestSettings { shared, functions, max_waiting }, options)
}

/// The fields that come from the request itself. A spout that declares none has DRPC's `args`.
fn decoded_fields(
    decoding: &Decoding,
    with: &Value,
    declared: Option<&[Field]>,
) -> Result<Vec<Field>, Problem> {
    let declared = match declared {
        Some([own @ .., last]) if last.name == FIELD && last.holds.admits(Type::String) => own,
        other => other.unwrap_or_default(),
    };
    if declared.iter().any(|it| it.name == FIELD) {
        let message = format!("the spout adds the field `{FIELD}` by itself, as its last");
        return Err(Problem::at(&["emits"], message, "remove it, or give it another name"));
    }
    let args = [Field::new("args", Type::String)];
    decoding.fields(Some(if declared.is_empty() && with.get("pick").is_none() {
        &args
    } else {
        declared
    }))
}

#[async_trait]
impl Kind for RequestKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (RequestSettings { shared, .. }, mut options) = read(declared.options, declared.tasks);
        secret::refuse_written(&mut options, "token", shared.token);
        let fields = decoded_fields(&shared.decoding, declared.options, declared.emits);
        let fields = fields.map_err(|problem| options.add(problem)).ok();
        let why = "a request that fails or is lost gives its caller an error, and the caller may ask again";
        Description {
            emits: fields.map(|it| [it, vec![Field::new(FIELD, Type::String)]].concat()),
            best_guarantee: Some(BestGuarantee::AtMostOnce(why)),
            takes_requests: true,
            problems: options.finish(),
            ..Description::default()
        }
    }

    async fn open(&self, OpenContext { setup, gate, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (RequestSettings { shared, functions, max_waiting }, options) =
            read(&setup.options, setup.tasks);
        options.finish_opening()?;
        let Settings { listen, decoding, token, limits } = shared;
        let fields = setup.streams[0].fields.split_last().map_or(&[][..], |(_, own)| own);
        let picks = setup.options.get("pick");
        let unpicked = Vec::from_iter(
            fields.iter().filter(|it| picks.is_none_or(|picks| picks.get(&it.name).is_none())),
        );
        let intake = RequestHandler {
            requests: RequestQueue::new(limits.buffer),
            decoder: Arc::new(Mutex::new(decoding.decoder(fields))),
            token: token.map(String::from),
            limits,
        };
        let handler = ReplyHandler {
            intake,
            functions: functions.unwrap_or_else(|| vec![setup.component.clone()]),
            args_field: unpicked.first().filter(|_| unpicked.len() == 1).map(|it| (*it).clone()),
            places: Semaphore::new(max_waiting),
            is_paused: false.into(),
        };
        Ok(Operator::Spout(Box::new(RequestSpout {
            port: listen.port(setup, gate).await?,
            handler: Arc::new(handler),
            address: ReturnAddress { spout: setup.component.clone(), task: setup.task, id: 0 },
            waiting: HashMap::new(),
            next_sweep: Instant::now(),
        })))
    }
}

struct RequestSpout {
    port: Port,
    handler: Arc<ReplyHandler>,
    address: ReturnAddress,
    /// The requests that have been emitted, by their tag, each with its whole id.
    waiting: HashMap<u32, (u64, Responder)>,
    next_sweep: Instant,
}

impl RequestSpout {
    fn requests(&self) -> &RequestQueue {
        &self.handler.intake.requests
    }
}

#[async_trait]
impl Spout for RequestSpout {
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        let handler = self.handler.clone();
        self.port
            .serve(|listener, acceptor, most| server::serve(listener, acceptor, handler, most))
            .await
    }

    /// A task that ends or moves first answers the callers that it has. One that is only paused, as
    /// in most rebalances, lets new callers wait.
    fn leave(&mut self) -> bool {
        self.requests().close();
        true
    }

    async fn pause(&mut self, _out: &mut Output) -> Result<(), Fault> {
        self.handler.is_paused.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn unpause(&mut self) {
        self.handler.is_paused.store(false, Ordering::Relaxed);
        self.requests().open();
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        if self.next_sweep <= Instant::now() {
            self.waiting.retain(|_, (_, responder)| !responder.is_abandoned());
            self.next_sweep = Instant::now() + SWEEP_INTERVAL;
        }
        while out.ends.len() < max {
            let Some((rows, responder)) = self.requests().take() else {
                let has_left = self.waiting.is_empty() && self.requests().is_closed();
                return Ok(if has_left { Next::Ended } else { Next::Idle });
            };
            // Ids are random, so that no caller gets the late reply to an earlier task's request.
            let ids = std::iter::repeat_with(|| fastrand::u64(..));
            let id = ids
                .into_iter()
                .find(|id| !self.waiting.contains_key(&(*id as u32)))
                .unwrap_or_default();
            let mut row = Reader::new(&rows.bytes);
            write::list(&mut out.rows, row.list().unwrap_or(0) + 1);
            out.rows.extend_from_slice(row.rest());
            self.address.id = id;
            write::str(&mut out.rows, &self.address.to_string());
            out.cover_last_row(0, Anchors::Tagged((id as u32).into()));
            self.waiting.insert(id as u32, (id, responder));
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        match (self.waiting.is_empty(), self.requests().is_closed()) {
            (true, true) => {}
            (true, false) => self.requests().arrival().await,
            (false, _) => _ = timeout_at(self.next_sweep, self.requests().arrival()).await,
        }
    }

    fn reply(&mut self, reply: Reply) {
        let (tag, result) = match reply {
            Reply::Answer(id, _) if self.waiting.get(&(id as u32)).is_none_or(|it| it.0 != id) => {
                return;
            }
            Reply::Answer(id, answer) => (id as u32, Ok(answer)),
            Reply::Error(tag, error) => (tag, Err(error)),
        };
        if let Some((_, responder)) = self.waiting.remove(&tag) {
            responder.respond(Outcome::Replied(result));
        }
    }
}

impl Drop for RequestSpout {
    fn drop(&mut self) {
        self.requests().close();
    }
}
