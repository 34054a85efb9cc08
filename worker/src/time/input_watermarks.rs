//! Combines the watermarks of a bolt task's senders.

use std::collections::BTreeMap;

use gale_operator::Stamp;
use gale_proto::TaskId;
use gale_proto::watermark_status::Motion;

use super::Watermark;

/// A bolt task's watermark, which is the lowest among the senders that are neither idle nor ended.
/// If every sender is idle or has ended, the watermark moves to the highest among them. Only a
/// provisional watermark ever goes back.
#[derive(Debug)]
pub struct InputWatermarks {
    all: BTreeMap<TaskId, (Motion, Watermark)>,
    time: i64,
    /// Present until some sender has had an on-time tuple.
    provisional: Option<i64>,
    slowest: Option<TaskId>,
}

impl InputWatermarks {
    /// `tasks` are the senders whose tuples have event time.
    pub fn new(tasks: &[TaskId], is_provisional: bool) -> Self {
        Self {
            all: tasks.iter().map(|&task| (task, (Motion::Live, Watermark::NONE))).collect(),
            time: Stamp::NEVER,
            provisional: is_provisional.then_some(Stamp::NEVER),
            slowest: tasks.first().copied(),
        }
    }

    pub fn update(&mut self, from: TaskId, watermark: Watermark) {
        if let Some(sender) = self.all.get_mut(&from) {
            *sender = (if watermark.is_idle { Motion::Idle } else { Motion::Live }, watermark);
            self.provisional.take_if(|_| watermark.provisional.is_none());
            self.review();
        }
    }

    /// Notes that a sender has reached the end of its input. A sender that was only stopped does
    /// not count.
    pub fn end(&mut self, from: TaskId) {
        if let Some((motion, _)) = self.all.get_mut(&from) {
            *motion = Motion::Ended;
            self.review();
        }
    }

    pub fn watermark(&self) -> Watermark {
        Watermark {
            time: self.time,
            is_idle: self.slowest.is_none(),
            provisional: self.provisional,
        }
    }

    /// Whether each of these senders has ended, is idle, or has a watermark that is past `time`.
    pub fn have_passed(&self, tasks: std::ops::Range<u32>, time: i64) -> bool {
        let mut senders = self.all.range(TaskId(tasks.start)..TaskId(tasks.end));
        senders.all(|(_, (motion, it))| *motion != Motion::Live || it.in_effect() > time)
    }

    /// The sender that holds the watermark back, or `None` if every sender is idle or has ended.
    pub fn slowest(&self) -> Option<TaskId> {
        self.slowest
    }

    fn review(&mut self) {
        let (time, slowest) = self.least(|watermark| watermark.time);
        (self.time, self.slowest) = (self.time.max(time), slowest);
        self.provisional = self.provisional.map(|it| it.max(self.least(Watermark::in_effect).0));
    }

    /// The lowest time among the live senders, with that sender. If no sender is live, the highest
    /// time among all senders.
    fn least(&self, time_of: impl Fn(Watermark) -> i64) -> (i64, Option<TaskId>) {
        let live = self.all.iter().filter(|(_, (motion, _))| *motion == Motion::Live);
        let slowest = live.map(|(task, (_, it))| (time_of(*it), Some(*task))).min();
        let furthest = self.all.values().map(|(_, it)| (time_of(*it), None));
        slowest.or_else(|| furthest.max()).unwrap_or((Stamp::NEVER, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_waits_for_the_slowest_sender_that_is_live_and_never_goes_back() {
        let at = |time, is_idle| Watermark { time, is_idle, provisional: None };
        let [a, b, c] = [1, 2, 3].map(TaskId);
        let mut senders = InputWatermarks::new(&[a, b], true);
        senders.update(a, at(50, false));
        senders.update(c, at(99, false));
        assert_eq!((senders.watermark().time, senders.slowest()), (Stamp::NEVER, Some(b)));
        senders.update(b, at(10, false));
        assert_eq!((senders.watermark().time, senders.slowest()), (10, Some(b)));
        senders.update(b, at(10, true));
        assert_eq!((senders.watermark().time, senders.slowest()), (50, Some(a)));
        senders.update(b, at(20, false));
        assert_eq!((senders.watermark().time, senders.slowest()), (50, Some(b)));
        senders.update(a, at(70, false));
        senders.end(a);
        assert_eq!(senders.watermark().time, 50);
        senders.update(b, at(30, true));
        assert_eq!((senders.watermark().time, senders.slowest()), (70, None));
    }

    #[test]
    fn a_provisional_watermark_holds_only_until_any_sender_has_an_on_time_tuple() {
        let ahead = |time| Watermark { provisional: Some(time), ..Watermark::NONE };
        let [a, b] = [1, 2].map(TaskId);
        let mut senders = InputWatermarks::new(&[a, b], true);
        senders.update(a, ahead(900));
        senders.update(b, ahead(800));
        assert_eq!(senders.watermark().in_effect(), 800);
        senders.update(b, Watermark { time: 5, is_idle: true, provisional: None });
        senders.update(a, ahead(990));
        assert_eq!(senders.watermark().in_effect(), Stamp::NEVER);
    }
}
