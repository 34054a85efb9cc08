//! The spout, the sink and the bolt in between that the simulation adds to the real built-ins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_operator::{
    Bolt, Catalogue, CaughtUp, Committer, Declaration, Description, Fault, Inputs, Kind, Next,
    OpenContext, Operator, Output, Positions, Refusals, Refused, Role, SinkWriter, SplitChange,
    SplitState, Splitting, Spout, async_trait,
};
use gale_tuple::abi::{Anchors, Offspring};
use gale_tuple::{Field, Reader, Row, Time, Value};
use tokio::time::{Instant, sleep};

use super::external::{ExternalSystems, PARTITIONS, Part, Record};
use super::refusals::is_refused;
use super::spilling::Tally;

pub const LIVE_COUNT: i64 = 300;

pub fn catalogue(external: &ExternalSystems) -> Catalogue {
    let mut catalogue = Catalogue::default();
    gale_builtins::register(&mut catalogue);
    let spouts = ["log", "live"].map(|name| (Role::Spout, name));
    let bolts =
        ["stall", "tally", "sink", "steady", "picky", "hasty"].map(|name| (Role::Bolt, name));
    for (role, name) in spouts.into_iter().chain(bolts) {
        catalogue.add(role, name, Simulated(name, external.clone()));
    }
    catalogue
}

struct Simulated(&'static str, ExternalSystems);

#[async_trait]
impl Kind for Simulated {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let emits = match self.0 {
            "log" | "live" => declared.emits.map(Into::into),
            "stall" => declared.inputs.first().map(|input| input.fields.clone()),
            "tally" => Some(["key", "count"].map(Field::any).into()),
            _ => None,
        };
        let state_shape = (self.0 == "tally").then(|| "tally".into());
        let commits_once = emits.is_none().then_some(self.0 != "hasty");
        Description { emits, commits_once, state_shape, ..Description::default() }
    }

    async fn open(
        &self,
        OpenContext { setup, state, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let external = self.1.clone();
        Ok(match self.0 {
            "log" => {
                let own = (setup.task as usize..PARTITIONS).step_by(setup.tasks as usize);
                let offsets = own.map(|partition| (partition, 0)).collect();
                Operator::Spout(Box::new(Log { external, offsets, changes: None }))
            }
            "stall" => Operator::Bolt(Box::new(Stall(external))),
            "tally" => Operator::Bolt(Box::new(Tally::new(state.as_ref().unwrap()))),
            "live" => Operator::Spout(Box::new(Live(0))),
            name => {
                let id = external.lock().rng.u64(..);
                Operator::Bolt(Box::new(Sink { external, staged: Vec::new(), id, name }))
            }
        })
    }
}

/// A spout that, like Kafka's consumer, falls silent in an outage and then works off one partition
/// at a time.
struct Log {
    external: ExternalSystems,
    offsets: BTreeMap<usize, usize>,
    changes: Option<Vec<SplitChange>>,
}

impl Log {
    /// What a partition has by now that has not been emitted, up to `max` records.
    fn unread(&self, partition: usize, max: usize) -> Vec<Record> {
        let systems = self.external.lock();
        let rest = systems.log[partition][self.offsets[&partition]..].iter().take(max);
        rest.take_while(|record| record.written <= systems.start.elapsed()).cloned().collect()
    }

    fn state_of(&self, partition: usize) -> SplitChange {
        let has_ended = self.offsets[&partition] == self.external.lock().log[partition].len();
        (partition.to_string().into(), if has_ended { SplitState::Ended } else { SplitState::Open })
    }
}

#[async_trait]
impl Spout for Log {
    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        for (partition, offset) in &mut self.offsets {
            *offset =
                saved.get(&partition.to_string()).and_then(Value::as_int).unwrap_or(0) as usize;
        }
        self.changes = Some(self.offsets.keys().map(|it| self.state_of(*it)).collect());
        Ok(())
    }

    fn positions(&self) -> Positions {
        self.offsets
            .iter()
            .map(|(it, offset)| (it.to_string(), Value::Int(*offset as i64)))
            .collect()
    }

    fn splitting(&self) -> Splitting {
        Splitting::Partitions
    }

    fn split_changes(&mut self) -> Option<Vec<SplitChange>> {
        self.changes.take()
    }

    fn caught_up(&self, split: &str) -> CaughtUp {
        match split.parse() {
            Ok(it) if !self.external.is_down(Part::Log) && self.unread(it, 1).is_empty() => {
                CaughtUp::At(Instant::now().into_std())
            }
            _ => CaughtUp::No,
        }
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        if self.changes.is_some() {
            return Ok(Next::More);
        }
        if self.offsets.keys().all(|it| self.state_of(*it).1 == SplitState::Ended) {
            return Ok(Next::Ended);
        }
        let mut unread = self.offsets.keys().map(|it| (*it, self.unread(*it, max)));
        let found =
            unread.find(|(_, records)| !records.is_empty() && !self.external.is_down(Part::Log));
        let Some((partition, records)) = found else { return Ok(Next::Idle) };
        self.offsets.entry(partition).and_modify(|offset| *offset += records.len());
        for Record { time, key, groups, .. } in records {
            out.emit(0, Anchors::None, (Time(time), key, groups));
        }
        let change = self.state_of(partition);
        (out.split, self.changes) = (Some(Arc::clone(&change.0)), Some(vec![change]));
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        sleep(Duration::from_millis(10)).await;
    }
}

