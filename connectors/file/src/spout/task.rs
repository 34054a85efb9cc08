//! One task of the `file` spout, which emits what the reader thread decodes and keeps the position.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use gale_formats::Format;
use gale_operator::{
    CaughtUp, Fault, Next, OpenContext, Output, PositionStore, Positions, RateLimiter, SplitChange,
    Splitting, Spout, async_trait,
};
use tokio::sync::mpsc::error::TryRecvError;
use tokio::sync::mpsc::{Receiver, channel};

use super::bucket::Objects;
use super::chunk::{Chunk, EventSender, ReaderEvent};
use super::config::ReadConfig;
use super::input::Source;
use super::listing::Listing;
use super::position::entry::Entry;
use super::position::journal::Journal;
use super::position::{FilePosition, ShardAssignment, StripedPosition};
use super::prepare::prepare;
use super::reader::{Progress, Reader};
use super::rewind::{Stop, check_files, check_objects};
use super::{Settings, settings};
use crate::STANDARD_STREAM;

/// One call of `next` stops at about this many bytes, however many tuples were asked for.
const CALL_BYTES: usize = 256 << 10;

/// One call of `next` takes at most this many events from the reader thread.
const CALL_EVENTS: usize = 256;

const CHUNKS_AHEAD: usize = 8;

fn unreadable(name: &str, error: &io::Error) -> Fault {
    Fault::Fatal(format!("cannot read {name}: {error}"))
}

enum ReaderState {
    /// Nothing is read until the topology runs, since standard input cannot be put back.
    Unstarted(Box<ReadConfig>),
    Reading(Receiver<ReaderEvent>),
    Ended,
}

pub struct FileSpout {
    reader_state: ReaderState,
    schedule: RateLimiter,
    /// The event that `ready` received.
    arrived: Option<ReaderEvent>,
    chunk: Chunk,
    /// How much of the chunk's rows has been emitted.
    offset: usize,
    split: String,
    assignment: ShardAssignment,
    progress: Progress,
    store: Option<Arc<dyn PositionStore>>,
    splitting: Splitting,
    /// The changes to a folder's splits that the engine has not taken yet.
    changes: Option<Vec<SplitChange>>,
    /// The last moment at which the followed files held nothing beyond what has now been emitted.
    caught_up: Option<Instant>,
    /// Where [`Spout::stop_at`] has told the task to stop.
    stop: Option<Stop>,
}

impl FileSpout {
    pub fn open(opening: &OpenContext) -> Result<Self, Fault> {
        let OpenContext { setup, gate, event_time_field, position_store, .. } = opening;
        let (Settings { path, decoding, follows, repeat, limit, per_second, s3 }, options) =
            settings(&setup.options);
        options.finish_opening()?;
        // Event time and a rate apply to the input as a whole, so with either, one task reads
        // everything.
        let is_whole = event_time_field.is_some() || per_second.is_some();
        let tasks = if is_whole { 1 } else { setup.tasks as usize };
        let (assignment, fields) =
            (ShardAssignment { task: setup.task as usize, tasks }, setup.streams[0].fields.clone());
        let time_field = fields.iter().position(|it| Some(&it.name) == event_time_field.as_ref());
        let has_format = decoding.format != Format::Lines || setup.options.get("format").is_some();
        let is_bucket = crate::store::is_bucket(path);
        let objects =
            is_bucket.then(|| Objects::open(path, &s3, gate, follows, has_format)).transpose()?;
        // An object never grows, so each is read as a finished file.
        let follows = follows && !is_bucket;
        let config = Listing::of(path, gate).and_then(|listing| {
            let (name, gate) = (path.into(), gate.clone());
            prepare(
                ReadConfig {
                    name,
                    listing,
                    objects,
                    source: None,
                    decoding,
                    fields,
                    time_field,
                    follows,
                    repeat,
                    limit,
                    assignment,
                    gate,
                },
                has_format,
            )
        });
        let mut config = config.map_err(|error| unreadable(path, &error))?;
        config
            .iter_mut()
            .filter(|_| path == STANDARD_STREAM)
            .for_each(|config| config.name = "stdin".into());
        let has_file_splits = config.as_ref().is_some_and(ReadConfig::has_file_splits);
        Ok(Self {
            splitting: if has_file_splits { Splitting::Files } else { Splitting::Whole },
            changes: None,
            caught_up: None,
            stop: None,
            assignment: config.as_ref().map_or(assignment, |config| config.assignment),
            reader_state: config
                .map_or(ReaderState::Ended, |config| ReaderState::Unstarted(config.into())),
            schedule: RateLimiter::new(per_second),
            arrived: None,
            chunk: Chunk::default(),
            offset: 0,
            split: if is_bucket {
                path.into()
            } else {
                gate.absolute(path).to_string_lossy().into()
            },
            progress: Progress::None,
            store: position_store.clone(),
        })
    }

