//! Carries out users' requests on one topology: submit, change, pause, kill and remove.

use gale_proto::submit::Mode;
use gale_proto::{
    DEAD_LETTER_SINK_ID, Definition, Goal, Guarantee, Outcome, PendingChange, ProgressRecord,
    Savepoint, State, TopologyRecord, follow_renames,
};

use super::Lifecycle;
use crate::clock::Now;
use crate::error::RequestError;
use crate::evolution::note_schemas;

/// How many requests are remembered, so that a repeated request is recognised.
const MAX_OUTCOMES: usize = 16;

impl Lifecycle {
    /// Makes the lifecycle of a topology that has yet to be placed. `earlier` is the topology that
    /// had the same name, which must have ended. The caller must review the state.
    pub fn submitted(
        definition: Definition,
        (mode, from): (Mode, Option<Savepoint>),
        earlier: Option<&Self>,
        request: u64,
    ) -> Result<Self, RequestError> {
        let mut record = TopologyRecord { run: request, ..TopologyRecord::default() };
        let mut progress = ProgressRecord::default();
        if let Some(earlier) = earlier {
            earlier.check_replaceable(mode)?;
            (record.last_epoch, record.outcomes) =
                (earlier.record.last_epoch, earlier.record.outcomes.clone());
            // Dead letters stay in storage until the topology is removed, so their count is kept
            // too.
            let dead_letters = earlier.progress.retired.get_key_value(DEAD_LETTER_SINK_ID);
            progress.retired.extend(dead_letters.map(|(id, count)| (id.clone(), count.clone())));
            progress.removed_letters = earlier.progress.removed_letters;
            record.replay = earlier.record.replay.filter(|_| mode == Mode::Resume);
            (record.written, record.has_run) =
                (earlier.record.written.clone(), earlier.record.has_run);
            record.starts_afresh = mode != Mode::Resume;
            if mode == Mode::Resume && earlier.record.starts_from.is_some() {
                (record.starts_afresh, record.starts_from) =
                    (true, earlier.record.starts_from.clone());
            }
            let discards = mode != Mode::Resume || !definition.dropped.is_empty();
            record.superseded = (discards && earlier.record.has_run && !earlier.is_damaged)
                .then(|| earlier.to_superseded());
            if mode == Mode::Resume {
                progress.positions.clone_from(&earlier.progress.positions);
                progress.checkpoint.clone_from(&earlier.progress.checkpoint);
                record.catch_up.clone_from(&earlier.record.catch_up);
            }
        }
        if let Some(mut from) = from {
            let saved_by = from.topology.take().unwrap_or_default();
            from.checkpoint.iter_mut().for_each(|checkpoint| note_schemas(checkpoint, &saved_by));
            follow_renames(&mut from.positions, &saved_by, definition.topology());
            (record.starts_afresh, record.starts_from) =
                (true, Some(Savepoint { topology: None, ..from }));
        }
        record.forgets_history =
            record.starts_afresh || earlier.is_some_and(|it| it.record.forgets_history);
        let (version, history) =
            earlier.map(|it| (it.version, it.history.clone())).unwrap_or_default();
        let mut submitted =
            Self { record, progress, version, history, has_progressed: true, ..Self::default() };
        if let Some(earlier) = earlier.filter(|_| mode == Mode::Resume) {
            submitted.follow_renamed_spouts(earlier.topology(), definition.topology());
        }
        submitted.record.definition = Some(definition);
        submitted.record_request(request, false);
        Ok(submitted)
    }

    /// The lifecycle of a topology named `id`, which has only those spouts of this one that need a release.
    pub fn to_release(&self, id: &str, request: u64) -> Result<Option<Self>, RequestError> {
        let mut topology = self.topology().clone();
        topology.components.retain(|it| it.needs_release);
        if topology.components.is_empty() || !self.record.has_run || topology.releases.is_some() {
            return Ok(None);
        }
        (topology.releases, topology.workers) =
            (Some(std::mem::replace(&mut topology.name, id.into())), 1);
        topology.set_guarantee(Guarantee::AtMostOnce);
        let definition = Definition { topology: Some(topology), ..Definition::default() };
        let mut lifecycle = Self::submitted(definition, (Mode::New, None), None, request)?;
        lifecycle.progress.positions.clone_from(&self.progress.positions);
        Ok(Some(lifecycle))
    }

    /// Whether the next plan starts this spout from saved positions.
    pub fn has_positions(&self, spout: &str) -> bool {
        let from = self.record.starts_from.as_ref().map(|it| &it.positions);
        from.unwrap_or(&self.progress.positions).get(spout).is_some_and(|it| !it.splits.is_empty())
    }

