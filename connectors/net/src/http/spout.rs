//! The `http` spout, which answers each request when its tuples have been acked or failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gale_connector::{secret, settings};
use gale_formats::{Decoding, Format};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, Next, OpenContext, Operator, Options,
    Output, Positions, Spout, async_trait,
};
use gale_tuple::Value;
use tokio::sync::Mutex;

use super::handler::{EXTRAS, Limits, RequestHandler};
use super::queue::{Outcome, RequestQueue, Responder};
use super::server;
use crate::listen::{Listen, Port};

const MAX_BODY: usize = 16 << 20;
const BUFFER: usize = 64 << 20;
const LARGEST: u64 = 1 << 30;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct HttpSpoutKind;

/// The options that the `http` and `request` spouts share.
pub struct Settings<'a> {
    pub listen: Listen,
    pub decoding: Decoding,
    pub token: Option<&'a str>,
    pub limits: Limits,
}

fn read(with: &Value, tasks: u32) -> (Settings<'_>, Options<'_>) {
    read_settings(Options::new("http", with), with, tasks, &EXTRAS[..2])
}

pub fn read_settings<'a>(
    mut options: Options<'a>,
    with: &'a Value,
    tasks: u32,
    extras: &'static [(&'static str, gale_tuple::Type)],
) -> (Settings<'a>, Options<'a>) {
    let buffer = settings::size(&mut options, "buffer", LARGEST);
    let body = settings::size(&mut options, "max_body", LARGEST);
    let buffer = buffer.unwrap_or(BUFFER.max(body.unwrap_or(0)));
    let body = body.unwrap_or(MAX_BODY.min(buffer));
    if body > buffer {
        options.refuse("max_body", "such a body would not fit in `buffer`", "raise `buffer`");
    }
    let timeout = settings::duration(&mut options, "timeout").unwrap_or(TIMEOUT);
    let settings = Settings {
        listen: Listen::read(&mut options, with, tasks),
        decoding: Decoding::read(&mut options, Format::Json, extras),
        token: options.text("token"),
        limits: Limits { body, buffer, timeout },
    };
    (settings, options)
}

#[async_trait]
impl Kind for HttpSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { decoding, token, .. }, mut options) =
            read(declared.options, declared.tasks);
        secret::refuse_written(&mut options, "token", token);
        let emits = decoding.fields(declared.emits).map_err(|problem| options.add(problem)).ok();
        let why = "a client that gets no 200 must send again, and Gale cannot tell that from a new request";
        let best_guarantee = Some(BestGuarantee::AtLeastOnce(why));
        Description { emits, best_guarantee, problems: options.finish(), ..Description::default() }
    }

    async fn open(&self, OpenContext { setup, gate, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (Settings { listen, decoding, token, limits }, options) =
            read(&setup.options, setup.tasks);
        options.finish_opening()?;
        let decoder = Arc::new(Mutex::new(decoding.decoder(&setup.streams[0].fields)));
        let (requests, token) = (RequestQueue::new(limits.buffer), token.map(String::from));
        Ok(Operator::Spout(Box::new(HttpSpout {
            port: listen.port(setup, gate).await?,
            handler: Arc::new(RequestHandler { requests, decoder, token, limits }),
            task: setup.task,
            // Tags start at random, so that an ack meant for the previous spout task cannot match a
            // new request.
            next_tag: fastrand::i64(0..1 << 62),
            open: BTreeMap::new(),
        })))
    }
}

struct HttpSpout {
    port: Port,
    handler: Arc<RequestHandler>,
    task: u32,
    next_tag: i64,
    /// The requests that have been emitted, by their first tag.
    open: BTreeMap<i64, PendingRequest>,
}

struct PendingRequest {
    end: i64,
    unacked: usize,
    responder: Responder,
}

impl HttpSpout {
    fn request_of(&mut self, tag: i64) -> Option<(i64, &mut PendingRequest)> {
        let (first, open) = self.open.range_mut(..=tag).next_back()?;
        (tag < open.end).then_some((*first, open))
    }
}

#[async_trait]
impl Spout for HttpSpout {
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        let handler = self.handler.clone();
        self.port
            .serve(|listener, acceptor, most| server::serve(listener, acceptor, handler, most))
            .await
    }

    /// The spout cannot rewind, so this position is a dummy. Only a spout with a position is
    /// reopened at a rollback, and reopening is how the waiting clients learn of the rollback.
    fn positions(&self) -> Positions {
        [(self.task.to_string(), Value::Int(0))].into()
    }

    async fn pause(&mut self, _out: &mut Output) -> Result<(), Fault> {
        self.handler.requests.close();
        Ok(())
    }

    fn unpause(&mut self) {
        self.handler.requests.open();
    }

    /// A request's tuples are emitted in one call, so that no checkpoint or stop divides them.
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        while out.ends.len() < max {
            let Some((rows, responder)) = self.handler.requests.take() else {
                return Ok(Next::Idle);
            };
            let first = self.next_tag;
            let sizes = rows
                .ends
                .iter()
                .scan(0, |at, &end| Some((end - std::mem::replace(at, end)) as usize));
            out.emit_tagged(&rows.bytes, (first..).zip(sizes));
            self.next_tag += rows.ends.len() as i64;
            self.open.insert(
                first,
                PendingRequest { end: self.next_tag, unacked: rows.ends.len(), responder },
            );
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        self.handler.requests.arrival().await;
    }

    fn wants_acks(&self) -> bool {
        true
    }

    async fn settled(
        &mut self,
        acked: Vec<i64>,
        failed: Vec<i64>,
        _out: &mut Output,
    ) -> Result<(), Fault> {
        for tag in failed {
            if let Some((first, _)) = self.request_of(tag) {
                self.open.remove(&first);
            }
        }
        for tag in acked {
            let Some((first, open)) = self.request_of(tag) else { continue };
            open.unacked -= 1;
            if open.unacked == 0
                && let Some(open) = self.open.remove(&first)
            {
                open.responder.respond(Outcome::Acked);
            }
        }
        Ok(())
    }
}

impl Drop for HttpSpout {
    fn drop(&mut self) {
        self.handler.requests.close();
    }
}
