//! Each key's frame: the rows that its next aggregates will cover.
//!
//! A frame is a queue of two stacks. Its older rows each have a summary of themselves and the later
//! ones of that stack, and the key's [`Head`] has the summary of the newer rows. So a row costs the
//! same however long the frame is, and nothing is ever subtracted. When no older row is left, all the
//! rows get summaries.
//!
//! Map 2 has the [rows](FrameRow), with their numbers as sequence numbers, and map 3 the heads.

use gale_operator::Stamp;
use gale_state::{State, clock};
use gale_tuple::{DecodeError, Encode, convert_number};

use super::column::{Argument, Backup, Column, FrameRow, Head};
use crate::aggregate::{Accumulator, NULL};
use crate::keyed_process::{ExpiringMap, Place};
use crate::time::TimeDomain;

/// The option `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Rows(i64),
    Time(i64),
    All,
}

pub struct Frames {
    pub size: Size,
    pub columns: Vec<Column>,
    rows: ExpiringMap,
    heads: ExpiringMap,
    value: Vec<u8>,
}

/// A row's encoded columns, or why it has none, as when a sum has too many digits.
pub type Results = Result<Vec<u8>, String>;

impl Frames {
    pub fn new(size: Size, columns: Vec<Column>) -> Self {
        let delay = if let Size::Time(length) = size { length + 1 } else { 0 };
        let [rows, heads] = [2, 3].map(|id| ExpiringMap::new(id, delay));
        Self { size, columns, rows, heads, value: Vec::new() }
    }

    /// When the first row or head can no longer matter, and whether it is a head. Only time ends a
    /// frame, and `lag` looks back over any time.
    fn first_expiry(&self, state: &mut State) -> Option<(i64, bool)> {
        let Size::Time(_) = self.size else { return None };
        let heads = Some(&self.heads).filter(|_| self.columns.iter().all(|it| it.lag.is_none()));
        let (row, head) = (self.rows.next_due(state), heads.and_then(|it| it.next_due(state)));
        [row.zip(Some(false)), head.zip(Some(true))].into_iter().flatten().min()
    }

    pub fn next_due(&self, state: &mut State) -> Option<i64> {
        self.first_expiry(state).map(|(due, _)| due)
    }

    pub fn expire_next(&mut self, state: &mut State) {
        if let Some((_, is_head)) = self.first_expiry(state) {
            let map = if is_head { &mut self.heads } else { &mut self.rows };
            map.take_next(state, &mut self.value);
        }
    }

    /// Adds a key's next row, and gives the encoded value of each column for it.
    pub fn push(
        &mut self,
        state: &mut State,
        key: &[u8],
        (stamp, domain): (Stamp, TimeDomain),
        arguments: Vec<Argument>,
    ) -> Result<Results, DecodeError> {
        let (last, mut head) = self.take_head(state, key, stamp)?;
        if stamp.time < last && domain == TimeDomain::Event {
            self.put_head(state, key, last, &head);
            return Ok(Err(
                "a later tuple of its key has been emitted, as at the end of an earlier run".into(),
            ));
        }
        // Rows must stay in order even if the clock goes back.
        let time = last.max(stamp.time);
        let mut lagged = Vec::new();
        for (index, (column, argument)) in self.columns.iter().zip(&arguments).enumerate() {
            let values = &mut head.lagged[index];
            let back = column.lag.and_then(|rows| values.get(values.len().checked_sub(rows)?));
            lagged.push(back.cloned().unwrap_or(NULL.into()));
            if let Some(rows) = column.lag {
                values.push_back(argument.clone().unwrap_or(NULL.into()));
                values.drain(..values.len().saturating_sub(rows));
            } else if column.is_small() || self.size == Size::All {
                column.add(&mut head.summaries[index], argument, head.rows);
            }
        }
        let totals = match self.size == Size::All || self.columns.iter().all(|it| it.lag.is_some())
        {
            true => head.summaries.clone(),
            false => self.slide(state, key, (time, arguments), &mut head)?,
        };
        head.rows += 1;
        self.put_head(state, key, time, &head);
        Ok(self.finish(&totals, &lagged))
    }

    fn put_head(&mut self, state: &mut State, key: &[u8], time: i64, head: &Head) {
        self.value.clear();
        head.save(&mut self.value);
        self.heads.push(state, key, (time, 0), &self.value);
    }

    /// Takes the head that a row with this stamp follows, with the time of that head's last row.
    fn take_head(
        &mut self,
        state: &mut State,
        key: &[u8],
        stamp: Stamp,
    ) -> Result<(i64, Head), DecodeError> {
        let (mut time, mut head) =
            match self.heads.take_first(state, key, |_| true, &mut self.value) {
                Some(last) => (last.time, Head::load(&self.columns, &self.value)?),
                None => (i64::MIN, Head::new(&self.columns)),
            };
        if let Some(backup) = head.backup.take_if(|_| stamp.time < time) {
            while self.rows.take_first(state, key, |_| true, &mut self.value).is_some() {}
            for (place, row) in &backup.rows {
                self.value.clear();
                row.save(&mut self.value);
                self.rows.push(state, key, *place, &self.value);
            }
            (time, head) = (backup.time, backup.head);
        }
        // Only the end of input or a provisional watermark lets a row go before its time.
        if !stamp.lineage.is_future() || stamp.time <= clock::now().0 {
            head.backup = None;
        } else if head.backup.is_none() {
            let load = |(at, value): (Place, Vec<u8>)| {
                Ok(((at.time, at.sequence), FrameRow::load(&self.columns, &value)?))
            };
            let rows = self
                .rows
                .values(state, key)
                .into_iter()
                .map(load)
                .collect::<Result<_, DecodeError>>()?;
            let copy = Head {
                summaries: head.summaries.clone(),
                lagged: head.lagged.clone(),
                rows: head.rows,
                backup: None,
            };
            head.backup = Some(Backup { time, rows, head: copy }.into());
        }
        Ok((time, head))
    }

