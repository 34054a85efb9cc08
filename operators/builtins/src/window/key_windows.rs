//! The open windows of one key, held as slices of accumulators.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use gale_state::State;
use smallvec::SmallVec;

use super::assigner::{MIN_TIME, WindowAssigner};
use super::runs::{self, RUN_BYTES};
use super::settings::{OutputMode, Settings};
use super::two_stacks::TwoStacks;
use crate::aggregate::{Accumulator, Aggregate};

/// A key as [`gale_operator::key::write`] encodes it. A short key is stored inline, so comparing it
/// costs no cache miss.
pub type InlineKey = SmallVec<[u8; 24]>;

/// The memory that a slice takes beyond its accumulators.
const SLICE_BYTES: usize = 160;

/// The open windows of one key.
#[derive(Debug)]
pub struct KeyWindows {
    pub key: InlineKey,
    /// The slices, by their starts. No slice is empty, so a gap in time costs nothing.
    pub slices: BTreeMap<i64, Slice>,
    /// The end of the last window that has closed.
    pub closed: i64,
    /// How many tuples the key has had. Only count windows use this.
    pub count: i64,
    /// How many tuples the key had under earlier [rules](super::rules) of a count window.
    pub earlier_count: i64,
    /// Under an earlier rule of a count window, the position from which no window of the key starts.
    pub cutover: Option<i64>,
    /// The starts of the slices that have changed since the last tick, unless `output` is `append`.
    pub unreported: BTreeSet<i64>,
    /// The key's time in the schedule of windows to close. It is no later than the end of the
    /// key's next window.
    pub due: Option<i64>,
    /// The memory that the slices take.
    pub bytes: usize,
    /// Set if the key has changed since it was saved. No slice that starts before this time has
    /// changed.
    pub unsaved_from: Option<i64>,
    /// The starts of the slices that have been removed, but still have records.
    pub removed: Vec<i64>,
    /// The number of the key's next [run](runs), and the runs of the slices that have been removed.
    pub next_run: i64,
    pub dropped_runs: Vec<Range<i64>>,
    pub is_stored: bool,
    /// Whether the key has been used again since it was read, or was last spared from eviction.
    pub is_reused: bool,
    stacks: TwoStacks,
}

#[derive(Debug)]
pub struct Slice {
    pub end: i64,
    /// One for each aggregate.
    pub accumulators: Box<[Accumulator]>,
    /// The numbers of the [runs] that have the earlier values of the slice's quantiles.
    pub runs: Vec<Range<i64>>,
    /// How much the slice has grown since values were last moved to a run.
    pub grown: u32,
    /// How long before this slice the previous one started, when the slice was last saved.
    pub gap: i64,
    /// Whether the slice has a record of its own, and whether the slice has changed since it was saved.
    pub is_stored: bool,
    pub is_changed: bool,
    /// The memory that the slice takes, counting its summary in a [`TwoStacks`].
    pub bytes: usize,
}

impl Slice {
    pub fn new(end: i64, accumulators: Box<[Accumulator]>) -> Self {
        let bytes =
            fixed_bytes(&accumulators) + accumulators.iter().map(Accumulator::bytes).sum::<usize>();
        let grown = (bytes - fixed_bytes(&accumulators)).min(RUN_BYTES) as u32;
        let (runs, gap) = (Vec::new(), 0);
        Self { end, accumulators, runs, grown, gap, is_stored: false, is_changed: true, bytes }
    }
}

fn fixed_bytes(accumulators: &[Accumulator]) -> usize {
    SLICE_BYTES + 2 * size_of_val(accumulators)
}

