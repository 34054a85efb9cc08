//! A child process as a bolt, like Storm's `ShellBolt`.
//!
//! A call writes all its inputs and then a heartbeat, and reads until the child answers the
//! heartbeat with `sync`. So a batch costs one round trip, and a crash falls in the call that
//! caused it. Inputs that the child has not acked or failed by then are held, and any later message
//! wakes the task.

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

use super::child::{Child, ChildFailure};
use super::emit::{self, CALL_TIME, OutputStreams, is_full};
use super::message::{self, Emit, Message};
use super::{Launch, handshake, storm_id};

/// The heartbeat's id cannot clash with an input's, since those are never negative.
const HEARTBEAT: &[u8] = br#"{"id":"-1","comp":null,"stream":"__heartbeat","task":-1,"tuple":[]}"#;

/// How long a child is left alone before it is asked whether it is alive.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// A child that dies with no input to blame is started again no more often than this.
const MIN_LIFE: Duration = Duration::from_secs(1);

/// How long a child has to write its last messages and exit, once its standard input has closed.
const EXIT_GRACE_TIME: Duration = Duration::from_secs(5);

/// A child may never ack or fail its inputs, so the oldest beyond this many are no longer waited
/// for.
const MAX_PENDING: usize = 1 << 17;

pub struct ShellBolt {
    launch: Launch,
    child: Child,
    streams: OutputStreams,
    /// For each input, its `comp` and `stream` as JSON.
    sources: Vec<String>,
    /// The inputs that the child has been sent, and has not acked or failed.
    pending_inputs: BTreeSet<InputId>,
    /// The first input of the current call. The call acks its own inputs implicitly, with no `Ack`
    /// action.
    first_of_call: InputId,
    /// How many heartbeats await their `sync`.
    unanswered: usize,
    expects_extra_sync: bool,
    /// The `error` that explains the next `fail`.
    reason: Option<String>,
    /// What the child emitted while it started.
    startup_output: Option<Output>,
    started_at: Instant,
    last_heartbeat: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running,
    LastTick,
    /// The child's standard input is closed, and it has this much time left to exit.
    Exiting(Duration),
    Exited,
}