    /// Adds a row to the frame, drops those that it pushes out, and gives each column's accumulator.
    fn slide(
        &mut self,
        state: &mut State,
        key: &[u8],
        (time, arguments): (i64, Vec<Argument>),
        head: &mut Head,
    ) -> Result<Vec<Accumulator>, DecodeError> {
        self.value.clear();
        FrameRow { arguments, summaries: Vec::new() }.save(&mut self.value);
        self.rows.push(state, key, (time, head.rows), &self.value);
        let (size, number) = (self.size, head.rows);
        let is_out = |it: &Place| match size {
            Size::Rows(rows) => it.sequence <= number - rows,
            Size::Time(length) => it.time < time - length,
            Size::All => false,
        };
        while self.rows.take_first(state, key, is_out, &mut self.value).is_some() {}

        self.rows.read_first(state, key, &mut self.value);
        let mut totals = FrameRow::load(&self.columns, &self.value)?.summaries;
        if totals.is_empty() {
            totals = self.summarize(state, key)?;
            head.summaries = Head::new(&self.columns).summaries;
        }
        for ((column, total), newer) in self.columns.iter().zip(&mut totals).zip(&head.summaries) {
            total.merge_summary(column.aggregate.function, newer);
        }
        self.add_up_large_columns(state, key, &mut totals).map(|()| totals)
    }

    /// Gives every row of the frame its summaries, and returns those of the first.
    fn summarize(
        &mut self,
        state: &mut State,
        key: &[u8],
    ) -> Result<Vec<Accumulator>, DecodeError> {
        // A column that is not small has a stand-in, which takes one byte.
        let start = |it: &Column| {
            if it.is_small() && it.lag.is_none() { it.empty() } else { Accumulator::Unknown }
        };
        let mut row =
            FrameRow { summaries: self.columns.iter().map(start).collect(), ..FrameRow::default() };
        for (place, value) in self.rows.values(state, key).into_iter().rev() {
            row.arguments = FrameRow::load(&self.columns, &value)?.arguments;
            for ((column, summary), argument) in
                self.columns.iter().zip(&mut row.summaries).zip(&row.arguments)
            {
                column.add(summary, argument, place.sequence);
            }
            self.value.clear();
            row.save(&mut self.value);
            self.rows.put(state, key, &place, &self.value);
        }
        Ok(row.summaries)
    }

    fn add_up_large_columns(
        &mut self,
        state: &mut State,
        key: &[u8],
        totals: &mut [Accumulator],
    ) -> Result<(), DecodeError> {
        let large = || self.columns.iter().enumerate().filter(|(_, it)| !it.is_small());
        if large().next().is_none() {
            return Ok(());
        }
        large().for_each(|(index, column)| totals[index] = column.empty());
        for (place, value) in self.rows.values(state, key) {
            let arguments = FrameRow::load(&self.columns, &value)?.arguments;
            large().for_each(|(index, column)| {
                column.add(&mut totals[index], &arguments[index], place.sequence)
            });
        }
        Ok(())
    }

    fn finish(&self, totals: &[Accumulator], lagged: &[Vec<u8>]) -> Results {
        let mut out = Vec::new();
        for ((Column { aggregate, lag }, total), lagged) in
            self.columns.iter().zip(totals).zip(lagged)
        {
            match (lag, convert_number(lagged, aggregate.input_type())) {
                (None, _) => total
                    .finish(aggregate, [total].into_iter(), &mut |_| {}, &mut out)
                    .map_err(|error| format!("`{aggregate}`: {error}"))?,
                (_, Some(converted)) => converted.encode(&mut out),
                (_, None) => out.extend_from_slice(lagged),
            }
        }
        Ok(out)
    }

    /// Rewrites the state of `old`. `sources` has the old index of each column.
    pub fn migrate(&mut self, old: &Self, sources: &[Option<usize>], state: &mut State) {
        self.rows.rewrite(state, |value, out| {
            FrameRow::load(&old.columns, value).map(|it| it.remap(sources).save(out))
        });
        self.heads.rewrite(state, |value, out| {
            Head::load(&old.columns, value).map(|it| it.remap(sources).save(out))
        });
    }

    /// How many rows the key has had since it was last forgotten.
    pub fn count(&mut self, state: &mut State, key: &[u8]) -> Option<i64> {
        self.heads.read_first(state, key, &mut self.value);
        Head::load(&self.columns, &self.value).ok().map(|head| head.rows)
    }
}
