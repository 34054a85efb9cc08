use std::collections::BTreeMap;

use gale_operator::Stamp;
use gale_proto::TaskId;
use gale_proto::watermark_status::Motion;

use super::Watermark;

/// A bolt task's watermark: the least among those of its senders that are neither idle nor ended.
/// When there is no such sender, it is the greatest. It never goes back.
#[derive(Debug)]
pub struct Senders {
    all: BTreeMap<TaskId, (Motion, i64)>,
    time: i64,
    slowest: Option<TaskId>,
}

impl Senders {
    /// The tasks that send it tuples with event time.
    pub fn new(tasks: &[TaskId]) -> Self {
        let all = tasks.iter().map(|&task| (task, (Motion::Live, Stamp::NEVER))).collect();
        Self { all, time: Stamp::NEVER, slowest: tasks.first().copied() }
    }

    pub fn hear(&mut self, from: TaskId, Watermark { time, is_idle }: Watermark) {
        if let Some(sender) = self.all.get_mut(&from) {
            *sender = (if is_idle { Motion::Idle } else { Motion::Live }, time);
            self.review();
        }
    }

    /// Its input has ended, which is not the same as being stopped.
    pub fn end(&mut self, from: TaskId) {
        if let Some((motion, _)) = self.all.get_mut(&from) {
            *motion = Motion::Ended;
            self.review();
        }
    }

    pub fn time(&self) -> i64 {
        self.time
    }

    /// `None` if it waits for none.
    pub fn slowest(&self) -> Option<TaskId> {
        self.slowest
    }

    fn review(&mut self) {
        let live = self.all.iter().filter(|(_, (motion, _))| *motion == Motion::Live);
        let slowest = live.map(|(task, (_, time))| (*time, *task)).min();
        let furthest = || self.all.values().map(|(_, time)| *time).max().unwrap_or(Stamp::NEVER);
        self.time = self.time.max(slowest.map_or_else(furthest, |(time, _)| time));
        self.slowest = slowest.map(|(_, task)| task);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_waits_for_the_slowest_sender_that_is_live_and_never_goes_back() {
        let ([a, b, c], at) = ([1, 2, 3].map(TaskId), |time, is_idle| Watermark { time, is_idle });
        let mut senders = Senders::new(&[a, b]);
        senders.hear(a, at(50, false));
        senders.hear(c, at(99, false));
        assert_eq!((senders.time(), senders.slowest()), (Stamp::NEVER, Some(b)));
        senders.hear(b, at(10, false));
        assert_eq!((senders.time(), senders.slowest()), (10, Some(b)));
        senders.hear(b, at(10, true));
        assert_eq!((senders.time(), senders.slowest()), (50, Some(a)));
        senders.hear(b, at(20, false));
        assert_eq!((senders.time(), senders.slowest()), (50, Some(b)));
        senders.hear(a, at(70, false));
        senders.end(a);
        assert_eq!(senders.time(), 50);
        senders.hear(b, at(30, true));
        assert_eq!((senders.time(), senders.slowest()), (70, None));
    }
}
