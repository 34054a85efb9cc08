//! A child as a bolt.
//!
//! A call writes all its inputs and then a heartbeat, and reads until that is answered. So a batch
//! costs one round trip, and a crash falls in the call that caused it. What the child has not
//! settled by then is held, and what it says later wakes the task.

use std::collections::BTreeSet;
use std::future::pending;
use std::io::Write;
use std::mem;
use std::time::Duration;

use gale_formats::json_write;
use gale_operator::{Bolt, Fault, Inputs, Output, async_trait};
use gale_tuple::Reader;
use gale_tuple::abi::{Action, Anchors, InputId};
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::child::{Child, Loss};
use super::emit::{self, CALL_TIME, Outlets, is_full};
use super::message::{self, Emit, Message};
use super::{Launch, handshake, storm_id};

/// Ids of inputs are never negative.
const HEARTBEAT: &[u8] = br#"{"id":"-1","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}"#;

/// How long a child is left alone before it is asked whether it is alive.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// A child that dies with no input to blame is started again no more often than this.
const MIN_LIFE: Duration = Duration::from_secs(1);

/// How long a child has to write its last and exit, once its input has closed.
const PARTING_TIME: Duration = Duration::from_secs(5);

/// A child may never settle its inputs, so the oldest beyond this many are no longer waited for.
const MAX_OPEN: usize = 1 << 17;

pub struct ShellBolt {
    launch: Launch,
    child: Child,
    outlets: Outlets,
    /// For each input, its `comp` and `stream` as JSON.
    sources: Vec<String>,
    /// The inputs that the child has been sent, and has not settled.
    open: BTreeSet<InputId>,
    /// Inputs from this one on are of the present call, which acks them by saying nothing.
    first_of_call: InputId,
    /// How many heartbeats await their `sync`.
    unanswered: usize,
    expects_extra_sync: bool,
    /// The `error` that explains the next `fail`.
    reason: Option<String>,
    /// What it emitted as it started.
    early: Option<Output>,
    born: Instant,
    last_heartbeat: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running,
    LastTick,
    /// Its input is closed, and it has this much time left.
    Parting(Duration),
    Gone,
}

