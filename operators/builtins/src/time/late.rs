//! What becomes of a late tuple: it goes to the stream `late`, is dropped, or is a dead letter.

use gale_operator::units::format_time;
use gale_operator::{Options, Output, Stamp};
use gale_tuple::Time;
use gale_tuple::abi::{Action, Anchors, InputId, Setup};
use jiff::SignedDuration;

/// The name of the stream of late tuples, which Flink would call a side output.
pub const LATE: &str = "late";

/// The index of that stream. Every bolt that has it declares it straight after its default stream.
const LATE_STREAM: u32 = 1;

/// Every way in which a bolt can close a time before the watermark of a tuple's split reaches it.
const WHY_CLOSED_EARLY: &str = "That can happen while the tuple's source is `idle`, while its file \
    is not waited for, or while the watermark is provisional. It may also have closed when the \
    input last ended, or before the tuple was replayed";

/// What to do with a late tuple when no bolt reads the stream `late`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LatePolicy {
    DeadLetter,
    Drop,
}

impl LatePolicy {
    /// Reads the option `late`.
    pub fn read(options: &mut Options<'_>) -> Self {
        let choices = [("dead-letter", Self::DeadLetter), ("drop", Self::Drop)];
        options.choice("late", &choices).unwrap_or(Self::DeadLetter)
    }
}

/// Why a tuple is late.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LateCause {
    /// The watermark of the tuple's own split had passed it.
    BehindWatermark,
    /// The tuple is on time by its split, but the bolt has already closed one of its windows.
    WindowClosed,
    /// The tuple is on time by its split, but is before the bolt's [`ClosedTime`](super::ClosedTime).
    TimeClosed,
}

impl LateCause {
    /// The cause for a tuple that is judged by its own time, and not by the end of a window.
    pub fn of(stamp: Stamp) -> Self {
        if stamp.time < stamp.watermark { Self::BehindWatermark } else { Self::TimeClosed }
    }
}

/// Disposes of the late tuples of one task.
pub struct LateHandler {
    policy: LatePolicy,
    has_reader: bool,
    /// The bolt's id, for the advice in a dead letter.
    component: String,
}

impl LateHandler {
    pub fn new(policy: LatePolicy, setup: &Setup) -> Self {
        Self { policy, has_reader: has_reader(setup, LATE), component: setup.component.clone() }
    }

    /// Counts the tuple as late, and emits, drops or rejects it. `write_row` appends the tuple with
    /// the fields of the stream `late`. `cause` is called only for a dead letter.
    #[cold]
    pub fn handle(
        &self,
        id: InputId,
        stamp: Stamp,
        write_row: impl FnOnce(&mut Vec<u8>),
        cause: impl FnOnce() -> LateCause,
        out: &mut Output,
    ) {
        out.late.push(id);
        if self.has_reader {
            write_row(&mut out.rows);
            out.cover_last_row(LATE_STREAM, Anchors::One(id));
        } else if self.policy == LatePolicy::Drop {
            out.dropped += 1;
        } else {
            out.actions.push(Action::Reject(id, self.message(stamp, cause()).into()));
        }
    }

    fn message(&self, stamp: Stamp, cause: LateCause) -> String {
        let why = match cause {
            LateCause::BehindWatermark => behind_watermark(stamp),
            LateCause::WindowClosed => {
                format!("is in a window that has already closed. {WHY_CLOSED_EARLY}")
            }
            LateCause::TimeClosed => {
                format!("is in a period that has already closed. {WHY_CLOSED_EARLY}")
            }
        };
        let (time, bolt) = (format_time(stamp.time), &self.component);
        format!("its time, {time}, {why}. To go on, read `{bolt}.{LATE}` or write `late: drop`")
    }
}

/// Whether any bolt reads the component's stream of this name.
pub fn has_reader(setup: &Setup, name: &str) -> bool {
    setup.streams.iter().any(|stream| stream.name == name && stream.is_read)
}

/// Says how far a tuple is behind the watermark of its split, and what to do about that.
fn behind_watermark(stamp: Stamp) -> String {
    let behind = SignedDuration::from_micros(stamp.watermark.saturating_sub(stamp.time));
    let help = match stamp.watermark > Time::now().0 {
        true => {
            "That is ahead of the clock; if a wrong time put it there, lower the spout's `max_ahead` \
             and use `reset-watermark`"
        }
        false => {
            "If no earlier tuple's time was wrong, raise the spout's `lag`, or write `lag: all` for \
             input that is not in time order"
        }
    };
    format!("is {behind:#} behind the watermark, {}. {help}", format_time(stamp.watermark))
}

/// The error for a tuple whose event time is missing, or too far from 1970 to compute with.
pub fn unusable_time_message(stamp: Stamp) -> String {
    match stamp.has_time() {
        true => format!("its event time, {}, is too far off", format_time(stamp.time)),
        false => "it has no event time: it was emitted before any tuple that has".into(),
    }
}