/// A spout that, like a socket, has each number only once and has no position.
struct Live(i64);

#[async_trait]
impl Spout for Live {
    async fn next(&mut self, _: usize, out: &mut Output) -> Result<Next, Fault> {
        if self.0 == LIVE_COUNT {
            return Ok(Next::Ended);
        }
        out.emit(0, Anchors::None, (Time(self.0),));
        self.0 += 1;
        Ok(Next::Idle)
    }

    async fn ready(&mut self) {
        sleep(Duration::from_millis(10)).await;
    }
}

/// Holds its inputs up now and then, so that they overtake each other, and checks each watermark.
struct Stall(ExternalSystems);

#[async_trait]
impl Bolt for Stall {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        self.0.stall(Duration::from_millis(200)).await;
        for stamp in
            inputs.stamps.iter().filter(|it| it.time >= it.watermark && !it.lineage.is_future())
        {
            assert!(
                stamp.time >= inputs.watermark,
                "the watermark {} has passed {stamp:?}",
                inputs.watermark
            );
        }
        out.for_each(inputs, |_, _| Ok(Offspring::ITSELF));
        Ok(())
    }
}

/// Commits each piece once, by a marker, as the real sinks do.
///
/// `picky` and `hasty` refuse some rows. `hasty` keeps no commit marker, and discards the rows that it
/// accepts. `steady` is never down, and waits for its commits as the `file` bolt does.
#[derive(Clone)]
struct Sink {
    external: ExternalSystems,
    staged: Vec<u8>,
    /// The marker of the next piece.
    id: u64,
    name: &'static str,
}

#[async_trait]
impl Bolt for Sink {
    async fn process(&mut self, inputs: &Inputs<'_>, _: &mut Output) -> Result<(), Fault> {
        self.staged.extend_from_slice(inputs.rows);
        Ok(())
    }

    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        Some(self)
    }
}

impl SinkWriter for Sink {
    fn staged_bytes(&self) -> usize {
        self.staged.len()
    }

    fn take_staged(&mut self) -> Vec<u8> {
        let id = std::mem::replace(&mut self.id, self.external.lock().rng.u64(..));
        [&id.to_le_bytes()[..], &std::mem::take(&mut self.staged)].concat()
    }

    fn copy_staged(&mut self) -> Option<Vec<u8>> {
        (!self.waits_for_commits()).then(|| [&self.id.to_le_bytes()[..], &self.staged].concat())
    }

    fn waits_for_commits(&self) -> bool {
        self.name == "steady"
    }

    fn committer(&mut self) -> Box<dyn Committer> {
        Box::new(self.clone())
    }
}

#[async_trait]
impl Committer for Sink {
    /// A commit that fails may have been made all the same.
    async fn commit(&mut self, staged: Bytes) -> Result<Refusals, Fault> {
        self.external.stall(Duration::from_millis(100)).await;
        let commit_time = self.external.lock().commit_time;
        sleep(commit_time).await;
        let (id, rows) = staged.split_first_chunk().unwrap();
        let is_down = self.name != "steady" && self.external.is_down(Part::Sink);
        let (systems, is_atomic) = (&mut *self.external.lock(), self.name != "hasty");
        let is_committed = systems.committed.contains_key(&u64::from_le_bytes(*id));
        if self.may_refuse() && !is_down && !is_committed {
            let (mut reader, mut rest, mut records) = (Reader::new(rows), id.to_vec(), Vec::new());
            while let Ok(row) = reader.skip() {
                let Time(n) = Row(row).get(0).unwrap();
                if is_refused(n) {
                    let (destination, error, raw) = Default::default();
                    let parts = vec![("n".into(), n.into())];
                    records.push(Refused { destination, error, parts, raw });
                } else {
                    rest.extend(row);
                }
            }
            if !records.is_empty() {
                return Ok(Refusals { records, rest: is_atomic.then_some(rest) });
            }
        }
        if is_atomic && !is_committed && (!is_down || (!self.may_refuse() && systems.rng.bool())) {
            systems.committed.insert(u64::from_le_bytes(*id), rows.into());
        }
        if is_down { Err(Fault::Retry("the sink is down".into())) } else { Ok(Refusals::default()) }
    }

    fn may_refuse(&self) -> bool {
        matches!(self.name, "picky" | "hasty")
    }
}
