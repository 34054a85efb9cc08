//! Runs the automaton over the tuples of one key, which come in order.

use gale_expr::Frame;
use smallvec::SmallVec;

use super::automaton::{Automaton, END, stages};
use super::steps::Steps;
use super::track::{Run, Track};
use crate::timed::Event;

pub struct Matcher {
    pub steps: Steps,
    automaton: Automaton,
    pub within: i64,
    pub overlaps: bool,
    pub most_runs: usize,
}

/// What a tuple or the passing of time has led to. Its runs can be read until the track is trimmed.
#[derive(Default)]
pub struct Found {
    pub matches: Vec<Run>,
    pub dropped: Vec<Run>,
    /// The first condition that failed for the tuple, which then counted as false.
    pub error: Option<String>,
}

impl Matcher {
    pub fn new(steps: Steps, within: i64, overlaps: bool, most_runs: usize) -> Self {
        Self { automaton: Automaton::new(&steps.stages), steps, within, overlaps, most_runs }
    }

    /// When the oldest run is out of time.
    pub fn due(&self, track: &Track) -> Option<i64> {
        track.runs.first().map(|run| self.due_of(track, run))
    }

    fn due_of(&self, track: &Track, run: &Run) -> i64 {
        track.event(run.first()).stamp.time + self.within + 1
    }

    /// Ends the runs that are due first.
    pub fn expire(&self, track: &mut Track) -> Found {
        let due = self.due(track);
        let count = track.runs.partition_point(|run| Some(self.due_of(track, run)) == due);
        let matches = track.runs.drain(..count).filter(|run| run.open & END != 0).collect();
        Found { matches: self.choose(track, matches), ..Found::default() }
    }

    pub fn feed(&self, track: &mut Track, input: usize, event: &Event) -> Found {
        let (number, mut found, mut runs) = (track.next(), Found::default(), Vec::new());
        let fresh = Run { open: 1, ..Run::default() };
        let mut is_taken = false;
        for mut run in std::mem::take(&mut track.runs).into_iter().chain([fresh]) {
            let mut fitting =
                |stage| self.fitting(stage, (input, event), track, &run, &mut found.error);
            let mut takers: SmallVec<[usize; 2]> =
                stages(run.open).filter_map(&mut fitting).collect();
            // It may also pass the tuple by, on those of its edges that allow that.
            let mut open = match self.stage_of(&run) {
                None => 0,
                Some(_) if takers.is_empty() => run.open & !self.automaton.strict,
                Some(_) => run.open & self.automaton.loose,
            };
            for (absent, edges) in
                self.stage_of(&run).map_or(&[][..], |it| self.automaton.guards(it))
            {
                if open & edges != 0 && fitting(*absent).is_some() {
                    open &= !edges;
                }
            }
            is_taken |= !takers.is_empty();
            while let Some(step) = takers.pop() {
                let is_last_use = takers.is_empty() && open == 0;
                let longer = if is_last_use { std::mem::take(&mut run) } else { run.clone() };
                self.extend(longer, (number, step), &mut runs, &mut found.matches);
            }
            runs.extend((open != 0).then_some(Run { open, ..run }));
        }
        if is_taken {
            track.push(Event { stamp: event.stamp, row: event.row.clone() });
        }
        track.runs = runs;
        found.matches = self.choose(track, found.matches);
        found.dropped.extend(track.runs.drain(..track.runs.len().saturating_sub(self.most_runs)));
        found
    }

    fn stage_of(&self, run: &Run) -> Option<usize> {
        run.taken.last().map(|(_, step)| self.steps.steps[usize::from(*step)].stage)
    }

    /// The first of the stage's steps that the tuple fits.
    fn fitting(
        &self,
        stage: usize,
        (input, event): (usize, &Event),
        track: &Track,
        run: &Run,
        error: &mut Option<String>,
    ) -> Option<usize> {
        self.steps.stages[stage].choices.iter().copied().find(|&step| {
            let (step, records) = (&self.steps.steps[step], |record| track.rows(run, record));
            step.input.is_none_or(|wanted| wanted == input)
                && step.condition.as_ref().is_none_or(|condition| {
                    condition.holds(&mut Frame::with(&event.row, &records)).unwrap_or_else(
                        |cause| {
                            error.get_or_insert(cause);
                            false
                        },
                    )
                })
        })
    }

    fn extend(
        &self,
        mut run: Run,
        (number, step): (u64, usize),
        runs: &mut Vec<Run>,
        matches: &mut Vec<Run>,
    ) {
        let stage = self.steps.steps[step].stage;
        run.count = if self.stage_of(&run) == Some(stage) { run.count + 1 } else { 1 };
        run.taken.push((number, step as u8));
        run.open = self.automaton.edges(stage, run.count);
        if run.open & END != 0 && !self.automaton.waits_to_end(stage) {
            run.open &= !END;
            matches.push(run.clone());
        }
        runs.extend((run.open != 0).then_some(run));
    }

    /// Puts matches in order. Unless they may overlap, each ends all that began before its last tuple.
    fn choose(&self, track: &mut Track, mut matches: Vec<Run>) -> Vec<Run> {
        matches.sort_by(|a, b| a.rank().cmp(&b.rank()));
        if !self.overlaps {
            let mut used = None;
            matches.retain(|run| {
                let is_free = Some(run.first()) > used;
                used = if is_free { Some(run.last()) } else { used };
                is_free
            });
            track.runs.retain(|run| Some(run.first()) > used);
        }
        matches
    }
}
