//! The names that users see for diagnoses and traces, and the times within a trace.

use crate::span::Outcome;
use crate::{Cause, Span, Times, Trace, diagnosis, trace};

impl Times {
    pub fn total(self) -> u64 {
        self.busy + self.blocked + self.idle + self.starved + self.retrying
    }
}

impl diagnosis::Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Load => "load",
            Self::HotKey => "hot-key",
            Self::SlowWorker => "slow-worker",
            Self::Uneven => "uneven",
            Self::Retrying => "retrying",
            Self::Cores => "cores",
            Self::Pending => "pending",
            Self::Failing => "failing",
            Self::LostWorker => "lost-worker",
            Self::Hanging => "hanging",
            Self::SilentSplit => "silent-split",
            Self::Late => "late",
            Self::Checkpoint => "checkpoint",
        }
    }

    /// Whether the component that is named limits the topology's throughput.
    pub fn is_bottleneck(self) -> bool {
        !matches!(self, Self::SilentSplit | Self::Late | Self::Checkpoint)
    }
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Emitted => "emitted",
            Self::Processing => "processing",
            Self::Held => "held",
            Self::Acked => "acked",
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::Rejected => "rejected",
            Self::TooLarge => "too-large",
            Self::Late => "late",
            Self::Released => "released",
        }
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Processing | Self::Held)
    }

    pub fn is_failure(self) -> bool {
        !self.is_open() && !matches!(self, Self::Emitted | Self::Acked | Self::Released)
    }
}

impl From<Cause> for Outcome {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Failed => Self::Failed,
            Cause::Crashed => Self::Crashed,
            Cause::Held => Self::TimedOut,
            Cause::Rejected => Self::Rejected,
            Cause::TooLarge => Self::TooLarge,
            Cause::Released => Self::Released,
            Cause::Late => Self::Late,
        }
    }
}

impl trace::State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Failed => "failed",
            Self::Incomplete => "incomplete",
        }
    }
}

/// All times are in microseconds. Machines' clocks may differ, so a difference is never allowed
/// below 0.
impl Trace {
    pub fn began(&self) -> u64 {
        self.spans.first().map_or(0, |root| root.began)
    }

    pub fn duration(&self) -> u64 {
        self.spans.iter().map(|span| span.ended.saturating_sub(self.began())).max().unwrap_or(0)
    }

    pub fn wait_of(&self, span: &Span) -> u64 {
        let parent = span.parent.and_then(|index| self.spans.get(index as usize));
        parent.map_or(0, |parent| span.began.saturating_sub(parent.ended))
    }
}

impl Span {
    pub fn spent(&self) -> u64 {
        self.ended.saturating_sub(self.began)
    }
}
