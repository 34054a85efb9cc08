//! The partial matches of one key, and the tuples that they have taken.

use std::cmp::Reverse;
use std::collections::VecDeque;

use gale_expr::Rows;
use gale_tuple::{DecodeError, EncodeRow, Reader, write};

use super::automaton::Edges;
use crate::timed::{Event, Kept};

#[derive(Default)]
pub struct Track {
    /// In order, from the first that a run has. They are numbered from `first`.
    events: VecDeque<Event>,
    first: u64,
    event_bytes: usize,
    /// In the order in which they began.
    pub runs: Vec<Run>,
}

/// A partial match.
#[derive(Clone, Default)]
pub struct Run {
    /// The number of each tuple, and the step that took it.
    pub taken: Vec<(u64, u8)>,
    /// How many of them the last stage has.
    pub count: usize,
    /// The ways in which it can still go on.
    pub open: Edges,
}

impl Run {
    pub fn first(&self) -> u64 {
        self.taken.first().map_or(0, |(number, _)| *number)
    }

    pub fn last(&self) -> u64 {
        self.taken.last().map_or(0, |(number, _)| *number)
    }

    /// Of matches that are complete at one moment, the least goes first.
    pub fn rank(&self) -> (u64, Reverse<usize>, &[(u64, u8)]) {
        (self.first(), Reverse(self.taken.len()), &self.taken)
    }
}

impl Track {
    /// The number of the next tuple.
    pub fn next(&self) -> u64 {
        self.first + self.events.len() as u64
    }

    pub fn event(&self, number: u64) -> &Event {
        &self.events[(number - self.first) as usize]
    }

    /// The time of its last tuple.
    pub fn latest(&self) -> i64 {
        self.events.back().map_or(i64::MIN, |event| event.stamp.time)
    }

    /// One track with the runs of both, and all their tuples in order of time.
    pub fn merge(self, other: Self) -> Self {
        let (mut events, mut merged) = (Vec::new(), Self::default());
        for track in [self, other] {
            for mut run in track.runs {
                run.taken.iter_mut().for_each(|it| it.0 = it.0 - track.first + events.len() as u64);
                merged.runs.push(run);
            }
            events.extend((events.len()..).zip(track.events));
        }
        events.sort_by_key(|(_, event)| event.stamp.time);
        let mut numbers = vec![0; events.len()];
        for (index, event) in events {
            numbers[index] = merged.next();
            merged.push(event);
        }
        let taken = merged.runs.iter_mut().flat_map(|run| &mut run.taken);
        taken.for_each(|(number, _)| *number = numbers[*number as usize]);
        merged.runs.sort_by_key(Run::first);
        merged
    }

    pub fn push(&mut self, event: Event) {
        self.event_bytes += size_of::<Event>() + event.bytes();
        self.events.push_back(event);
    }

    /// The tuples that a [record](super::steps::Steps::records) stands for.
    pub fn rows(&self, run: &Run, record: usize) -> Rows<'_> {
        let row = |(number, _): &(u64, u8)| &*self.event(*number).row;
        match record.checked_sub(1) {
            None => run.taken.last().map(row).into_iter().collect(),
            Some(step) => {
                run.taken.iter().filter(|it| usize::from(it.1) == step).map(row).collect()
            }
        }
    }

    /// Forgets the tuples from before the oldest run.
    pub fn trim(&mut self) {
        let needed = self.runs.first().map_or(self.next(), Run::first);
        while self.first < needed
            && let Some(event) = self.events.pop_front()
        {
            self.first += 1;
            self.event_bytes -= size_of::<Event>() + event.bytes();
        }
    }
}

impl Kept for Track {
    fn save(&self, out: &mut Vec<u8>) {
        (self.events.len() as i64, self.runs.len() as i64).encode_fields(out);
        self.events.iter().for_each(|event| event.save(out));
        for Run { taken, count, open } in &self.runs {
            (*count as i64, *open as i64, taken.len() as i64).encode_fields(out);
            for (number, step) in taken {
                write::int(out, (number - self.first) as i64);
                write::int(out, (*step).into());
            }
        }
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (mut track, events, runs) =
            (Self::default(), reader.read::<usize>()?, reader.read::<usize>()?);
        (0..events).try_for_each(|_| Event::load(reader).map(|event| track.push(event)))?;
        for _ in 0..runs {
            let (count, open, length) =
                (reader.read()?, reader.read::<i64>()?, reader.read::<usize>()?);
            let taken = (0..length)
                .map(|_| Ok((reader.read::<i64>()? as u64, reader.read::<i64>()? as u8)));
            track.runs.push(Run {
                taken: taken.collect::<Result<_, _>>()?,
                count,
                open: open as Edges,
            });
        }
        Ok(track)
    }

    fn bytes(&self) -> usize {
        let runs = self.runs.iter().map(|run| size_of::<Run>() + size_of_val(&run.taken[..]));
        self.event_bytes + runs.sum::<usize>()
    }
}
