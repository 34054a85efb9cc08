//! One task of the `kafka` spout. It emits the rows that the reader thread has decoded.

use std::collections::BTreeSet;

use gale_operator::{
    CaughtUp, Fault, Next, Output, Positions, Safety, SplitChange, SplitState, Splitting, Spout,
    async_trait,
};
use gale_tuple::abi::Action;
use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::TryRecvError;

use super::lag::LatestEnds;
use super::offset_committer::CommitHandle;
use super::position::{Partition, Position};
use super::reader::{Assignment, Chunk, Event};
use super::rewind::RewindCheck;
use super::topic_pattern::HAS_RUN;
use crate::thread_has_stopped;

pub struct KafkaSpout {
    /// Passes the saved positions to the discovery thread. Dropping this sender ends that thread.
    starter: std::sync::mpsc::Sender<Positions>,
    events: Receiver<Event>,
    commits: CommitHandle,
    ends: LatestEnds,
    has_end: bool,
    /// The positions to report until the task has partitions.
    starts: Positions,
    /// This is `None` until the brokers have listed the partitions.
    partitions: Option<Vec<Partition>>,
    /// The changes to splits that the engine has not taken yet.
    changes: Option<Vec<SplitChange>>,
    /// An event that has been received but not finished, and how many of its rows have been
    /// emitted.
    pending: Option<Event>,
    emitted: usize,
    rewind_check: Option<RewindCheck>,
    /// The positions of [`Spout::stop_at`]. Later messages are fetched and dropped.
    stops: Option<Positions>,
}

impl KafkaSpout {
    pub fn new(
        starter: std::sync::mpsc::Sender<Positions>,
        events: Receiver<Event>,
        commits: CommitHandle,
        ends: LatestEnds,
        has_end: bool,
        starts: Positions,
        rewind_check: Option<RewindCheck>,
    ) -> Self {
        Self {
            starter,
            events,
            commits,
            ends,
            has_end,
            starts,
            partitions: None,
            changes: None,
            pending: None,
            emitted: 0,
            rewind_check,
            stops: None,
        }
    }

    fn emit(&mut self, mut chunk: Chunk, max: usize, out: &mut Output) -> Result<(), Fault> {
        let partition = self.partitions.as_mut().and_then(|all| all.get_mut(chunk.partition));
        let partition = partition.ok_or_else(thread_has_stopped)?;
        if let Some(stop) = self.stops.as_ref().map(|stops| stop_of(partition, stops))
            && chunk.next_offset > stop
        {
            chunk.ends.retain(|(offset, _)| *offset < stop);
            (chunk.unreadable, chunk.next_offset) = (None, stop.max(partition.position.offset));
        }
        (out.origin, out.split) = (Some(partition.split.clone()), Some(partition.split.clone()));
        let (done, left) = chunk.ends.split_at(self.emitted);
        let (now, later) = left.split_at(max.min(left.len()));
        let start = done.last().map_or(0, |(_, end)| *end);
        let sizes = now
            .iter()
            .scan(start, |at, &(offset, end)| Some((offset, end - std::mem::replace(at, end))));
        out.emit_tagged(&chunk.rows[start..], sizes);
        if let Some(&(offset, _)) = later.first() {
            (partition.position.offset, self.emitted) = (offset, self.emitted + now.len());
            self.pending = Some(Event::Chunk(chunk));
        } else {
            out.actions.extend(chunk.unreadable.take().map(|it| Action::Unreadable(Box::new(it))));
            (partition.position.offset, self.emitted) = (chunk.next_offset, 0);
        }
        if partition.position.has_ended() {
            self.changes.get_or_insert_default().push(state_of(partition));
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        let have_ended = |all: &Vec<Partition>| all.iter().all(|it| it.position.has_ended());
        self.has_end && self.partitions.as_ref().is_some_and(have_ended)
    }
}

/// The first offset that is not to be emitted.
fn stop_of(partition: &Partition, stops: &Positions) -> i64 {
    stops.get(&*partition.split).and_then(Position::restore).map_or(0, |stop| stop.offset)
}

fn state_of(Partition { split, position, .. }: &Partition) -> SplitChange {
    (split.clone(), if position.has_ended() { SplitState::Ended } else { SplitState::Open })
}

#[async_trait]
impl Spout for KafkaSpout {
    async fn check_rewind(&mut self, target: &Positions, present: &Positions) -> Result<(), Fault> {
        let Some(check) = self.rewind_check.take() else { return Ok(()) };
        check.run(target.clone(), present.clone()).await
    }

