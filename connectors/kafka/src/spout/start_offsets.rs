//! Decides the start and end offsets of a task's partitions of one topic.

use gale_operator::Fault;

use super::offset_lookup::{Committed, EndOffsets, OffsetLookup};
use super::offset_metadata::OffsetMetadata;
use super::position::{End, Position, split_of};
use super::{Names, Settings, Start};
use crate::identity::{TopicChange, TopicIdentity};

/// What is known about one topic when its partitions get their first positions.
pub struct OffsetInitializer<'a> {
    pub settings: &'a Settings,
    pub names: &'a Names,
    pub lookup: OffsetLookup<'a>,
    /// The identity of the topic that has this name now.
    pub identity: TopicIdentity,
    /// The topic's end offsets when the task opened, if the brokers gave them.
    pub ends_at_open: Option<&'a EndOffsets>,
    /// Whether an earlier task found no such topic at the start.
    pub was_absent: bool,
    /// Whether the topic has come to match the pattern since the spout first ran.
    pub is_new: bool,
    /// The moment that `latest` stands for, in Unix milliseconds, if `ends_at_open` is missing or
    /// from a later moment.
    pub start_time: Option<i64>,
    /// How many partitions the topic had when the task last looked, or 0 the first time.
    pub seen: i32,
}

/// The fault for a topic that has replaced the one that was being read, unless `on_gap` is `skip`.
pub fn replaced(topic: &str, change: TopicChange) -> Fault {
    Fault::Fatal(format!(
        "{}\n  help: `on_gap: skip` goes on with the topic that is there now",
        change.explain(topic)
    ))
}

