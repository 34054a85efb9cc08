//! Reads the readings in a file with a library alone, into the types that Gale gives them.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use parquet::column::reader::get_typed_column_reader as typed;
use parquet::data_type::{ByteArrayType, DoubleType, Int64Type};
use parquet::file::reader::{FileReader, SerializedFileReader};
use serde::Deserialize;

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Deserialize)]
struct Reading<'a> {
    sensor: &'a str,
    at: &'a str,
    n: i64,
    value: f64,
}

impl Reading<'_> {
    fn take(&self) -> anyhow::Result<()> {
        black_box((self.sensor, self.at.parse::<Timestamp>()?, self.n, self.value));
        Ok(())
    }
}

pub fn read(path: &Path, expected: u64) -> anyhow::Result<()> {
    let file = File::open(path)?;
    let count = match path.extension().and_then(|it| it.to_str()).unwrap_or_default() {
        "jsonl" => lines(file, |line| serde_json::from_str::<Reading<'_>>(line)?.take())?,
        "json" => {
            let text = std::io::read_to_string(file)?;
            let all: Vec<Reading<'_>> = serde_json::from_str(&text)?;
            all.iter().try_for_each(Reading::take).map(|()| all.len() as u64)?
        }
        "csv" => csv(file)?,
        "gz" => csv(flate2::read::MultiGzDecoder::new(file))?,
        "zst" => csv(zstd::Decoder::new(file)?)?,
        "parquet" => parquet(file)?,
        _ => lines(file, |line| Ok(_ = black_box(line)))?,
    };
    ensure!(count == expected, "it has {count} records");
    Ok(())
}

fn lines(file: File, take: impl Fn(&str) -> anyhow::Result<()>) -> anyhow::Result<u64> {
    let (mut reader, mut line, mut count) =
        (BufReader::with_capacity(BUFFER_BYTES, file), String::new(), 0);
    while reader.read_line(&mut line)? > 0 {
        take(&line)?;
        line.clear();
        count += 1;
    }
    Ok(count)
}

fn csv(bytes: impl Read) -> anyhow::Result<u64> {
    let mut reader = csv::ReaderBuilder::new().buffer_capacity(BUFFER_BYTES).from_reader(bytes);
    let (mut record, mut count) = (csv::StringRecord::new(), 0);
    while reader.read_record(&mut record)? {
        let cell = |index| record.get(index).context("a cell is missing");
        Reading { sensor: cell(0)?, at: cell(1)?, n: cell(2)?.parse()?, value: cell(3)?.parse()? }
            .take()?;
        count += 1;
    }
    Ok(count)
}

/// By columns, which is the library's fastest way.
fn parquet(file: File) -> anyhow::Result<u64> {
    let (file, mut count) = (SerializedFileReader::new(file)?, 0);
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        let mut sensor = typed::<ByteArrayType>(group.get_column_reader(0)?);
        let mut at = typed::<Int64Type>(group.get_column_reader(1)?);
        let mut n = typed::<Int64Type>(group.get_column_reader(2)?);
        let mut value = typed::<DoubleType>(group.get_column_reader(3)?);
        loop {
            let (mut levels, mut texts, mut ints, mut floats) = Default::default();
            let (rows, ..) = sensor.read_records(1024, Some(&mut levels), None, &mut texts)?;
            at.read_records(rows, Some(&mut levels), None, &mut ints)?;
            n.read_records(rows, Some(&mut levels), None, &mut ints)?;
            value.read_records(rows, Some(&mut levels), None, &mut floats)?;
            texts.iter().try_for_each(|it| it.as_utf8().map(|text| _ = black_box(text)))?;
            black_box((ints, floats));
            if rows == 0 {
                break;
            }
            count += rows as u64;
        }
    }
    Ok(count)
}
