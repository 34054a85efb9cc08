//! What a spout task says in the log when event time is not moving as its user would expect.

use std::time::{Duration, Instant};

use gale_operator::units::format_time;
use gale_operator::{Stamp, listed};

use super::splits::{FutureTuples, Splits};
use super::status::describe;

/// A split that holds the watermark back is named once it has been silent for this long.
const SILENCE: Duration = Duration::from_secs(5);

/// The wait before a warning is repeated doubles from the first of these durations up to the
/// second.
const REPEAT: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(3600));

const MAX_NAMED: usize = 5;

#[derive(Debug)]
pub struct TimeWarnings {
    topology: String,
    spout: String,
    task: String,
    /// The bolts downstream that keep state, and so may wait for the watermark.
    waiting: Vec<String>,
    of_silence: Throttle,
    of_future: Throttle,
    of_stuck: Throttle,
}

#[derive(Debug, Default)]
struct Throttle(Option<(Instant, Duration)>);

impl Throttle {
    fn allows(&mut self, now: Instant) -> bool {
        let wait = match self.0 {
            Some((last, wait)) if now < last + wait => return false,
            Some((_, wait)) => REPEAT.1.min(wait * 2),
            None => REPEAT.0,
        };
        self.0 = Some((now, wait));
        true
    }
}

impl TimeWarnings {
    pub fn new(topology: String, spout: String, task: String, waiting: Vec<String>) -> Self {
        let (of_silence, of_future, of_stuck) = Default::default();
        Self { topology, spout, task, waiting, of_silence, of_future, of_stuck }
    }

    pub fn future(&mut self, tuples: &FutureTuples, now: Instant) -> Option<String> {
        self.of_future.allows(now).then(|| {
            format!(
                "a tuple is dated ahead of the clock ({}). It is passed on, but it does not move \
                 the watermark past the present; `max_ahead` under `event_time` sets how far it may",
                tuples.last
            )
        })
    }

    pub fn review(&mut self, splits: &Splits, now: Instant) -> Option<String> {
        if self.waiting.is_empty() || splits.rule.lag_micros.is_none() {
            return None;
        }
        self.stuck(splits, now).or_else(|| self.silence(splits, now))
    }

    fn stuck(&mut self, splits: &Splits, now: Instant) -> Option<String> {
        // The margin is for a clock that has been set back a little.
        let limit = splits.limit().saturating_add(60_000_000);
        let latest = splits.all.values().map(|it| it.latest).max().filter(|it| *it > limit)?;
        let Self { topology, spout, .. } = self;
        self.of_stuck.allows(now).then(|| {
            format!(
                "its saved event time, {}, is ahead of the clock, so tuples of the present are \
                 late. `gale reset-watermark {topology} {spout}` forgets it, as does `gale run \
                 --reset-watermark {spout}`",
                format_time(latest)
            )
        })
    }

    fn silence(&mut self, splits: &Splits, now: Instant) -> Option<String> {
        let watermark = splits.watermark(false);
        // Once all splits are idle, the last windows wait for whichever split has a tuple next.
        let waits_for_all =
            watermark.is_idle && watermark.time != Stamp::NEVER && !splits.rule.advances_on_idle;
        let awaited =
            splits.all.iter().filter(|(_, it)| it.holds_back() || (waits_for_all && it.is_idle));
        let mut silent = Vec::from_iter(awaited.filter(|(_, it)| now >= it.heard + SILENCE));
        if silent.is_empty() || !self.of_silence.allows(now) {
            return None;
        }
        silent.sort_by_key(|(_, it)| it.reached());
        let names = silent.iter().take(MAX_NAMED).map(|(name, it)| describe(name, it, &self.task));
        let more = (silent.len() > MAX_NAMED).then(|| format!("{} more", silent.len() - MAX_NAMED));
        let help = match (splits.rule.idle_micros.map(Duration::from_micros), watermark.is_idle) {
            (None, _) => "To go on without a silent split, set `idle` under `event_time`".into(),
            (Some(idle), false) => {
                format!("A split is passed over once it has been caught up and silent for `idle` ({idle:?})")
            }
            (Some(_), true) => {
                "Every split is `idle`; to go on by the clock, set `on_idle: advance` under `event_time`".into()
            }
        };
        Some(format!(
            "the watermark of {} waits for what has been silent for {} s or more: {}. {help}",
            listed(&self.waiting, "and"),
            SILENCE.as_secs(),
            Vec::from_iter(names.chain(more)).join("; "),
        ))
    }
}
