//! The `pattern` bolt.
//!
//! Ledger 1 has the tuples that wait for the watermark, so that each key's are matched in order.
//! Ledger 2 has a [`Track`] for each key with partial matches.

mod automaton;
mod matcher;
mod steps;
mod track;

use gale_expr::{Frame, Projection, Scope};
use gale_operator::{Bolt, Fault, Opening, Options, Output, Stamp};
use gale_state::State;
use gale_tuple::abi::Stream;
use gale_tuple::{DecodeError, Field, Reader, Time, Type, Value, write};
use smallvec::SmallVec;

use self::matcher::{Found, Matcher};
use self::steps::Steps;
use self::track::{Run, Track};
use crate::emit::{dead_letter_at, emit_at};
use crate::inputs::spelt;
use crate::plan::{Given, Keeps, Plan};
use crate::time::duration::{micros, seconds};
use crate::time::{TimeDomain, has_reader};
use crate::timed::{Arrival, Event, Kept, Key, Ledger, Logic, Name, Timing};

const DROPPED: &str = "dropped";
const DROPPED_STREAM: u32 = 2;
const BOUNDS: [&str; 2] = ["match_start", "match_end"];

pub struct Pattern {
    matcher: Matcher,
    /// The key and the bounds of a match.
    head: Vec<Field>,
    projection: Projection,
    /// Those and every step.
    whole: Projection,
    timing: Timing,
    waiting: Ledger<Waiting>,
    tracks: Ledger<Track>,
    id: String,
    is_dropped_read: bool,
    /// The option `capped: drop`.
    drops_capped: bool,
}

struct Waiting {
    input: usize,
    event: Event,
}

impl Kept for Waiting {
    fn save(&self, out: &mut Vec<u8>) {
        write::int(out, self.input as i64);
        self.event.save(out);
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { input: reader.read()?, event: Event::load(reader)? })
    }

    fn bytes(&self) -> usize {
        self.event.bytes()
    }
}

impl Plan for Pattern {
    const NAME: &'static str = "pattern";

    fn read(options: &mut Options<'_>, given: &Given<'_>) -> Option<Self> {
        options.require("within");
        let within = options.typed("within", "a time such as `10m`", micros);
        let overlaps = options.flag("overlap").unwrap_or(true);
        let most = |value: &Value| usize::try_from(value.as_int()?).ok().filter(|most| *most > 0);
        let most = options.typed("max_partial", "a whole number above 0", most).unwrap_or(1000);
        let timing = Timing::read(options, TimeDomain::Event, given);
        let drops_capped =
            options.choice("capped", &[("dead-letter", false), ("drop", true)]) == Some(true);
        let mut head = given.key_fields();
        // A pattern that reads another may have that one's bounds in its key.
        head.iter_mut()
            .filter(|it| BOUNDS.contains(&&*it.name))
            .for_each(|it| it.name.insert_str(0, "input_"));
        head.extend(BOUNDS.map(|name| Field::new(name, Type::Time)));
        let Some(steps) = Steps::read(options, given.inputs, [&timing.union.fields, &head]) else {
            ["fields", "add"].iter().for_each(|name| _ = options.typed(name, "", Some));
            return None;
        };
        let present = steps.stages.iter().filter(|it| !it.is_absent).flat_map(|it| &it.choices);
        let present: Vec<&str> = present.map(|step| &*steps.records[step + 1].name).collect();
        let scope = Scope { fields: &head, records: &steps.records };
        let projection = Projection::read(options, scope, &present, given.emits)?;
        let whole = Projection::usual(scope, &present);
        Some(Self {
            matcher: Matcher::new(steps, within?, overlaps, most),
            head,
            projection,
            whole,
            timing,
            waiting: Ledger::new(1),
            tracks: Ledger::new(2),
            id: String::new(),
            is_dropped_read: false,
            drops_capped,
        })
    }

    fn emits(&self) -> &[Field] {
        &self.projection.fields
    }

    fn keeps(&self) -> Option<Keeps> {
        let (steps, within) = (self.matcher.steps.shape(), seconds(self.matcher.within));
        let shape =
            format!("pattern {steps}, within {within}, {}", spelt(&self.timing.union.fields));
        let mut keeps = self.timing.keeps(shape, "");
        keeps.streams.push(Stream::new(DROPPED, self.whole.fields.clone()));
        Some(keeps)
    }

    fn open(self, opening: &Opening) -> Result<Box<dyn Bolt>, Fault> {
        let (id, is_dropped_read) =
            (opening.setup.component.clone(), has_reader(&opening.setup, DROPPED));
        self.timing.clone().open(Self { id, is_dropped_read, ..self }, opening)
    }
}

impl Pattern {
    /// Matches the next of the tuples that wait, with all others of its key and time.
    fn release(&mut self, out: &mut Output) {
        let Some((Name { key, time, .. }, _, first)) = self.waiting.take_next() else { return };
        let others: Vec<Name> =
            self.waiting.between(&key, time..=time).map(|it| it.0.clone()).collect();
        let mut all = vec![first];
        all.extend(others.iter().filter_map(|name| Some(self.waiting.take(name)?.1)));
        all.sort_by(|a, b| {
            (a.input, a.event.stamp, &a.event.row).cmp(&(b.input, b.event.stamp, &b.event.row))
        });
        let mut track = self.take_track(&key, time);
        for Waiting { input, event } in all {
            let mut found = self.matcher.feed(&mut track, input, &event);
            if let Some(error) = found.error.take() {
                dead_letter_at(&event.row, &self.timing.union.fields, time, error, out);
            }
            self.report(&key, &track, &found, time, out);
            track.trim();
        }
        self.keep(&key, track);
    }

