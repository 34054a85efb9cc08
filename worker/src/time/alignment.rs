//! Watermark alignment: slows a source that is far ahead of the others in event time.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use gale_operator::Stamp;
use gale_proto::TaskId;

/// How many bytes a task takes from one source beyond the event time of the source that is furthest
/// behind.
const LEAD_BYTES: usize = 2 << 20;

/// A lead is counted in steps of this size.
const STEP_BYTES: usize = LEAD_BYTES / 32;

/// A lead of more steps than this is counted more coarsely.
const MAX_STEPS: usize = 256;

/// A source that has been silent for this long is not waited for.
const MAX_SILENCE: Duration = Duration::from_secs(1);

/// Keeps a task's sources near each other in event time. Otherwise a bolt that waits for the
/// watermark would have to store everything by which the faster of two files is ahead.
#[derive(Debug, Default)]
pub struct SourceAlignment(Vec<Source>);

/// A group of senders that has no task upstream in common with any other group. Holding up one of
/// two senders that share a task would starve the other.
#[derive(Debug)]
struct Source {
    senders: Vec<Range<u32>>,
    /// How many of the senders have not ended.
    open: usize,
    latest: i64,
    heard: Instant,
    /// The bytes taken from this source beyond the slowest source's time, in steps. Each step has
    /// the source's latest time, and a byte count.
    lead: VecDeque<(i64, usize)>,
}

impl Source {
    fn has(&self, sender: TaskId) -> bool {
        self.senders.iter().any(|tasks| tasks.contains(&sender.0))
    }

    fn bytes_after(&self, time: i64) -> usize {
        self.lead.iter().filter(|(latest, _)| *latest > time).map(|(_, bytes)| bytes).sum()
    }
}

impl SourceAlignment {
    pub fn new(sources: Vec<Vec<Range<u32>>>, now: Instant) -> Self {
        let source = |senders: Vec<Range<u32>>| {
            let open = senders.iter().map(Range::len).sum();
            Source { senders, open, latest: Stamp::NEVER, heard: now, lead: VecDeque::new() }
        };
        Self(if sources.len() > 1 { sources.into_iter().map(source).collect() } else { Vec::new() })
    }

    /// Notes that the task has taken `bytes` of tuples from `sender`, the latest of them dated
    /// `time`.
    pub fn note(&mut self, sender: TaskId, time: i64, bytes: usize, now: Instant) {
        let Some(source) = self.0.iter_mut().find(|it| it.has(sender)) else { return };
        (source.latest, source.heard) = (source.latest.max(time), now);
        let is_full = source.lead.len() == MAX_STEPS;
        match source.lead.back_mut().filter(|(_, sum)| *sum < STEP_BYTES || is_full) {
            Some(step) => *step = (source.latest, step.1 + bytes),
            None => source.lead.push_back((source.latest, bytes)),
        }
        let least = self.0.iter().filter(|it| it.open > 0).map(|it| it.latest).min();
        self.0.iter_mut().for_each(|it| it.lead.retain(|(latest, _)| Some(*latest) > least));
    }

    pub fn end(&mut self, sender: TaskId) {
        let source = self.0.iter_mut().find(|it| it.has(sender));
        source.into_iter().for_each(|it| it.open = it.open.saturating_sub(1));
    }

    /// If some senders should wait, returns a test for such a sender and the longest to wait. A
    /// source that has reached `present` is live, and is never made to wait.
    pub fn ahead(&self, present: i64, now: Instant) -> Option<(impl Fn(TaskId) -> bool, Instant)> {
        let flowing = self.0.iter().filter(|it| it.open > 0 && now < it.heard + MAX_SILENCE);
        let behind = flowing.min_by_key(|it| it.latest)?;
        let is_ahead =
            move |it: &Source| it.latest < present && it.bytes_after(behind.latest) > LEAD_BYTES;
        let must_wait = move |sender| self.0.iter().any(|it| it.has(sender) && is_ahead(it));
        self.0.iter().any(is_ahead).then_some((must_wait, behind.heard + MAX_SILENCE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_that_is_far_ahead_waits_unless_it_is_live_or_the_other_is_silent_or_has_ended() {
        let ([fast, slow, other], now) = ([0, 1, 2].map(TaskId), Instant::now());
        let mut alignment = SourceAlignment::new([0..1, 1..2].map(|tasks| vec![tasks]).into(), now);
        let waiting = |alignment: &SourceAlignment, present, now| {
            alignment.ahead(present, now).map(|(must_wait, _)| [fast, slow, other].map(must_wait))
        };
        (1..=4).for_each(|time| alignment.note(fast, time, LEAD_BYTES / 4, now));
        assert_eq!(waiting(&alignment, 100, now), None);
        alignment.note(fast, 5, 1, now);
        assert_eq!(waiting(&alignment, 100, now), Some([true, false, false]));
        assert_eq!(
            (waiting(&alignment, 5, now), waiting(&alignment, 100, now + MAX_SILENCE)),
            (None, None)
        );

        alignment.note(slow, 1, LEAD_BYTES, now);
        assert_eq!(waiting(&alignment, 100, now), None);
        (6..1000).for_each(|time| alignment.note(slow, time, STEP_BYTES, now));
        assert_eq!(waiting(&alignment, i64::MAX, now), Some([false, true, false]));
        assert_eq!(alignment.0[1].lead.len(), MAX_STEPS);
        alignment.end(fast);
        assert_eq!(waiting(&alignment, i64::MAX, now), None);
    }
}
