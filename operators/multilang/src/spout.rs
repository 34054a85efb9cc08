//! A child process as a spout, like Storm's `ShellSpout`. The child gets one command at a time, and
//! answers each with any emits and then a `sync`.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use gale_operator::{Fault, Next, Output, Spout, async_trait};
use gale_tuple::abi::Anchors;
use tokio::time::{Instant, timeout_at};

use super::Launch;
use super::child::{Child, ChildFailure, ExitReport};
use super::emit::{self, CALL_TIME, OutputStreams, Route, is_full};
use super::message::{Emit, Json, Message};

/// A spout that has nothing to emit is asked again after a wait that doubles from the first of
/// these to the second.
const IDLE_MIN: Duration = Duration::from_millis(1);
const IDLE_MAX: Duration = Duration::from_millis(100);

/// Acks queue up while a command is unanswered, so a child that never answers must be stopped.
const MAX_QUEUED: usize = 1 << 18;

pub struct ShellSpout {
    /// The running child, or how it ended.
    child: Result<Child, ExitReport>,
    streams: OutputStreams,
    /// The commands that the child has yet to be sent.
    queue: VecDeque<Command>,
    /// The command for which the child owes a `sync`.
    awaited_command: Option<&'static str>,
    is_active: bool,
    /// The tuples that the child emitted with an id, by tag, until the child has been sent their
    /// `ack` or `fail`.
    pending: HashMap<i64, Sent>,
    next_tag: i64,
    idle_wait: Duration,
    idle_until: Instant,
}

#[derive(Clone, Copy)]
enum Command {
    Activate,
    Deactivate,
    Next,
    Ack(i64),
    Fail(i64),
}

struct Sent {
    id: Json,
    /// Kept in case the tuple fails after the child has ended. An emit that was refused has no row.
    row: Option<(Route, Box<[u8]>)>,
}

impl ShellSpout {
    pub async fn open(launch: &Launch) -> Result<Self, Fault> {
        Ok(Self {
            child: Ok(Child::start(launch).await?),
            streams: OutputStreams::new(launch),
            queue: VecDeque::new(),
            awaited_command: None,
            is_active: false,
            pending: HashMap::new(),
            next_tag: 0,
            idle_wait: IDLE_MIN,
            idle_until: Instant::now(),
        })
    }

    /// Sends the queued commands. Stops early only if `out` has something, and is full or has
    /// waited past `end`.
    async fn work(&mut self, end: Instant, out: &mut Output) -> Result<(), Fault> {
        if let Err(failure) = self.run_commands(end, out).await
            && let Ok(child) = &mut self.child
        {
            let failure = match (failure, self.awaited_command) {
                (ChildFailure::TimedOut(time), Some(name)) => ChildFailure::ProtocolError(format!(
                    "hung: it sent nothing for {time:?} (`limits.tuple`), and no `sync` for `{name}`"
                )),
                (failure, _) => failure,
            };
            self.child = Err(child.reap(failure).await);
        }
        match &self.child {
            Ok(_) => {}
            Err(exit) if exit.is_clean => self.reemit_failed(out),
            // A crash voids the output of its call, so the crash is reported by the next call.
            Err(_) if !out.actions.is_empty() => {}
            Err(exit) => return Err(exit.fault.clone()),
        }
        Ok(())
    }

    async fn run_commands(&mut self, end: Instant, out: &mut Output) -> Result<(), ChildFailure> {
        if self.queue.len() > MAX_QUEUED {
            return Err(ChildFailure::ProtocolError(
                "emits without ever ending its turn with `sync`".into(),
            ));
        }
        while !is_full(out) && self.send_next_command() {
            let Ok(child) = &mut self.child else { break };
            let message = match out.actions.is_empty() {
                true => child.receive().await?,
                false => match timeout_at(end, child.receive()).await {
                    Ok(message) => message?,
                    Err(_) => break,
                },
            };
            match message {
                Message::Sync => self.awaited_command = None,
                Message::Emit(emit) => self.emit(emit, out),
                Message::Ack(_) | Message::Fail(_) => {
                    return Err(ChildFailure::ProtocolError(
                        "acked or failed a tuple, as only a bolt can".into(),
                    ));
                }
                Message::Unknown(what) => return Err(ChildFailure::ProtocolError(what)),
                Message::Pid | Message::Error(_) | Message::Log(..) => {}
            }
        }
        Ok(())
    }

