//! The `file` bolt under `format: delta`: its options, and the piece in which its rows gather.

use std::sync::Arc;
use std::time::Duration;

use gale_connector::lookup::names;
use gale_formats::parquet::ParquetWriter;
use gale_formats::{JsonLines, Writer};
use gale_operator::{
    Committer, Declaration, Description, Fault, FileUse, OpenContext, Operator, Options, Stamp,
    Takes, all_fields, suggest,
};
use gale_tuple::abi::Input;
use gale_tuple::decimal::MAX_DIGITS;
use gale_tuple::{Field, Row, Time, Type, Value};

use super::committer::{KIND, Shared, TableCommitter, VERSION};
use super::log::Log;
use crate::bolt::whole_files::{Piece, Staging, WholeFiles};
use crate::store::{S3Options, Store, is_bucket};

const DECIMAL_SCALE: u8 = 9;

struct Settings<'a> {
    root: String,
    s3: S3Options,
    key: Vec<&'a str>,
    retention: Option<Duration>,
    decimal_scale: u8,
}

fn read(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("file", with);
    let (root, s3) = super::read_place(&mut options);
    let scale = |it: &Value| u8::try_from(it.as_int()?).ok().filter(|it| *it <= MAX_DIGITS);
    let settings = Settings {
        root,
        s3,
        key: options.typed("key", "a field, or a list of fields", names).unwrap_or_default(),
        retention: options.duration("retention"),
        decimal_scale: options
            .typed("decimal_scale", "a whole number up to 38", scale)
            .unwrap_or(DECIMAL_SCALE),
    };
    (settings, options)
}

pub fn describe(declared: &Declaration<'_>) -> Description {
    let (Settings { root, key, .. }, mut options) = read(declared.options);
    S3Options::check_declared(&mut options);
    let mut indexes = |input: &Input| {
        let all = Vec::from_iter(input.fields.iter().map(|it| &*it.name));
        let mut index = |name: &&str| {
            let found = all.iter().position(|it| it == name);
            if found.is_none() {
                options.refuse(
                    "key",
                    format!("`{}` emits no field `{name}`", input.source),
                    suggest(name, &all),
                );
            }
            found
        };
        key.iter().filter_map(&mut index).collect()
    };
    let group_by = declared.inputs.iter().filter(|_| !key.is_empty()).map(&mut indexes).collect();
    let file = |task| FileUse { path: format!("{root}part-{task}"), task, writes: true };
    Description {
        files: (0..declared.tasks).filter(|_| !is_bucket(&root)).map(file).collect(),
        commits_once: Some(true),
        takes: vec![Takes::Changes],
        group_by,
        problems: options.finish(),
        ..Description::default()
    }
}

pub async fn open(
    OpenContext { setup, gate, stages, .. }: &OpenContext,
) -> Result<Operator, Fault> {
    let (Settings { root, s3, key, retention, decimal_scale }, options) = read(&setup.options);
    options.finish_opening()?;
    let (log, fields) =
        (Log { store: Store::open(&root, &s3, gate).await? }, all_fields(&setup.inputs));
    let shared = Shared::new(
        log,
        (fields.clone(), decimal_scale),
        (setup.task == 0).then_some(retention),
        (s3, gate.clone()),
    );
    let key = key.into_iter().map(Into::into).collect();
    let staging = TableStaging::new(shared, &setup.inputs, key, [setup.task, setup.tasks]);
    Ok(Operator::Bolt(Box::new(WholeFiles::new(staging, setup.task, *stages))))
}

pub struct TableStaging {
    shared: Arc<Shared>,
    key: Vec<Value>,
    /// The task's number, and the number of tasks.
    lane: [u32; 2],
    writer: JsonLines,
    /// Present if a column holds decimals.
    decimals: Option<ParquetWriter>,
    times: Vec<TimeColumn>,
    lines: Vec<u8>,
    count: i64,
    has_event_time: bool,
    watermark: i64,
    /// The watermark of the last piece.
    taken_watermark: i64,
}

struct TimeColumn {
    name: String,
    /// The field's index in each input.
    indexes: Vec<Option<usize>>,
    /// The earliest and the latest time in the piece.
    range: Option<(i64, i64)>,
    is_untimed: bool,
}