impl OffsetInitializer<'_> {
    /// The first positions of the partitions in `own`. Partitions that were added after `until:
    /// end` fixed the end are left out.
    pub fn positions(
        &self,
        own: &[i32],
        saved: &[(i32, Position)],
    ) -> Result<Vec<(i32, Position)>, Fault> {
        let (saved, is_replaced) = self.applicable(saved, own)?;
        let saved_of =
            |number| saved.iter().find(|(it, _)| *it == number).map(|(_, position)| *position);
        let (mut positions, mut open) = (Vec::new(), Vec::new());
        for &number in own {
            match saved_of(number).filter(|it| it.end.is_some() == self.settings.has_end) {
                Some(position) => positions.push((number, position)),
                None => open.push(number),
            }
        }
        let fixed = saved.iter().find_map(|(_, position)| position.end).map(|end| end.partitions);
        open.retain(|number| fixed.is_none_or(|partitions| *number < partitions));
        if open.is_empty() {
            return Ok(positions);
        }

        let (lows, highs) = (self.lookup.beginnings(&open)?, self.lookup.ends(&open)?);
        let by_time = match (self.settings.start, self.start_time) {
            (Start::Time(millis), _) | (_, Some(millis)) => self.lookup.at_time(&open, millis)?,
            _ => vec![None; open.len()],
        };
        let unsaved = Vec::from_iter(open.iter().copied().filter(|&it| saved_of(it).is_none()));
        let (committed, is_stale) = self.committed(&unsaved)?;
        let partitions = ((is_replaced || is_stale).then_some(0))
            .or_else(|| saved.first().map(|(_, position)| position.partitions))
            .or_else(|| partitions_at_start(&committed))
            .or(self.was_absent.then_some(0))
            .or(self.ends_at_open.map(|ends_at_open| ends_at_open.offsets.len() as i32))
            .or((self.seen > 0).then_some(self.seen))
            .unwrap_or(self.lookup.count);
        for (index, number) in open.into_iter().enumerate() {
            let (low, high) = (lows[index], highs[index]);
            let ends_at_open = self.ends_at_open.and_then(|it| it.offsets.get(number as usize));
            let latest = ends_at_open.copied().unwrap_or(high);
            let offset = match (saved_of(number), committed[number as usize]) {
                (Some(position), _) => position.offset,
                (_, Some((offset, _))) => offset,
                // The partition was added after the start, so all its messages are new, and any
                // that were deleted are a gap.
                _ if number >= partitions => 0,
                _ => self.first_offset(number, (low, latest), by_time[index]),
            };
            let end = self.settings.has_end.then(|| End {
                offset: latest,
                run: self.names.run,
                partitions: fixed.unwrap_or(self.lookup.count),
            });
            let mut position = Position { offset, end, partitions, identity: self.identity };
            // A partition that has ended is never fetched, so no broker would object to its offset.
            if position.has_ended() && offset > high {
                self.truncated(number, offset, high)?;
                position.offset = low;
            }
            positions.push((number, position));
        }
        Ok(positions)
    }

    /// Returns the saved positions that belong to this topic, keeping only the ends of this run.
    /// Also returns whether there were others, from an earlier topic of the same name.
    fn applicable(
        &self,
        saved: &[(i32, Position)],
        own: &[i32],
    ) -> Result<(Vec<(i32, Position)>, bool), Fault> {
        let change_of = |position: &Position| self.identity.change_since(position.identity);
        let change = saved.iter().find_map(|(_, position)| change_of(position));
        // Positions are never deleted, so those of partitions that the new topic lacks remain. One
        // position with the new identity shows that the change was accepted before.
        let is_accepted = saved.iter().any(|(_, position)| position.identity == self.identity);
        if let Some(change) = change.filter(|_| !is_accepted) {
            self.accept(change, own)?;
        }
        let is_current = |end: &End| self.settings.has_end && end.run == self.names.run;
        let positions =
            saved.iter().filter(|(_, it)| change_of(it).is_none()).map(|&(number, it)| {
                (number, Position { end: it.end.filter(is_current), identity: self.identity, ..it })
            });
        Ok((positions.collect(), change.is_some()))
    }

    fn accept(&self, change: TopicChange, own: &[i32]) -> Result<(), Fault> {
        if !self.settings.skips_gaps {
            return Err(replaced(self.lookup.topic, change));
        }
        if !own.is_empty() {
            let why = change.explain(self.lookup.topic);
            tracing::warn!("{why}; going on with the topic that is there now");
        }
        Ok(())
    }

    /// The group's offsets that `start` makes use of, by partition, and whether some were left out
    /// because they belong to an earlier topic of this name.
    fn committed(&self, unsaved: &[i32]) -> Result<(Vec<Committed>, bool), Fault> {
        let mut all = vec![None; self.lookup.count as usize];
        let start = self.settings.start;
        if unsaved.is_empty() || !matches!(start, Start::Latest | Start::Committed { .. }) {
            return Ok((all, false));
        }
        let counts = |it: &Committed| {
            start != Start::Latest || matches!(it, Some((_, Some(OffsetMetadata::Start { .. }))))
        };
        all = self.lookup.committed(&self.names.spout)?;
        let known = partitions_at_start(&all).unwrap_or(i32::MAX);
        let lacking = unsaved.iter().filter(|&&it| it < known && all[it as usize].is_none());
        let lacking = Vec::from_iter(lacking.map(|&number| number as usize));
        if let Some(group) = self.names.former_group.as_ref().filter(|_| !lacking.is_empty()) {
            let consumer = &super::consumer(&self.settings.connection, group)?;
            let former =
                OffsetLookup { consumer, ..self.lookup }.committed_if_allowed(&self.names.spout)?;
            for number in lacking.into_iter().filter(|&it| counts(&former[it])) {
                if let Some((offset, _)) = former[number] {
                    tracing::warn!(
                        "{} begins at offset {offset} of the group `{group}`, as the spout's own group has \
                         none; if that is another application's group, choose another `start`",
                        split_of(self.lookup.topic, number as i32)
                    );
                }
                all[number] = former[number];
            }
        }
        all.iter_mut().filter(|it| !counts(it)).for_each(|it| *it = None);
        let is_stale = self.drop_stale(&mut all, unsaved)?;
        Ok((all, is_stale))
    }

    /// Drops the group's offsets that belong to an earlier topic of this name. Brokers delete a
    /// topic's offsets with it, but a commit in flight can reach the new topic.
    fn drop_stale(&self, all: &mut [Committed], unsaved: &[i32]) -> Result<bool, Fault> {
        let change_of = |committed: &Committed| match committed {
            Some((_, Some(OffsetMetadata::Progress { identity, .. }))) => {
                self.identity.change_since(*identity)
            }
            _ => None,
        };
        let has = |change| unsaved.iter().any(|&it| change_of(&all[it as usize]) == Some(change));
        // MirrorMaker translates offsets for another cluster, and copies their metadata unchanged.
        if has(TopicChange::OtherCluster) {
            tracing::warn!(
                "the offsets of the group `{}` for `{}` come from another cluster, and are taken to \
                 have been translated for this one",
                self.names.group,
                self.lookup.topic
            );
        }
        let is_stale = has(TopicChange::Recreated);
        if is_stale {
            self.accept(TopicChange::Recreated, unsaved)?;
            let stale = all.iter_mut().filter(|it| change_of(it) == Some(TopicChange::Recreated));
            stale.for_each(|it| *it = None);
        }
        Ok(is_stale)
    }

    /// The first offset of a partition that existed at the start, and has neither a position nor a
    /// committed offset.
    fn first_offset(&self, number: i32, (low, latest): (i64, i64), by_time: Option<i64>) -> i64 {
        let offset = match self.settings.start {
            Start::Earliest | Start::Committed { or_latest: false } => return low,
            Start::Time(_) => return by_time.unwrap_or(latest),
            _ if self.is_new => return low,
            _ => by_time.unwrap_or(latest).min(latest),
        };
        let why = match (self.settings.start, self.start_time) {
            (Start::Committed { .. }, _) => "the group has no offset for it",
            (_, Some(_)) => "the times of earlier messages are before the spout's start",
            _ => return offset,
        };
        if offset > low {
            let split = split_of(self.lookup.topic, number);
            tracing::warn!("{split} begins at offset {offset} and not at {low}, because {why}");
        }
        offset
    }

    fn truncated(&self, number: i32, offset: i64, high: i64) -> Result<(), Fault> {
        let gap = truncated(&split_of(self.lookup.topic, number), offset, high);
        if !self.settings.skips_gaps {
            return Err(gap_fault(&gap));
        }
        tracing::warn!("{gap}; going on from its beginning");
        Ok(())
    }
}

pub fn truncated(split: &str, offset: i64, high: i64) -> String {
    format!(
        "{split} was read up to offset {offset}, but now ends at {high}: it has been cut short or made anew"
    )
}

/// The fault for a gap under `on_gap: fail`.
pub fn gap_fault(gap: &str) -> Fault {
    Fault::Fatal(format!("{gap}\n  help: `on_gap: skip` goes on with what is left"))
}

fn partitions_at_start(committed: &[Committed]) -> Option<i32> {
    committed.iter().find_map(|it| it.as_ref()?.1).map(OffsetMetadata::partitions)
}