    fn restore(&self, saved: &Positions) -> Result<Progress, Fault> {
        let ReaderState::Unstarted(config) = &self.reader_state else { return Ok(Progress::None) };
        let (split, assignment) = (&self.split, self.assignment);
        let progress = match (&config.listing, &config.source) {
            (_, Some(Source::Stdin | Source::Pipe(_))) => Ok(Progress::None),
            (Listing::File(_), Some(_)) => StripedPosition::restore(split, assignment, saved)
                .and_then(|striped| config.check(&striped).map(|()| Progress::File(striped))),
            (Listing::File(path), None) if config.objects.is_none() => {
                Journal::of_file(split, path, saved).map(|it| Progress::Files(it.into()))
            }
            _ => Journal::of_folder(split, assignment, saved).map(|it| Progress::Files(it.into())),
        };
        progress.map_err(|error| unreadable(&config.name, &error))
    }

    /// How many of the chunk's records may be emitted.
    fn records_to_emit(&self) -> usize {
        self.stop.as_ref().map_or(self.chunk.records.len(), |stop| stop.records_before(&self.chunk))
    }

    fn is_at_stop(&self) -> bool {
        !self.chunk.records.is_empty() && self.records_to_emit() == 0
    }

    /// Records how far the chunk's file has been emitted.
    fn advance(&mut self, position: FilePosition) {
        match (&mut self.progress, &self.chunk.entry) {
            (Progress::File(striped), _) => striped.position = position,
            (Progress::Files(journal), Some((key, entry))) => {
                journal.apply((*key, Some(Entry { position, ..entry.clone() })));
            }
            _ => {}
        }
    }

    /// Handles the reader thread's next event, if one has come, and starts the thread if need be.
    fn refill(&mut self) -> Result<Next, Fault> {
        self.reader_state = match std::mem::replace(&mut self.reader_state, ReaderState::Ended) {
            ReaderState::Unstarted(config) => {
                let ((sender, event), name) = (channel(CHUNKS_AHEAD), config.name.clone());
                Reader::spawn(
                    *config,
                    self.progress.clone(),
                    self.store.clone(),
                    EventSender::new(sender),
                )
                .map_err(|error| unreadable(&name, &error))?;
                ReaderState::Reading(event)
            }
            started => started,
        };
        let ReaderState::Reading(event) = &mut self.reader_state else { return Ok(Next::Ended) };
        match self.arrived.take().map_or_else(|| event.try_recv(), Ok) {
            Ok(ReaderEvent::Chunk(chunk)) => {
                (self.chunk, self.offset) = (chunk, 0);
                if self.chunk.records.is_empty() {
                    self.advance(self.chunk.position);
                }
            }
            Ok(ReaderEvent::Changes(changes)) => {
                if let Progress::Files(journal) = &mut self.progress {
                    changes.into_iter().for_each(|change| journal.apply(change));
                }
            }
            Ok(ReaderEvent::JournalStored(blobs)) => {
                if let Progress::Files(journal) = &mut self.progress {
                    journal.replace_with(&blobs);
                }
            }
            Ok(ReaderEvent::Splits(changes)) => {
                self.changes.get_or_insert_default().extend(changes)
            }
            Ok(ReaderEvent::CaughtUp(moment)) => self.caught_up = Some(moment),
            Ok(ReaderEvent::Outage(cause)) => return Err(Fault::Retry(cause)),
            Ok(ReaderEvent::End(result)) => {
                self.reader_state = result.map(|()| ReaderState::Ended).map_err(Fault::Fatal)?
            }
            Err(TryRecvError::Empty) => return Ok(Next::Idle),
            Err(TryRecvError::Disconnected) => {
                return Err(Fault::Fatal("the thread that reads its files has died".into()));
            }
        }
        Ok(Next::More)
    }

    /// Emits up to `max` records of the chunk, and counts them.
    fn emit(&mut self, max: usize, out: &mut Output) -> usize {
        let (Chunk { name, position, rows, records, unread, .. }, mut last) =
            (&mut self.chunk, None);
        let count = max.min(records.len());
        let mut left = count;
        while let Some(first) = records.front().filter(|_| left > 0) {
            let run = if first.row_bytes > 0 {
                let before = out.ends.len();
                let sizes = records.iter().take(left).map(|it| (it.line, it.row_bytes as usize));
                self.offset +=
                    out.emit_tagged(&rows[self.offset..], sizes.take_while(|it| it.1 > 0));
                out.ends.len() - before
            } else {
                let origin = if first.line > 0 {
                    format!("{name}:{}", first.line)
                } else {
                    name.to_string()
                };
                match unread.pop_front() {
                    Some((sample, error, true)) => out.too_large(&sample, origin, error),
                    Some((raw, error, false)) => out.unreadable(&raw, origin, error),
                    None => {}
                }
                1
            };
            (last, left) = (Some(records[run - 1].after), left - run);
            records.drain(..run);
        }
        let within = last.map(|cursor| FilePosition { cursor, ended_at: None, ..*position });
        let position = if records.is_empty() { Some(*position) } else { within };
        position.into_iter().for_each(|position| self.advance(position));
        count
    }
}