impl ShellBolt {
    pub async fn open(launch: Launch) -> Result<Self, Fault> {
        let sources = launch.opening.setup.inputs.iter().map(|input| {
            format!(r#""comp":{},"stream":{}"#, json!(input.source), json!(input.stream))
        });
        let mut bolt = Self {
            sources: sources.collect(),
            child: Child::start(&launch).await?,
            outlets: Outlets::new(&launch),
            launch,
            open: BTreeSet::new(),
            first_of_call: InputId(u64::MAX),
            unanswered: 0,
            expects_extra_sync: false,
            reason: None,
            early: None,
            born: Instant::now(),
            last_heartbeat: Instant::now(),
            stage: Stage::Running,
        };
        // Libraries answer the handshake before they initialize, so only this shows that it works.
        let mut early = Output::default();
        bolt.send_heartbeat();
        if let Err(loss) = bolt.catch_up(&mut early).await {
            return Err(bolt.child.bury(loss).await.fault);
        }
        bolt.early = Some(early).filter(|early| !early.actions.is_empty());
        Ok(bolt)
    }

    fn send_inputs(&mut self, inputs: &Inputs<'_>, out: &mut Output) {
        let (task, mut json) = (storm_id(inputs.sender), Vec::new());
        for (id, input, row) in inputs.iter() {
            json.clear();
            write!(json, r#"{{"id":"{}",{},"task":{task},"tuple":"#, id.0, self.sources[input])
                .ok();
            match json_write::value(&mut Reader::new(row.0), &mut json) {
                Ok(()) => {
                    json.push(b'}');
                    self.child.send(&json);
                    self.open.insert(id);
                }
                Err(error) => out.actions.push(Action::Reject(id, error.into())),
            }
        }
    }

    fn send_heartbeat(&mut self) {
        self.child.send(HEARTBEAT);
        (self.unanswered, self.last_heartbeat) = (self.unanswered + 1, Instant::now());
    }

    fn send_tick(&mut self) {
        if let Some(interval) = self.launch.shell.tick {
            let tuple = [handshake::seconds(interval)];
            let tick = json!({ "id": "-2", "comp": "__system", "stream": "__tick", "task": -1, "tuple": tuple });
            self.child.send(tick.to_string().as_bytes());
        }
        self.send_heartbeat();
    }

    /// Every call starts with this.
    fn begin(&mut self, out: &mut Output) {
        if let Some(early) = self.early.take() {
            *out = Output { has_more: false, ..early };
        }
    }

    /// Listens until the child has read all that it was sent, or `out` is full.
    async fn catch_up(&mut self, out: &mut Output) -> Result<(), Loss> {
        while self.unanswered > 0 && !is_full(out) {
            let message = self.child.receive().await?;
            self.obey(message, out);
        }
        out.has_more = self.unanswered > 0;
        Ok(())
    }

    async fn take_what_is_said(&mut self, out: &mut Output) -> Result<(), Loss> {
        let end = Instant::now() + CALL_TIME;
        while !is_full(out) && self.child.has_message().await {
            let message = self.child.receive().await?;
            self.obey(message, out);
            if Instant::now() >= end {
                break;
            }
        }
        Ok(())
    }

    /// With no tracking nothing upstream waits for the inputs that the child still has, so this
    /// does, and goes on ticking, for as long as the child goes on settling them.
    async fn await_open_inputs(&mut self, out: &mut Output) -> Result<(), Loss> {
        let shell = &self.launch.shell;
        let (patience, interval) = (shell.layout.message_timeout, shell.tick);
        let mut give_up = Instant::now() + patience;
        if !self.open.is_empty() {
            let (count, log) = (self.open.len(), &self.launch.log);
            let notice = format!("waits up to {patience:?} for its process to ack {count} inputs");
            log.line(tracing::Level::INFO, notice.as_bytes());
        }
        let mut next_tick = Instant::now() + interval.unwrap_or(HEARTBEAT_INTERVAL);
        while !self.open.is_empty() && !is_full(out) && Instant::now() < give_up {
            let before = self.open.len();
            if timeout_at(next_tick.min(give_up), self.child.has_spoken()).await.is_ok() {
                self.take_what_is_said(out).await?;
            }
            if Instant::now() >= next_tick {
                self.send_tick();
                self.catch_up(out).await?;
                next_tick = Instant::now() + interval.unwrap_or(HEARTBEAT_INTERVAL);
            }
            if self.open.len() < before {
                give_up = Instant::now() + patience;
            }
        }
        out.has_more = is_full(out);
        Ok(())
    }

    /// Takes what the child emits as it leaves. How it exits means nothing: pystorm's status is 2.
    async fn see_off(&mut self, time_left: Duration, out: &mut Output) {
        let end = Instant::now() + time_left;
        let loss = loop {
            if is_full(out) {
                out.has_more = true;
                return self.stage = Stage::Parting(end - Instant::now());
            }
            match timeout_at(end, self.child.receive()).await {
                Ok(Ok(message)) if Instant::now() < end => self.obey(message, out),
                Ok(Err(loss)) => break loss,
                _ => break Loss::Silent(PARTING_TIME),
            }
        };
        self.child.bury(loss).await;
        self.stage = Stage::Gone;
    }

    fn obey(&mut self, message: Message, out: &mut Output) {
        let input = |id: &message::Json| message::number(id).map(InputId);
        match message {
            Message::Sync if mem::take(&mut self.expects_extra_sync) => {}
            Message::Sync => {
                (self.unanswered, self.reason) = (self.unanswered.saturating_sub(1), None)
            }
            Message::Emit(emit) => self.emit(&emit, out),
            Message::Ack(id) => {
                if let Some(id) = input(&id) {
                    self.open.remove(&id);
                    out.actions.extend((id < self.first_of_call).then_some(Action::Ack(id)));
                }
                self.reason = None;
            }
            Message::Fail(id) => {
                let reason = self.reason.as_deref().unwrap_or("its process failed the tuple");
                if let Some(id) = input(&id)
                    && (self.open.remove(&id) || id < self.first_of_call)
                {
                    out.actions.push(Action::Fail(id, reason.into()));
                }
            }
            Message::Error(error) => {
                // pystorm follows its report of an exception with a `sync` that answers nothing.
                self.expects_extra_sync = is_pystorm_exception(&error);
                self.reason = Some(error);
            }
            Message::Unknown(what) => {
                let warning = format!("its process {what}");
                self.launch.log.line(tracing::Level::WARN, warning.as_bytes());
            }
            Message::Pid | Message::Log(..) => {}
        }
    }

    fn emit(&mut self, emit: &Emit, out: &mut Output) {
        let ids = || emit.anchors.iter().filter_map(|id| message::number(id).map(InputId));
        let anchors = match (ids().next(), emit.anchors.len()) {
            (None, _) => Anchors::None,
            (Some(id), 1) => Anchors::One(id),
            _ => Anchors::Many(ids().collect()),
        };
        let Err(error) = self.outlets.pass(emit, anchors, &mut self.child, out) else { return };
        let at_fault: Vec<InputId> = ids().filter(|id| self.open.remove(id)).collect();
        let has_failed =
            |action: &Action| matches!(action, Action::Fail(id, _) if ids().any(|it| it == *id));
        if at_fault.is_empty() && !out.actions.iter().rev().any(has_failed) {
            return emit::discard(emit, error, out);
        }
        out.actions.extend(at_fault.into_iter().map(|id| Action::Fail(id, error.as_str().into())));
    }

    /// The result of a call that had no inputs.
    async fn outcome(&mut self, result: Result<(), Loss>) -> Result<(), Fault> {
        let Err(loss) = result else { return Ok(()) };
        let death = self.child.bury(loss).await;
        sleep_until(self.born + MIN_LIFE).await;
        Err(death.fault)
    }

    fn is_listening(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::LastTick)
    }
}

fn is_pystorm_exception(error: &str) -> bool {
    let words: Vec<&str> = error.split_ascii_whitespace().take(3).collect();
    matches!(words[..], ["Python", _, "raised"])
}

#[async_trait]
impl Bolt for ShellBolt {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        if !self.is_listening() {
            // A fault elsewhere has brought input again after `finish`.
            *self = Self::open(self.launch.clone()).await?;
        }
        self.begin(out);
        (self.first_of_call, self.stage) = (inputs.first, Stage::Running);
        self.send_inputs(inputs, out);
        self.send_heartbeat();
        if let Err(loss) = self.catch_up(out).await {
            return Err(self.child.bury(loss).await.fault);
        }
        out.actions.extend(self.open.range(inputs.first..).map(|&id| Action::Hold(id)));
        self.first_of_call = InputId(u64::MAX);
        while self.open.len() > MAX_OPEN {
            self.open.pop_first();
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        if !self.is_listening() {
            return Ok(());
        }
        self.begin(out);
        self.send_tick();
        let result = self.catch_up(out).await;
        self.outcome(result).await
    }

    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        if !self.is_listening() {
            return Ok(());
        }
        self.begin(out);
        if self.unanswered == 0 {
            self.send_heartbeat();
        }
        let mut result = self.catch_up(out).await;
        if result.is_ok() && !out.has_more && !self.launch.shell.layout.is_tracked {
            result = self.await_open_inputs(out).await;
        }
        self.outcome(result).await
    }

    /// Multilang has no word for the end, so a last tick and the end of its input stand for it.
    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.stage == Stage::Running {
            self.send_tick();
            self.stage = Stage::LastTick;
        }
        if self.stage == Stage::LastTick {
            let result = self.catch_up(out).await;
            if result.is_err() || out.has_more {
                return self.outcome(result).await;
            }
            self.child.dismiss();
            self.stage = Stage::Parting(PARTING_TIME);
        }
        if let Stage::Parting(time_left) = self.stage {
            self.see_off(time_left, out).await;
        }
        Ok(())
    }

    async fn ready(&mut self) {
        if !self.is_listening() {
            return pending().await;
        }
        if self.early.is_none() && self.unanswered == 0 {
            timeout_at(self.last_heartbeat + HEARTBEAT_INTERVAL, self.child.has_spoken())
                .await
                .ok();
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if !self.is_listening() {
            return Ok(());
        }
        self.begin(out);
        if self.unanswered == 0 && self.last_heartbeat.elapsed() >= HEARTBEAT_INTERVAL {
            self.send_heartbeat();
        }
        let result = match self.unanswered {
            0 => self.take_what_is_said(out).await,
            _ => self.catch_up(out).await,
        };
        self.outcome(result).await
    }
}