impl TableStaging {
    pub fn new(shared: Arc<Shared>, inputs: &[Input], key: Vec<Value>, lane: [u32; 2]) -> Self {
        let (fields, scale) = &shared.columns;
        let column = |Field { name, .. }: &Field| {
            let indexes = inputs
                .iter()
                .map(|input| input.fields.iter().position(|it| it.name == *name))
                .collect();
            TimeColumn { name: name.clone(), indexes, range: None, is_untimed: false }
        };
        let has_decimals = fields.iter().any(|it| it.holds == Type::Decimal);
        Self {
            key,
            lane,
            writer: JsonLines::new(inputs),
            decimals: has_decimals.then(|| ParquetWriter::of_fields(fields.clone(), Some(*scale))),
            times: fields.iter().filter(|it| it.holds == Type::Time).map(column).collect(),
            lines: Vec::new(),
            count: 0,
            has_event_time: false,
            watermark: Stamp::NEVER,
            taken_watermark: Stamp::NEVER,
            shared,
        }
    }
}

impl Staging for TableStaging {
    const KEEPS_ORDER: bool = true;

    fn add(&mut self, input: usize, row: Row<'_>, stamp: Option<&Stamp>) -> Result<(), String> {
        let start = self.lines.len();
        let written = self.writer.write(input, row, &mut self.lines).and_then(|()| match &mut self
            .decimals
        {
            Some(decimals) => {
                decimals.admit_decimals(&String::from_utf8_lossy(&self.lines[start..]))
            }
            None => Ok(()),
        });
        written.inspect_err(|_| self.lines.truncate(start))?;
        let event_time = stamp.filter(|it| it.has_time()).map(|it| it.time);
        for column in &mut self.times {
            let Some(Ok(Time(time))) = column.indexes[input].map(|index| row.get(index)) else {
                continue;
            };
            column.range = Some(
                column.range.map_or((time, time), |(low, high)| (low.min(time), high.max(time))),
            );
            column.is_untimed |= event_time.is_none_or(|it| time < it);
        }
        (self.count, self.has_event_time) =
            (self.count + 1, self.has_event_time || event_time.is_some());
        Ok(())
    }

    /// The watermark after the end of the input would make every row of a later run late.
    fn note_watermark(&mut self, Time(watermark): Time) {
        if watermark < i64::MAX {
            self.watermark = self.watermark.max(watermark);
        }
    }

    fn bytes(&self) -> usize {
        self.lines.len() + usize::from(self.watermark > self.taken_watermark)
    }

    fn take(&mut self, name: String) -> Piece {
        self.taken_watermark = self.watermark;
        let untimed = self
            .times
            .iter()
            .filter(|it| it.is_untimed)
            .map(|it| it.name.as_str().into())
            .collect();
        let ranges = self.times.iter_mut().filter_map(|column| {
            column.range.take().map(|(low, high)| {
                (column.name.clone(), Value::List(vec![low.into(), high.into()]))
            })
        });
        let has_watermark = self.has_event_time || self.watermark > Stamp::NEVER;
        Piece(Value::map([
            (KIND, VERSION.into()),
            ("root", self.shared.log.store.root().into()),
            ("file", format!("{}/part-{name}.parquet", crate::today()).into()),
            ("server", self.shared.log.store.server().into()),
            ("name", name.into()),
            ("after", self.shared.next_version().cast_signed().into()),
            ("fields", Piece::save_fields(&self.shared.columns.0)),
            ("decimal_scale", Value::Int(self.shared.columns.1.into())),
            ("key", Value::List(self.key.clone())),
            ("task", Value::Int(self.lane[0].into())),
            ("tasks", Value::Int(self.lane[1].into())),
            ("watermark", has_watermark.then_some(self.watermark).into()),
            ("untimed", Value::List(untimed)),
            ("ranges", Value::map(ranges)),
            ("count", std::mem::take(&mut self.count).into()),
            ("lines", Value::Bytes(std::mem::take(&mut self.lines))),
        ]))
    }

    fn committer(&self) -> Box<dyn Committer> {
        Box::new(TableCommitter(self.shared.clone()))
    }
}