#[async_trait]
impl Spout for FileSpout {
    fn check(&self, saved: &Positions) -> Result<(), Fault> {
        self.restore(saved).map(drop)
    }

    async fn check_rewind(&mut self, target: &Positions, present: &Positions) -> Result<(), Fault> {
        let (Progress::Files(target), Progress::Files(present), ReaderState::Unstarted(config)) =
            (self.restore(target)?, self.restore(present)?, &self.reader_state)
        else {
            return Ok(());
        };
        let files = (config.listing.clone(), config.gate.clone(), config.follows);
        let checked = match config.objects.clone() {
            Some(objects) => check_objects(objects, [*target, *present], self.store.clone()).await,
            None => check_files(files, [*target, *present], self.store.clone()).await,
        };
        checked.map_err(|error| unreadable(&self.split, &error))
    }

    /// The files of a followed folder grow side by side, so one may pass its stop before another
    /// reaches its own.
    fn can_stop(&self) -> bool {
        let ReaderState::Unstarted(config) = &self.reader_state else { return true };
        let follows_objects = config.objects.as_ref().is_some_and(|it| it.interval.is_some());
        !(follows_objects || (config.follows && matches!(config.listing, Listing::Folder(..))))
    }

    async fn stop_at(&mut self, stop: &Positions) -> Result<(), Fault> {
        let stop = Stop::at(self.restore(stop)?, self.store.clone()).await;
        stop.map(|stop| self.stop = Some(stop)).map_err(|error| unreadable(&self.split, &error))
    }

    fn has_stopped(&self) -> bool {
        self.is_at_stop()
            || self.caught_up.is_some()
            || matches!(self.reader_state, ReaderState::Ended)
    }

    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        self.progress = self.restore(saved)?;
        let is_own = |name: &String| {
            name.strip_prefix(&self.split).is_some_and(|it| it.is_empty() || it.starts_with('#'))
        };
        let has_position = !matches!(self.progress, Progress::None);
        if let Some(other) =
            saved.keys().next().filter(|_| has_position && !saved.keys().any(is_own))
        {
            tracing::warn!(
                "{} is read from its start: the saved position is in {other}",
                self.split
            );
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        match &self.progress {
            Progress::None => Positions::new(),
            Progress::File(striped) => striped.save(&self.split, self.assignment),
            Progress::Files(journal) => journal.save(&self.split),
        }
    }

    fn splitting(&self) -> Splitting {
        self.splitting
    }

    fn split_changes(&mut self) -> Option<Vec<SplitChange>> {
        self.changes.take()
    }

    fn caught_up(&self, _: &str) -> CaughtUp {
        // A pipe cannot be asked how much it has, and only blocks its reader when it has nothing.
        let is_pipe = matches!(self.progress, Progress::None);
        match self.caught_up {
            // An idle split could move the watermark past where it was when the spout was at its stop.
            _ if self.stop.is_some() => CaughtUp::No,
            Some(moment) => CaughtUp::At(moment),
            None if is_pipe && self.chunk.records.is_empty() => CaughtUp::WhenIdle,
            None => CaughtUp::No,
        }
    }

    fn unpause(&mut self) {
        self.schedule.restart();
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let due = self.schedule.due_count(max);
        out.due = self.schedule.next_due();
        let (mut count, mut refills, mut next) = (0, 0, Next::More);
        while next == Next::More && count < due && out.rows.len() < CALL_BYTES {
            if self.chunk.records.is_empty() {
                // A long run of empty or deleted files must not keep the task from its other work.
                refills += 1;
                if refills > CALL_EVENTS {
                    break;
                }
                next = self.refill()?;
                // The engine takes the changes after the tuples of this call.
                if self.changes.is_some() {
                    break;
                }
                continue;
            }
            if self.is_at_stop() {
                next = Next::Idle;
                break;
            }
            // An output has a single origin, so the call ends at a new file. It also ends after
            // dead letters, to bound their size.
            let has_letters = out.ends.len() < count;
            if has_letters
                || *out.origin.get_or_insert_with(|| self.chunk.name.clone()) != self.chunk.name
            {
                break;
            }
            out.split.clone_from(&self.chunk.split);
            count += self.emit(self.records_to_emit().min(due - count), out);
        }
        self.schedule.count_sent(count);
        Ok(if next == Next::More && count == due && due < max { Next::Idle } else { next })
    }

    async fn ready(&mut self) {
        if self.is_at_stop() {
            return std::future::pending().await;
        }
        if let ReaderState::Reading(event) = &mut self.reader_state
            && self.chunk.records.is_empty()
            && self.arrived.is_none()
        {
            self.arrived = event.recv().await;
        }
        self.schedule.wait().await;
    }
}