    fn can_stop(&self) -> bool {
        true
    }

    async fn stop_at(&mut self, stop: &Positions) -> Result<(), Fault> {
        self.stops = Some(stop.clone());
        Ok(())
    }

    fn has_stopped(&self) -> bool {
        self.stops.as_ref().zip(self.partitions.as_ref()).is_some_and(|(stops, all)| {
            all.iter().all(|it| it.position.has_ended() || it.position.offset >= stop_of(it, stops))
        })
    }

    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        let topic_of = |split: &str| split.rsplit_once('/').map(|(topic, _)| topic.to_owned());
        let known = BTreeSet::from_iter(saved.keys().map(|split| topic_of(split)));
        self.starts.retain(|split, _| split == HAS_RUN || !known.contains(&topic_of(split)));
        // Once the spout has run, a topic with no position is new, and not one to skip to the end of.
        if saved.contains_key(HAS_RUN) {
            self.starts.retain(|split, _| split == HAS_RUN);
        }
        self.starter.send(saved.clone()).map_err(|_| thread_has_stopped())
    }

    fn positions(&self) -> Positions {
        let Some(partitions) = &self.partitions else { return self.starts.clone() };
        let has_run = self.starts.get(HAS_RUN).map(|it| (HAS_RUN.into(), it.clone()));
        partitions
            .iter()
            .map(|it| (it.split.to_string(), it.position.save()))
            .chain(has_run)
            .collect()
    }

    fn lag(&self) -> Option<u64> {
        Some(self.ends.lag(self.partitions.as_deref().unwrap_or_default()))
    }

    fn wants_confirmed(&self) -> bool {
        true
    }

    async fn confirm(&mut self, positions: &Positions, safety: Safety) {
        self.commits.confirm(positions, safety).await;
    }

    fn splitting(&self) -> Splitting {
        Splitting::Partitions
    }

    fn split_changes(&mut self) -> Option<Vec<SplitChange>> {
        self.changes.take()
    }

    fn caught_up(&self, split: &str) -> CaughtUp {
        let partition = self.partitions.iter().flatten().find(|it| &*it.split == split);
        // An idle split could move the watermark past where it was when the spout was at its stop.
        let partition = partition.filter(|_| self.stops.is_none());
        partition.map_or(CaughtUp::No, |partition| self.ends.caught_up(partition))
    }

    /// One call emits the messages of only one partition, because an output has a single origin.
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        if self.has_ended() {
            return Ok(Next::Ended);
        }
        if self.has_stopped() {
            return Ok(Next::Idle);
        }
        match self.pending.take().map_or_else(|| self.events.try_recv(), Ok) {
            Ok(Event::Assigned(Assignment { partitions, gone })) => {
                let gone = gone.into_iter().map(|split| (split, SplitState::Ended));
                let changes = gone.chain(partitions.iter().map(state_of));
                self.changes.get_or_insert_default().extend(changes);
                self.partitions.get_or_insert_default().extend(partitions);
            }
            Ok(Event::Chunk(chunk)) => self.emit(chunk, max, out)?,
            Ok(Event::Fault(fault)) => return Err(fault),
            Err(TryRecvError::Empty) => return Ok(Next::Idle),
            Err(TryRecvError::Disconnected) => return Err(thread_has_stopped()),
        }
        Ok(if self.has_ended() { Next::Ended } else { Next::More })
    }

    async fn ready(&mut self) {
        if self.has_stopped() {
            return std::future::pending().await;
        }
        if self.pending.is_none() {
            self.pending = self.events.recv().await;
        }
    }
}