impl KeyWindows {
    pub fn new(key: InlineKey) -> Self {
        let (slices, unreported, removed, stacks) = Default::default();
        let (due, unsaved_from) = (None, None);
        Self {
            key,
            slices,
            closed: MIN_TIME,
            count: 0,
            earlier_count: 0,
            cutover: None,
            unreported,
            due,
            bytes: 0,
            unsaved_from,
            removed,
            next_run: 0,
            dropped_runs: Vec::new(),
            is_stored: false,
            is_reused: false,
            stacks,
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slices.is_empty() && self.count == 0
    }

    pub fn insert(&mut self, start: i64, slice: Slice) {
        self.bytes += slice.bytes;
        self.slices.insert(start, slice);
    }

    /// Drops all that the key has.
    pub fn clear(&mut self) {
        self.drop_slices_before(i64::MAX);
        (self.count, self.earlier_count, self.cutover) = (0, 0, None);
    }

    /// Calls `add` on the accumulators of the slice for `time`. `add` returns how many bytes they
    /// have grown by. Returns whether the slice is new.
    #[inline]
    pub fn add(
        &mut self,
        time: i64,
        settings: &Settings,
        state: &mut State,
        add: impl FnOnce(&mut [Accumulator]) -> usize,
    ) -> bool {
        let span = settings.assigner.slice_of(time);
        let start = match settings.assigner {
            WindowAssigner::Sliding { .. } => span.start,
            WindowAssigner::Session { .. } => self.merge_sessions(&span, &settings.aggregates),
        };
        let mut is_new = false;
        let slice = match self.slices.last_entry().filter(|last| *last.key() == start) {
            Some(last) => last.into_mut(),
            None => self.slices.entry(start).or_insert_with(|| {
                let accumulators =
                    settings.aggregates.iter().map(|it| Accumulator::new(it.function)).collect();
                let slice = Slice::new(span.end, accumulators);
                (self.bytes, is_new) = (self.bytes + slice.bytes, true);
                slice
            }),
        };
        (slice.end, slice.is_changed) = (slice.end.max(span.end), true);
        let growth = add(&mut slice.accumulators);
        (self.bytes, slice.bytes) = (self.bytes + growth, slice.bytes + growth);
        slice.grown = slice.grown.saturating_add(growth as u32);
        if slice.grown as usize >= RUN_BYTES {
            runs::move_out(self, start, settings, state);
        }
        self.note_change(start);
        if settings.output_mode != OutputMode::Append {
            self.unreported.insert(start);
        }
        is_new
    }

    /// The first window that ends after `after` and has a tuple. With `only_unreported`, the window
    /// must have a tuple that no tick has reported.
    pub fn window_after(
        &self,
        after: i64,
        settings: &Settings,
        only_unreported: bool,
    ) -> Option<Range<i64>> {
        let assigner = settings.assigner;
        let slice_from = |from: i64| match only_unreported {
            true => self.unreported.range(from..).next().copied(),
            false => self.slices.range(from..).next().map(|(start, _)| *start),
        };
        let WindowAssigner::Sliding { size, .. } = assigner else {
            return slice_from(after).and_then(|start| Some(start..self.slices.get(&start)?.end));
        };
        let earliest = assigner.first_end(after);
        let end = earliest.max(assigner.first_end(slice_from(earliest - size)?));
        match settings.cut_short(end - size..end) {
            cut if cut <= after => self.window_after(end, settings, only_unreported),
            cut => Some(end - size..cut),
        }
    }

    pub fn next_window(&self, settings: &Settings) -> Option<Range<i64>> {
        self.window_after(self.closed, settings, false)
    }

    /// Whether a window belongs to this rule. A rule also keeps the windows of the future-dated tuples
    /// that it had when the next rule came.
    pub fn owns(&self, window: &Range<i64>, settings: &Settings) -> bool {
        let is_beyond =
            |(start, _): (&i64, _)| settings.zone.instant_of(*start) >= settings.instants.end;
        match window.start < self.cutover.unwrap_or(settings.starts.end) {
            true => window.start >= settings.starts.start,
            false => self.slices.range(window.clone()).next_back().is_some_and(is_beyond),
        }
    }

    /// Writes the aggregates of a window, with null for any that fails, and returns the first
    /// failure. A window that stays open needs separate `stacks`, because its slices may still
    /// change.
    pub fn results(
        &mut self,
        window: &Range<i64>,
        stacks: Option<&mut TwoStacks>,
        Settings { aggregates, slot, .. }: &Settings,
        state: &mut State,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let (slices, covered) =
            (self.slices.range(window.clone()).map(|(_, slice)| slice), &mut None);
        let summary = match slices.clone().next().filter(|_| slices.clone().nth(1).is_none()) {
            Some(only) => &*only.accumulators,
            None => covered.insert(stacks.unwrap_or(&mut self.stacks).cover(
                window,
                &self.slices,
                aggregates,
            )),
        };
        let mut outcome = Ok(());
        for (index, (accumulator, aggregate)) in summary.iter().zip(aggregates).enumerate() {
            let parts = slices.clone().map(|slice| &slice.accumulators[index]);
            let mut moved_out = |each: &mut dyn FnMut(&Accumulator)| {
                let runs = slices.clone().flat_map(|slice| &slice.runs);
                runs::read(state, (&self.key, *slot), runs, (index, aggregate.function), each)
            };
            if let Err(error) = accumulator.finish(aggregate, parts, &mut moved_out, out) {
                gale_tuple::write::null(out);
                outcome = outcome.and(Err(format!("in `{aggregate}`: {error}")));
            }
        }
        outcome
    }

    /// Closes the key's next window, and drops the slices that no later window has.
    pub fn close(&mut self, window: &Range<i64>, assigner: WindowAssigner) {
        let next_start = if let WindowAssigner::Sliding { slide, .. } = assigner {
            window.start + slide
        } else {
            window.end
        };
        self.drop_slices_before(next_start);
        self.closed = window.end;
    }

    fn drop_slices_before(&mut self, end: i64) {
        while let Some(&start) = self.slices.keys().next().filter(|start| **start < end) {
            let runs = self.remove(start).map(|slice| slice.runs);
            self.dropped_runs.extend(runs.unwrap_or_default());
        }
        self.note_change(i64::MAX);
    }

    /// Notes that a tick has reported every slice.
    pub fn reported(&mut self) {
        for start in std::mem::take(&mut self.unreported) {
            self.slices.entry(start).and_modify(|slice| slice.is_changed = true);
            self.note_change(start);
        }
    }

    #[inline]
    pub fn note_change(&mut self, start: i64) {
        self.unsaved_from = Some(self.unsaved_from.map_or(start, |from| from.min(start)));
    }

    fn remove(&mut self, start: i64) -> Option<Slice> {
        let slice = self.slices.remove(&start)?;
        self.bytes -= slice.bytes;
        self.unreported.remove(&start);
        self.removed.extend(slice.is_stored.then_some(start));
        Some(slice)
    }

    /// Merges the sessions that overlap `span`, and returns the start of the merged session. There are
    /// more than two only if an update has lengthened the gap.
    fn merge_sessions(&mut self, span: &Range<i64>, aggregates: &[Aggregate]) -> i64 {
        let before =
            self.slices.range(..=span.start).next_back().filter(|(_, it)| it.end > span.start);
        let start = before.map_or(span.start, |(start, _)| *start);
        while let Some((&after, _)) = self.slices.range(span.start + 1..span.end).next()
            && let Some(mut joined) = self.remove(after)
        {
            if let Some(earlier) = self.remove(start) {
                joined.bytes += earlier.bytes - fixed_bytes(&earlier.accumulators);
                joined.runs.extend(earlier.runs);
                let all = joined.accumulators.iter_mut().zip(earlier.accumulators).zip(aggregates);
                all.for_each(|((this, other), aggregate)| this.merge(aggregate.function, other));
            }
            self.insert(start, Slice { is_stored: false, ..joined });
        }
        start
    }
}
