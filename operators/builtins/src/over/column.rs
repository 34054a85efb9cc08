//! One of the fields that `over` adds, and what it keeps of each row.

use std::collections::VecDeque;

use gale_operator::{EventOrder, Problem};
use gale_tuple::{DecodeError, Encode, Reader, write};

use crate::aggregate::{Accumulator, Aggregate, Function, NULL, Parser};

pub struct Column {
    pub aggregate: Aggregate,
    /// For `lag`, how many rows back it looks. Its aggregate then only gives each row's value.
    pub lag: Option<usize>,
}

/// What a row contributes to a column. It is `None` if an update has added the column since.
pub type Argument = Option<Vec<u8>>;

impl Column {
    pub fn parse(parser: &Parser<'_>, text: &str) -> Result<Self, Problem> {
        Ok(match parser.parse_lag(text).transpose()? {
            Some((aggregate, rows)) => Self { aggregate, lag: Some(rows) },
            None => Self { aggregate: parser.parse(text)?, lag: None },
        })
    }

    /// Whether its accumulator is small, so that each row of a frame can have one.
    pub fn is_small(&self) -> bool {
        use Function::{ApproxDistinct, ApproxQuantile, TopK};
        !self.keeps_values()
            && !matches!(self.aggregate.function, ApproxDistinct | ApproxQuantile(_) | TopK(_))
    }

    pub fn keeps_values(&self) -> bool {
        use Function::{Collect, DecimalQuantile, Distinct, Quantile};
        matches!(self.aggregate.function, Collect | Distinct | Quantile(_) | DecimalQuantile(_))
    }

    pub fn empty(&self) -> Accumulator {
        Accumulator::new(self.aggregate.function)
    }

    /// Adds the key's row with this number.
    pub fn add(&self, accumulator: &mut Accumulator, argument: &Argument, number: i64) {
        let place = EventOrder { sequence: number, ..EventOrder::default() };
        match argument.as_deref() {
            None => *accumulator = Accumulator::Unknown,
            Some(NULL) => {}
            Some(value) => _ = accumulator.add(self.aggregate.function, value, place),
        }
    }

    /// Checkpoints hold this text, so it must not change.
    pub fn shape(&self) -> String {
        format!("{}{}", if self.lag.is_some() { "lag of " } else { "" }, self.aggregate)
    }
}

/// A row of a frame. As a stored format it is its arguments, each as bytes or null, and then its
/// summaries if it has any.
#[derive(Default)]
pub struct FrameRow {
    pub arguments: Vec<Argument>,
    /// Empty, or for each column the accumulator of this row and the later ones that have summaries.
    pub summaries: Vec<Accumulator>,
}

/// What is kept once for each key. As a stored format it is its fields in order.
pub struct Head {
    /// How many rows the key has had.
    pub rows: i64,
    /// For each column, the accumulator of the rows that have no summaries.
    pub summaries: Vec<Accumulator>,
    /// For each `lag`, the values of the latest rows.
    pub lagged: Vec<VecDeque<Vec<u8>>>,
    /// Present while the frame has rows that were taken before their time. It is absent as no bytes.
    pub backup: Option<Box<Backup>>,
}

/// A key's state from before its future-dated rows, to go back to if on-time rows come again.
pub struct Backup {
    pub time: i64,
    /// Each row's time and number.
    pub rows: Vec<((i64, i64), FrameRow)>,
    pub head: Head,
}

impl Backup {
    fn load(columns: &[Column], reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (time, count) = (reader.read()?, reader.read::<usize>()?);
        let row =
            |_| Ok(((reader.read()?, reader.read()?), FrameRow::load(columns, reader.read()?)?));
        let rows = (0..count).map(row).collect::<Result<_, DecodeError>>()?;
        Ok(Self { time, rows, head: Head::load(columns, reader.rest())? })
    }

    fn save(&self, out: &mut Vec<u8>) {
        [self.time, self.rows.len() as i64].iter().for_each(|it| it.encode(out));
        for ((time, number), row) in &self.rows {
            let mut value = Vec::new();
            row.save(&mut value);
            [time, number].iter().for_each(|it| it.encode(out));
            write::bytes(out, &value);
        }
        self.head.save(out);
    }

    fn remap(self, sources: &[Option<usize>]) -> Self {
        let rows = self.rows.into_iter().map(|(place, row)| (place, row.remap(sources))).collect();
        Self { time: self.time, rows, head: self.head.remap(sources) }
    }
}

fn load_summaries(
    columns: &[Column],
    reader: &mut Reader<'_>,
) -> Result<Vec<Accumulator>, DecodeError> {
    columns.iter().map(|it| Accumulator::load(it.aggregate.function, reader)).collect()
}

/// `sources` has the old index of each new column.
fn remap_summaries(old: &[Accumulator], sources: &[Option<usize>]) -> Vec<Accumulator> {
    sources.iter().map(|source| source.map_or(Accumulator::Unknown, |it| old[it].clone())).collect()
}

impl FrameRow {
    pub fn load(columns: &[Column], value: &[u8]) -> Result<Self, DecodeError> {
        let reader = &mut Reader::new(value);
        let arguments = columns.iter().map(|_| Ok(reader.read::<Option<&[u8]>>()?.map(Vec::from)));
        let arguments = arguments.collect::<Result<_, DecodeError>>()?;
        let summaries =
            if reader.rest().is_empty() { Vec::new() } else { load_summaries(columns, reader)? };
        Ok(Self { arguments, summaries })
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        for argument in &self.arguments {
            match argument {
                Some(value) => write::bytes(out, value),
                None => write::null(out),
            }
        }
        self.summaries.iter().for_each(|it| it.save(out));
    }

    pub fn remap(self, sources: &[Option<usize>]) -> Self {
        let arguments = sources.iter().map(|source| self.arguments[(*source)?].clone()).collect();
        let summaries = if self.summaries.is_empty() {
            Vec::new()
        } else {
            remap_summaries(&self.summaries, sources)
        };
        Self { arguments, summaries }
    }
}

impl Head {
    pub fn new(columns: &[Column]) -> Self {
        let summaries = columns.iter().map(Column::empty).collect();
        Self { rows: 0, summaries, lagged: vec![VecDeque::new(); columns.len()], backup: None }
    }

    pub fn load(columns: &[Column], value: &[u8]) -> Result<Self, DecodeError> {
        let reader = &mut Reader::new(value);
        let (rows, summaries) = (reader.read()?, load_summaries(columns, reader)?);
        let lagged = columns
            .iter()
            .map(|_| (0..reader.list()?).map(|_| reader.skip().map(Vec::from)).collect());
        let lagged = lagged.collect::<Result<_, _>>()?;
        let backup =
            (!reader.rest().is_empty()).then(|| Backup::load(columns, reader)).transpose()?;
        Ok(Self { rows, summaries, lagged, backup: backup.map(Box::new) })
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        self.rows.encode(out);
        self.summaries.iter().for_each(|it| it.save(out));
        for values in &self.lagged {
            write::list(out, values.len());
            values.iter().for_each(|value| out.extend_from_slice(value));
        }
        self.backup.iter().for_each(|it| it.save(out));
    }

    pub fn remap(self, sources: &[Option<usize>]) -> Self {
        let lagged = sources
            .iter()
            .map(|source| source.map(|it| self.lagged[it].clone()).unwrap_or_default());
        Self {
            rows: self.rows,
            summaries: remap_summaries(&self.summaries, sources),
            lagged: lagged.collect(),
            backup: self.backup.map(|it| it.remap(sources).into()),
        }
    }
}