    pub fn has_seen(&self, request: u64) -> bool {
        self.record.outcomes.iter().any(|outcome| outcome.request == request)
    }

    /// The definition that a change would start from. Fails if the topology cannot take a change
    /// now.
    pub fn changeable(&self) -> Result<&Definition, RequestError> {
        self.check_running()?;
        match (&self.record.change, &self.record.definition) {
            (None, Some(definition)) => Ok(definition),
            _ => Err(RequestError::Busy(format!(
                "`{}` is in the middle of another change",
                self.name()
            ))),
        }
    }

    pub fn redefine(&mut self, definition: Definition, request: u64, wait: Option<u64>, now: Now) {
        let wait_micros = wait.unwrap_or(self.topology().message_timeout_micros);
        if self.record.plan.is_none() && self.record.has_run {
            self.keep_if_discarded(&definition);
        }
        let (record, definition) = (self.record_mut(), Some(definition));
        record.next = None;
        match record.plan {
            Some(_) => {
                let change =
                    PendingChange { definition, request, wait_micros, ..Default::default() };
                record.change = Some(change);
            }
            None => record.definition = definition,
        }
        (self.backoff, self.waiting, self.opening_since) = (None, None, now.uptime);
        self.record_request(request, false);
        self.sync_heartbeats(now);
    }

    pub fn set_goal(&mut self, goal: Goal, request: u64) -> Result<(), RequestError> {
        self.check_running()?;
        self.events.push(if goal == Goal::Pause { "deactivated" } else { "activated" }.into());
        self.record_mut().set_goal(goal);
        self.record_request(request, true);
        Ok(())
    }

    /// Drains the topology for up to `wait` microseconds, and then ends it. A second kill can only
    /// shorten the wait.
    pub fn kill(&mut self, request: u64, wait: Option<u64>, now: Now) {
        if !self.has_ended() {
            self.complete_requests(|_| true, Some("it was killed first"));
            let deadline =
                now.wall.saturating_add(wait.unwrap_or(self.topology().message_timeout_micros));
            let record = self.record_mut();
            let earlier = record.drain_until.filter(|_| record.goal() == Goal::Kill);
            record.drain_until = Some(earlier.unwrap_or(u64::MAX).min(deadline));
            (record.change, record.next, record.rewind) = (None, None, None);
            record.set_goal(Goal::Kill);
            self.waiting = None;
            self.sync_heartbeats(now);
        } else if self.record.end() == State::Failed {
            self.record.set_end(State::Killed);
        }
        self.record_request(request, true);
    }

    pub fn check_removable(&self) -> Result<(), RequestError> {
        match (self.has_ended(), self.record.is_over) {
            (_, true) => Ok(()),
            (true, _) => Err(RequestError::Busy(format!("`{}` is stopping", self.name()))),
            _ => Err(RequestError::Conflict(format!(
                "`{0}` is running; use `gale kill {0}` first",
                self.name()
            ))),
        }
    }

    /// Whether this lifecycle is a placeholder for a record that could not be read, and so must not
    /// be stored over that record.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    fn check_replaceable(&self, mode: Mode) -> Result<(), RequestError> {
        let name = self.name();
        if !self.has_ended() {
            let help = "use `--update` to change it, or kill it first";
            let state = if self.record.has_started { "running" } else { "waiting to start" };
            return Err(RequestError::Conflict(format!("`{name}` is already {state}; {help}")));
        }
        self.check_removable()?;
        match mode {
            Mode::Resume if self.is_damaged => Err(RequestError::Conflict(format!(
                "`{name}` cannot resume, because what was stored for it is damaged; use `--fresh`"
            ))),
            Mode::New if self.record.has_run => Err(RequestError::Conflict(format!(
                "`{name}` has run before; use `--resume` to go on from where it stopped, or \
                 `--fresh` to start again"
            ))),
            _ => Ok(()),
        }
    }

    fn check_running(&self) -> Result<(), RequestError> {
        let state = match self.record.goal() {
            _ if self.has_ended() => self.record.end().name(),
            Goal::Kill => "being killed",
            Goal::Run | Goal::Pause => return Ok(()),
        };
        let help = "`gale submit --resume` starts it again";
        Err(RequestError::Conflict(format!("`{}` is {state}; {help}", self.name())))
    }

    fn name(&self) -> &str {
        &self.topology().name
    }

    pub(super) fn record_request(&mut self, request: u64, is_done: bool) {
        let outcomes = &mut self.record_mut().outcomes;
        if outcomes.len() >= MAX_OUTCOMES {
            outcomes.remove(outcomes.iter().position(|outcome| outcome.is_done).unwrap_or(0));
        }
        outcomes.push(Outcome { request, is_done, error: None });
    }
}