impl ShellBolt {
    pub async fn open(launch: Launch) -> Result<Self, Fault> {
        let sources = launch.opening.setup.inputs.iter().map(|input| {
            format!(r#""comp":{},"stream":{}"#, json!(input.source), json!(input.stream))
        });
        let mut bolt = Self {
            sources: sources.collect(),
            child: Child::start(&launch).await?,
            streams: OutputStreams::new(&launch),
            launch,
            pending_inputs: BTreeSet::new(),
            first_of_call: InputId(u64::MAX),
            unanswered: 0,
            expects_extra_sync: false,
            reason: None,
            startup_output: None,
            started_at: Instant::now(),
            last_heartbeat: Instant::now(),
            stage: Stage::Running,
        };
        // Libraries answer the handshake before they initialize, so only a heartbeat shows that the
        // child works.
        let mut startup_output = Output::default();
        bolt.send_heartbeat();
        if let Err(failure) = bolt.read_until_synced(&mut startup_output).await {
            return Err(bolt.child.reap(failure).await.fault);
        }
        bolt.startup_output =
            Some(startup_output).filter(|startup_output| !startup_output.actions.is_empty());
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
                    self.pending_inputs.insert(id);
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

    /// Hands over what the child emitted while it started. Every call begins with this.
    fn begin(&mut self, out: &mut Output) {
        if let Some(startup_output) = self.startup_output.take() {
            *out = Output { has_more: false, ..startup_output };
        }
    }

    /// Listens until the child has read all that it was sent, or `out` is full.
    async fn read_until_synced(&mut self, out: &mut Output) -> Result<(), ChildFailure> {
        while self.unanswered > 0 && !is_full(out) {
            let message = self.child.receive().await?;
            self.handle_message(message, out);
        }
        out.has_more = self.unanswered > 0;
        Ok(())
    }

    async fn read_available(&mut self, out: &mut Output) -> Result<(), ChildFailure> {
        let end = Instant::now() + CALL_TIME;
        while !is_full(out) && self.child.has_message().await {
            let message = self.child.receive().await?;
            self.handle_message(message, out);
            if Instant::now() >= end {
                break;
            }
        }
        Ok(())
    }

    /// Waits for the inputs that the child still holds, since without tracking nothing upstream
    /// waits for them. Ticks go on, and the wait lasts for as long as the child keeps acking or
    /// failing inputs.
    async fn await_pending_inputs(&mut self, out: &mut Output) -> Result<(), ChildFailure> {
        let shell = &self.launch.shell;
        let (patience, interval) = (shell.layout.message_timeout, shell.tick);
        let mut give_up = Instant::now() + patience;
        if !self.pending_inputs.is_empty() {
            let (count, log) = (self.pending_inputs.len(), &self.launch.log);
            let notice = format!("waits up to {patience:?} for its process to ack {count} inputs");
            log.line(tracing::Level::INFO, notice.as_bytes());
        }
        let mut next_tick = Instant::now() + interval.unwrap_or(HEARTBEAT_INTERVAL);
        while !self.pending_inputs.is_empty() && !is_full(out) && Instant::now() < give_up {
            let before = self.pending_inputs.len();
            if timeout_at(next_tick.min(give_up), self.child.wait_for_output()).await.is_ok() {
                self.read_available(out).await?;
            }
            if Instant::now() >= next_tick {
                self.send_tick();
                self.read_until_synced(out).await?;
                next_tick = Instant::now() + interval.unwrap_or(HEARTBEAT_INTERVAL);
            }
            if self.pending_inputs.len() < before {
                give_up = Instant::now() + patience;
            }
        }
        out.has_more = is_full(out);
        Ok(())
    }

    /// Takes what the child emits as it exits. The exit status means nothing: pystorm's is 2.
    async fn read_until_exit(&mut self, time_left: Duration, out: &mut Output) {
        let end = Instant::now() + time_left;
        let failure = loop {
            if is_full(out) {
                out.has_more = true;
                return self.stage = Stage::Exiting(end - Instant::now());
            }
            match timeout_at(end, self.child.receive()).await {
                Ok(Ok(message)) if Instant::now() < end => self.handle_message(message, out),
                Ok(Err(failure)) => break failure,
                _ => break ChildFailure::TimedOut(EXIT_GRACE_TIME),
            }
        };
        self.child.reap(failure).await;
        self.stage = Stage::Exited;
    }

    fn handle_message(&mut self, message: Message, out: &mut Output) {
        let input = |id: &message::Json| message::number(id).map(InputId);
        match message {
            Message::Sync if mem::take(&mut self.expects_extra_sync) => {}
            Message::Sync => {
                (self.unanswered, self.reason) = (self.unanswered.saturating_sub(1), None)
            }
            Message::Emit(emit) => self.emit(&emit, out),
            Message::Ack(id) => {
                if let Some(id) = input(&id) {
                    self.pending_inputs.remove(&id);
                    out.actions.extend((id < self.first_of_call).then_some(Action::Ack(id)));
                }
                self.reason = None;
            }
            Message::Fail(id) => {
                let reason = self.reason.as_deref().unwrap_or("its process failed the tuple");
                if let Some(id) = input(&id)
                    && (self.pending_inputs.remove(&id) || id < self.first_of_call)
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
        let Err(error) = self.streams.pass(emit, anchors, &mut self.child, out) else { return };
        let at_fault: Vec<InputId> = ids().filter(|id| self.pending_inputs.remove(id)).collect();
        let has_failed =
            |action: &Action| matches!(action, Action::Fail(id, _) if ids().any(|it| it == *id));
        if at_fault.is_empty() && !out.actions.iter().rev().any(has_failed) {
            return emit::discard(emit, error, out);
        }
        out.actions.extend(at_fault.into_iter().map(|id| Action::Fail(id, error.as_str().into())));
    }

    /// The result of a call that had no inputs.
    async fn outcome(&mut self, result: Result<(), ChildFailure>) -> Result<(), Fault> {
        let Err(failure) = result else { return Ok(()) };
        let exit = self.child.reap(failure).await;
        sleep_until(self.started_at + MIN_LIFE).await;
        Err(exit.fault)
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
        if let Err(failure) = self.read_until_synced(out).await {
            return Err(self.child.reap(failure).await.fault);
        }
        out.actions.extend(self.pending_inputs.range(inputs.first..).map(|&id| Action::Hold(id)));
        self.first_of_call = InputId(u64::MAX);
        while self.pending_inputs.len() > MAX_PENDING {
            self.pending_inputs.pop_first();
        }
        Ok(())
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        if !self.is_listening() {
            return Ok(());
        }
        self.begin(out);
        self.send_tick();
        let result = self.read_until_synced(out).await;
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
        let mut result = self.read_until_synced(out).await;
        if result.is_ok() && !out.has_more && !self.launch.shell.layout.is_tracked {
            result = self.await_pending_inputs(out).await;
        }
        self.outcome(result).await
    }

    /// Multilang has no command for the end of input, so the child gets a last tick, and then its
    /// standard input closes.
    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.stage == Stage::Running {
            self.send_tick();
            self.stage = Stage::LastTick;
        }
        if self.stage == Stage::LastTick {
            let result = self.read_until_synced(out).await;
            if result.is_err() || out.has_more {
                return self.outcome(result).await;
            }
            self.child.close_stdin();
            self.stage = Stage::Exiting(EXIT_GRACE_TIME);
        }
        if let Stage::Exiting(time_left) = self.stage {
            self.read_until_exit(time_left, out).await;
        }
        Ok(())
    }

    async fn ready(&mut self) {
        if !self.is_listening() {
            return pending().await;
        }
        if self.startup_output.is_none() && self.unanswered == 0 {
            timeout_at(self.last_heartbeat + HEARTBEAT_INTERVAL, self.child.wait_for_output())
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
            0 => self.read_available(out).await,
            _ => self.read_until_synced(out).await,
        };
        self.outcome(result).await
    }
}
