use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use smallvec::SmallVec;

use super::settings::{Report, Settings};
use super::shape::{DAWN, Shape};
use super::slider::Slider;
use crate::aggregate::{Aggregate, Partial};

/// As [`gale_operator::key::write`] gives it. A short one lies inline, so comparing it waits for no memory.
pub type Key = SmallVec<[u8; 24]>;

/// What a slice takes beyond its partials.
const SLICE_BYTES: usize = 96;

/// The open windows of one key.
#[derive(Debug)]
pub struct Track {
    pub key: Key,
    /// By their starts. None is empty, so a gap costs nothing.
    pub slices: BTreeMap<i64, Slice>,
    /// The end of the last window that has closed.
    pub closed: i64,
    /// For count windows, how many tuples it has had.
    pub count: i64,
    /// The starts of the slices that have changed since the last tick, unless `output` is `append`.
    pub fresh: BTreeSet<i64>,
    /// Its entry among those that wait to close, which is no later than its next window's end.
    pub due: Option<i64>,
    /// The memory that its slices take.
    pub bytes: usize,
    /// Present if it has changed since it was saved. No slice that starts before this has.
    pub unsaved_from: Option<i64>,
    /// The starts of saved slices that it no longer has.
    pub gone: Vec<i64>,
    pub is_stored: bool,
    slider: Slider,
}

#[derive(Debug)]
pub struct Slice {
    pub end: i64,
    /// One for each aggregate.
    pub partials: Box<[Partial]>,
    /// Whether state has a record of it, and whether that is out of date.
    pub is_stored: bool,
    pub is_changed: bool,
    /// The memory that it takes, with its summary in a slider.
    pub bytes: usize,
}

impl Slice {
    pub fn new(end: i64, partials: Box<[Partial]>) -> Self {
        let bytes = fixed_bytes(&partials) + partials.iter().map(Partial::bytes).sum::<usize>();
        Self { end, partials, is_stored: false, is_changed: true, bytes }
    }
}

fn fixed_bytes(partials: &[Partial]) -> usize {
    SLICE_BYTES + 2 * size_of_val(partials)
}

impl Track {
    pub fn new(key: Key) -> Self {
        let (slices, fresh, gone, slider) = Default::default();
        let (due, unsaved_from) = (None, None);
        Self {
            key,
            slices,
            closed: DAWN,
            count: 0,
            fresh,
            due,
            bytes: 0,
            unsaved_from,
            gone,
            is_stored: false,
            slider,
        }
    }

    /// Lets `add` change the partials of the slice for `time`. It gives how much they have grown.
    /// This says whether the slice is new.
    #[inline]
    pub fn add(
        &mut self,
        time: i64,
        settings: &Settings,
        add: impl FnOnce(&mut [Partial]) -> usize,
    ) -> bool {
        let span = settings.shape.slice_of(time);
        let start = match settings.shape {
            Shape::Grid { .. } => span.start,
            Shape::Session { .. } => self.join_sessions(&span, &settings.aggregates),
        };
        let mut is_new = false;
        let slice = match self.slices.last_entry().filter(|last| *last.key() == start) {
            Some(last) => last.into_mut(),
            None => self.slices.entry(start).or_insert_with(|| {
                let partials =
                    settings.aggregates.iter().map(|it| Partial::new(it.function)).collect();
                let slice = Slice::new(span.end, partials);
                (self.bytes, is_new) = (self.bytes + slice.bytes, true);
                slice
            }),
        };
        (slice.end, slice.is_changed) = (slice.end.max(span.end), true);
        let growth = add(&mut slice.partials);
        (self.bytes, slice.bytes) = (self.bytes + growth, slice.bytes + growth);
        self.note_change(start);
        if settings.report != Report::Append {
            self.fresh.insert(start);
        }
        is_new
    }