    /// Sends the next command if the last has been answered, and returns whether a command awaits
    /// its `sync`.
    fn send_next_command(&mut self) -> bool {
        let Ok(child) = &mut self.child else { return false };
        while self.awaited_command.is_none()
            && let Some(command) = self.queue.pop_front()
        {
            let mut id_of =
                |tag| self.pending.remove(&tag).map(|sent| format!(r#","id":{}"#, sent.id));
            let (name, id) = match command {
                Command::Activate => ("activate", Some(String::new())),
                Command::Deactivate => ("deactivate", Some(String::new())),
                Command::Next => ("next", Some(String::new())),
                Command::Ack(tag) => ("ack", id_of(tag)),
                Command::Fail(tag) => ("fail", id_of(tag)),
            };
            if let Some(id) = id {
                child.send(format!(r#"{{"command":"{name}"{id}}}"#).as_bytes());
                self.awaited_command = Some(name);
            }
        }
        self.awaited_command.is_some()
    }

    fn emit(&mut self, emit: Emit, out: &mut Output) {
        let Ok(child) = &mut self.child else { return };
        let (tag, start) = (self.next_tag, out.rows.len());
        let anchors = if emit.id.is_some() { Anchors::Tagged(tag) } else { Anchors::None };
        let route = self.streams.pass(&emit, anchors, child, out);
        let route = route.map_err(|error| emit::discard(&emit, error, out)).ok();
        let Some(id) = emit.id else { return };
        self.pending.insert(tag, Sent { id, row: route.map(|it| (it, out.rows[start..].into())) });
        self.next_tag += 1;
        if route.is_none() {
            // A dead letter has taken the tuple's place, and a replay would only make another.
            self.queue.push_back(Command::Ack(tag));
        }
    }

    /// A child that has ended cannot replay its failed tuples. They are emitted again with no tag,
    /// so the engine replays them from then on.
    fn reemit_failed(&mut self, out: &mut Output) {
        for command in self.queue.drain(..) {
            let (Command::Ack(tag) | Command::Fail(tag)) = command else { continue };
            let row = self.pending.remove(&tag).and_then(|sent| sent.row);
            if let (Command::Fail(_), Some((route, row))) = (command, row) {
                out.rows.extend_from_slice(&row);
                route.cover_last_row(Anchors::None, out);
            }
        }
    }

    fn is_busy(&self) -> bool {
        self.awaited_command.is_some() || !self.queue.is_empty()
    }
}

#[async_trait]
impl Spout for ShellSpout {
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        if !std::mem::replace(&mut self.is_active, true) {
            self.queue.push_back(Command::Activate);
        }
        let end = Instant::now() + CALL_TIME;
        loop {
            let (before, is_asked) = (out.actions.len() + out.ends.len(), !self.is_busy());
            self.queue.extend(is_asked.then_some(Command::Next));
            self.work(end, out).await?;
            let has_emitted = out.actions.len() + out.ends.len() > before;
            if has_emitted {
                self.idle_wait = IDLE_MIN;
            }
            match &self.child {
                Err(exit) => return Ok(if exit.is_clean { Next::Ended } else { Next::More }),
                Ok(_) if self.is_busy() || out.ends.len() >= max => return Ok(Next::More),
                Ok(_) if is_asked && !has_emitted => break,
                Ok(_) if Instant::now() >= end => return Ok(Next::More),
                Ok(_) => {}
            }
        }
        self.idle_until = Instant::now() + self.idle_wait;
        self.idle_wait = IDLE_MAX.min(self.idle_wait * 2);
        Ok(Next::Idle)
    }

    /// A child may write after its `sync`, as storm.js does.
    async fn ready(&mut self) {
        if !self.is_busy()
            && let Ok(child) = &mut self.child
        {
            timeout_at(self.idle_until, child.wait_for_output()).await.ok();
        }
    }

    async fn pause(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.queue.extend(std::mem::take(&mut self.is_active).then_some(Command::Deactivate));
        self.work(Instant::now() + CALL_TIME, out).await
    }

    fn wants_acks(&self) -> bool {
        true
    }

    async fn settled(
        &mut self,
        acked: Vec<i64>,
        failed: Vec<i64>,
        out: &mut Output,
    ) -> Result<(), Fault> {
        self.queue.extend(acked.into_iter().map(Command::Ack));
        self.queue.extend(failed.into_iter().map(Command::Fail));
        self.work(Instant::now() + CALL_TIME, out).await
    }
}