    /// The key's partial matches that a tuple at `time` can go on with. After the watermark has gone
    /// back there may be later ones, which stay in tracks of their own until it reaches them again.
    fn take_track(&mut self, key: &Key, time: i64) -> Track {
        let reached = self.tracks.between(key, 0..=0).filter(|(_, track)| track.latest() <= time);
        let names: SmallVec<[Name; 1]> = reached.map(|(name, _)| name.clone()).collect();
        let tracks = names.iter().filter_map(|name| Some(self.tracks.take(name)?.1));
        tracks.reduce(Track::merge).unwrap_or_default()
    }

    fn expire(&mut self, out: &mut Output) {
        let Some((Name { key, .. }, due, mut track)) = self.tracks.take_next() else { return };
        let found = self.matcher.expire(&mut track);
        self.report(&key, &track, &found, due - 1, out);
        track.trim();
        self.keep(&key, track);
    }

    fn keep(&mut self, key: &Key, track: Track) {
        if let Some(due) = self.matcher.due(&track) {
            self.tracks.push(key, 0, due, track);
        }
    }

    fn report(&self, key: &[u8], track: &Track, found: &Found, now: i64, out: &mut Output) {
        found.matches.iter().for_each(|run| self.emit(0, key, (track, run), now, out));
        out.capped += found.dropped.len() as u64;
        for run in &found.dropped {
            if self.is_dropped_read {
                self.emit(DROPPED_STREAM, key, (track, run), now, out);
            } else if !self.drops_capped {
                let error = format!(
                    "its key has more partial matches than `max_partial`, {}, and this is the oldest. \
                     To go on, raise that, read `{}.{DROPPED}` or write `capped: drop`",
                    self.matcher.most_runs, self.id,
                );
                out.capped_letters.push(out.actions.len());
                self.reject_match(
                    &head_of(key, &self.head, (track, run), now),
                    (track, run),
                    now,
                    error,
                    out,
                );
            }
        }
    }

    /// Makes a dead letter of a match, with all its steps if they fit in a tuple.
    fn reject_match(
        &self,
        head: &[u8],
        (track, run): (&Track, &Run),
        now: i64,
        error: String,
        out: &mut Output,
    ) {
        let (records, mut whole) = (|record| track.rows(run, record), Vec::new());
        match self.whole.write(&mut Frame::with(head, &records), &mut whole) {
            Ok(()) => dead_letter_at(&whole, &self.whole.fields, now, error, out),
            Err(_) => dead_letter_at(head, &self.head, now, error, out),
        }
    }

    fn emit(
        &self,
        stream: u32,
        key: &[u8],
        (track, run): (&Track, &Run),
        now: i64,
        out: &mut Output,
    ) {
        let head = head_of(key, &self.head, (track, run), now);
        let records = |record| track.rows(run, record);
        let projection = if stream == 0 { &self.projection } else { &self.whole };
        match projection.write(&mut Frame::with(&head, &records), &mut out.rows) {
            Ok(()) => emit_at(Stamp { time: now, ..track.event(run.last()).stamp }, stream, out),
            Err(error) => self.reject_match(&head, (track, run), now, error, out),
        }
    }
}

/// The key and the bounds of a match that ends at `now`.
fn head_of(key: &[u8], fields: &[Field], (track, run): (&Track, &Run), now: i64) -> Vec<u8> {
    let key = gale_operator::key::restore(key, fields);
    let (mut head, mut key) = (Vec::new(), Reader::new(&key));
    write::list(&mut head, key.list().unwrap_or(0) + BOUNDS.len());
    head.extend_from_slice(key.rest());
    write::time(&mut head, Time(track.event(run.first()).stamp.time));
    write::time(&mut head, Time(now));
    head
}

impl Logic for Pattern {
    fn take(&mut self, Arrival { input, row, key, stamp, .. }: Arrival<'_>, _: &mut Output) {
        let mut wide = Vec::with_capacity(row.len());
        self.timing.union.widen(input, row, &mut wide);
        let waiting = Waiting { input, event: Event { stamp, row: wide.into() } };
        self.waiting.push(&key, stamp.time, stamp.time + 1, waiting);
    }

    fn horizon(&self) -> i64 {
        self.matcher.within + 1
    }

    fn next_due(&self) -> Option<i64> {
        self.waiting.next_due().into_iter().chain(self.tracks.next_due()).min()
    }

    /// A tuple at the last moment of a run is due with it, and goes first.
    fn close_next(&mut self, out: &mut Output) {
        if self.waiting.next_due() == self.next_due() {
            self.release(out)
        } else {
            self.expire(out)
        }
    }

    fn closes_at_the_end(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        self.waiting.bytes() + self.tracks.bytes()
    }

    fn save(&mut self, state: &mut State) {
        self.waiting.save(state);
        self.tracks.save(state);
    }

    fn load(&mut self, state: &State) -> Result<(), DecodeError> {
        self.waiting.load(state).and_then(|()| self.tracks.load(state))
    }
}