    /// The first window that ends after `after` and has a tuple; or one that is fresh.
    pub fn window_after(
        &self,
        after: i64,
        shape: Shape,
        must_be_fresh: bool,
    ) -> Option<Range<i64>> {
        let slice_from = |from: i64| match must_be_fresh {
            true => self.fresh.range(from..).next().copied(),
            false => self.slices.range(from..).next().map(|(start, _)| *start),
        };
        let Shape::Grid { size, .. } = shape else {
            return slice_from(after).and_then(|start| Some(start..self.slices.get(&start)?.end));
        };
        let earliest = shape.first_end(after);
        let end = earliest.max(shape.first_end(slice_from(earliest - size)?));
        Some(end - size..end)
    }

    pub fn next_window(&self, shape: Shape) -> Option<Range<i64>> {
        self.window_after(self.closed, shape, false)
    }

    /// Writes the aggregates of a window, with null for any that fails, and gives the first failure.
    /// `slider` is for windows that are still open.
    pub fn results(
        &mut self,
        window: &Range<i64>,
        slider: Option<&mut Slider>,
        aggregates: &[Aggregate],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let (slices, covered) =
            (self.slices.range(window.clone()).map(|(_, slice)| slice), &mut None);
        let summary = match slices.clone().next().filter(|_| slices.clone().nth(1).is_none()) {
            Some(only) => &*only.partials,
            None => covered.insert(slider.unwrap_or(&mut self.slider).cover(
                window,
                &self.slices,
                aggregates,
            )),
        };
        let mut outcome = Ok(());
        for (index, (partial, aggregate)) in summary.iter().zip(aggregates).enumerate() {
            let parts = slices.clone().map(|slice| &slice.partials[index]);
            if let Err(error) = partial.finish(aggregate, parts, out) {
                gale_tuple::write::null(out);
                outcome = outcome.and(Err(format!("in `{aggregate}`: {error}")));
            }
        }
        outcome
    }

    /// Closes its next window, and drops the slices that no later one has.
    pub fn close(&mut self, window: &Range<i64>, shape: Shape) {
        let next_start =
            if let Shape::Grid { slide, .. } = shape { window.start + slide } else { window.end };
        while let Some(&start) = self.slices.keys().next().filter(|start| **start < next_start) {
            self.remove(start);
        }
        self.closed = window.end;
        self.note_change(i64::MAX);
    }

    /// A tick has reported all that was fresh.
    pub fn reported(&mut self) {
        for start in std::mem::take(&mut self.fresh) {
            self.slices.entry(start).and_modify(|slice| slice.is_changed = true);
            self.note_change(start);
        }
    }

    #[inline]
    fn note_change(&mut self, start: i64) {
        self.unsaved_from = Some(self.unsaved_from.map_or(start, |from| from.min(start)));
    }

    fn remove(&mut self, start: i64) -> Option<Slice> {
        let slice = self.slices.remove(&start)?;
        self.bytes -= slice.bytes;
        self.fresh.remove(&start);
        self.gone.extend(slice.is_stored.then_some(start));
        Some(slice)
    }

    /// Makes one session of those that overlap `span`, which are at most two. Gives its start.
    fn join_sessions(&mut self, span: &Range<i64>, aggregates: &[Aggregate]) -> i64 {
        let before =
            self.slices.range(..=span.start).next_back().filter(|(_, it)| it.end > span.start);
        let start = before.map_or(span.start, |(start, _)| *start);
        let after = self.slices.range(span.start + 1..span.end).next().map(|(start, _)| *start);
        let Some(mut joined) = after.and_then(|after| self.remove(after)) else { return start };
        if let Some(earlier) = self.remove(start) {
            joined.bytes += earlier.bytes - fixed_bytes(&earlier.partials);
            let all = joined.partials.iter_mut().zip(earlier.partials).zip(aggregates);
            all.for_each(|((own, other), aggregate)| own.absorb(aggregate.function, other));
        }
        self.bytes += joined.bytes;
        self.slices.insert(start, Slice { is_stored: false, ..joined });
        start
    }
}
