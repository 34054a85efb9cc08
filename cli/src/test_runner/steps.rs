//! Plays a test against its running topology: feeds it, moves its time, and checks what has come out.

use anyhow::{Context, anyhow, bail, ensure};
use gale_operator::units::format_time;
use gale_operator::{Catalogue, clock};
use gale_proto::EventTime;
use gale_spec::{MockSpout, Move, Step, TestCase, Tuples, WATERMARK_STREAM};
use gale_tuple::{Time, Value};

use super::mocks::{Collector, Feeds};
use super::{compare, tuple_file};
use crate::client::StatusStream;

/// A topology has come to rest once this many checkpoints in a row have brought no output. The first may
/// have begun before the last step, and the second may only wake a timer.
const QUIET_CHECKPOINTS: u64 = 4;

pub struct Script<'a> {
    pub case: &'a TestCase,
    pub catalogue: &'a Catalogue,
    pub feeds: Feeds,
    pub collector: Collector,
    pub statuses: StatusStream<'a>,
    /// The latest event time that has been fed, or watermark that has been set.
    pub event_time: Option<i64>,
    /// The watermark that a step has last set.
    pub watermark: Option<i64>,
}

impl Script<'_> {
    /// Stops at the first step that fails, since the later ones would mostly fail for the same reason.
    pub async fn play(mut self) -> anyhow::Result<Vec<String>> {
        self.feed(&self.case.feeds).await?;
        for (number, step) in (1..).zip(&self.case.steps) {
            let is_first = number == 1 && self.case.feeds.is_empty();
            let problems =
                self.step(step, is_first).await.with_context(|| format!("in step {number}"))?;
            if !problems.is_empty() {
                return Ok(problems.iter().map(|it| format!("in step {number}, {it}")).collect());
            }
        }
        self.feeds.end();
        while self.next_checkpoint().await?.is_some() {}
        self.check(&self.case.expected).await
    }

    async fn step(&mut self, step: &Step, is_first: bool) -> anyhow::Result<Vec<String>> {
        if let Some(movement) = step.clock {
            self.rest().await?;
            let (Time(now), time) = (clock::now(), moved(Some(clock::now().0), movement)?);
            ensure!(
                is_first || time >= now,
                "the clock cannot go back from {}; set it in the first step",
                format_time(now)
            );
            clock::set(Some(Time(time)));
            self.rest().await?;
        }
        self.feed(&step.feeds).await?;
        if let Some(movement) = step.watermark {
            self.move_watermark(moved(self.event_time, movement)?)?;
        }
        self.rest().await?;
        self.check(&step.expected).await
    }

    fn move_watermark(&mut self, time: i64) -> anyhow::Result<()> {
        if let Some(last) = self.watermark.replace(time).filter(|last| time < *last) {
            bail!("the watermark cannot go back from {}", format_time(last));
        }
        self.event_time = self.event_time.max(Some(time));
        for MockSpout { id, event_time } in &self.case.mock_spouts {
            let Some(rule) = event_time else { continue };
            let stamp = time.saturating_add_unsigned(rule.lag_micros());
            ensure!(
                !is_future_dated(stamp, rule),
                "the watermark cannot reach {}, because times ahead of the real clock do not move it; use earlier times",
                format_time(time)
            );
            self.feeds.push(id, WATERMARK_STREAM, vec![Time(stamp).into()]);
        }
        Ok(())
    }

    async fn feed(&mut self, feeds: &[Tuples]) -> anyhow::Result<()> {
        for feed in feeds {
            let Tuples { streams, fields, tuples, .. } =
                tuple_file::with_rows(feed, self.catalogue).await?;
            let spout = self.case.mock_spouts.iter().find(|it| it.id == streams[0].source);
            let rule = spout.and_then(|it| it.event_time.as_ref());
            let time_field =
                rule.and_then(|rule| fields.iter().position(|it| it.name == rule.field));
            for tuple in tuples {
                let row = Vec::from_iter(tuple.into_iter().map(Option::unwrap_or_default));
                if let Some(Value::Time(time)) = time_field.and_then(|index| row.get(index))
                    && rule.is_some_and(|rule| !is_future_dated(time.0, rule))
                {
                    self.event_time = self.event_time.max(Some(time.0));
                }
                self.feeds.push(&streams[0].source, &streams[0].stream, row);
            }
        }
        Ok(())
    }

    /// Compares what has come out since each stream was last checked.
    async fn check(&self, expected: &[Tuples]) -> anyhow::Result<Vec<String>> {
        let mut problems = Vec::new();
        for tuples in expected {
            let found = self.collector.rows(&tuples.name);
            problems.extend(compare::differences(
                &tuple_file::with_rows(tuples, self.catalogue).await?,
                &found,
            ));
        }
        expected.iter().for_each(|tuples| self.collector.clear(&tuples.name));
        Ok(problems)
    }

    /// Waits until the topology has done all that follows from the steps so far.
    async fn rest(&mut self) -> anyhow::Result<()> {
        let mut quiet = None;
        loop {
            let checkpoint =
                self.next_checkpoint().await?.context("the topology has ended early")?;
            let (count, is_fed) = (self.collector.total(), self.feeds.is_empty());
            match quiet.filter(|(_, before)| is_fed && *before == count) {
                Some((since, _)) if checkpoint >= since + QUIET_CHECKPOINTS => return Ok(()),
                Some(_) => {}
                None => quiet = is_fed.then_some((checkpoint, count)),
            }
        }
    }

    /// The id of the last checkpoint in the next status, or `None` once the topology has ended well.
    async fn next_checkpoint(&mut self) -> anyhow::Result<Option<u64>> {
        let Some(status) = self.statuses.next().await? else { return Ok(None) };
        status.error.map_or(Ok(Some(status.checkpoint)), |error| Err(anyhow!(error)))
    }
}

fn is_future_dated(time: i64, rule: &EventTime) -> bool {
    time > Time::now().0.saturating_add_unsigned(rule.max_ahead_micros)
}

fn moved(from: Option<i64>, movement: Move) -> anyhow::Result<i64> {
    match movement {
        Move::To(time) => Ok(time),
        Move::By(length) => Ok(from
            .context("no tuple has been fed yet, so give the watermark as a time")?
            .saturating_add(length)),
    }
}
