//! Writes a Parquet file in which each row sets one of several groups, as a checkpoint of Delta
//! Lake's log does.

use std::fs::File;

use parquet::basic::{Compression, Repetition};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::Value as Json;

use super::Fallible;

const GROUP_ROWS: usize = 20_000;

/// The schema's top level must be optional groups. Within them only leaves may be optional, and
/// every list and map is written empty.
pub struct SparseWriter<'a> {
    writer: SerializedFileWriter<&'a File>,
    rows: Vec<Json>,
}

impl<'a> SparseWriter<'a> {
    pub fn new(schema: &str, out: &'a File) -> Fallible<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer =
            SerializedFileWriter::new(out, parse_message_type(schema)?.into(), properties.into())?;
        Ok(Self { writer, rows: Vec::new() })
    }

    pub fn add(&mut self, row: Json) -> Fallible<()> {
        self.rows.push(row);
        if self.rows.len() >= GROUP_ROWS { self.write_group() } else { Ok(()) }
    }

    pub fn close(mut self) -> Fallible<()> {
        self.write_group()?;
        Ok(self.writer.close().map(drop)?)
    }

    fn write_group(&mut self) -> Fallible<()> {
        let (rows, leaves) =
            (std::mem::take(&mut self.rows), self.writer.schema_descr().columns().to_vec());
        if rows.is_empty() {
            return Ok(());
        }
        let (mut group, repeats) = (self.writer.next_row_group()?, vec![0; rows.len()]);
        for leaf in leaves {
            let (path, is_nested) = (leaf.path().parts(), leaf.max_rep_level() > 0);
            let is_optional =
                leaf.self_type().get_basic_info().repetition() == Repetition::OPTIONAL;
            let (mut levels, mut values) = (Vec::new(), Vec::new());
            for row in &rows {
                let value = path.iter().fold(row, |value, key| &value[key]);
                let has_value =
                    !(is_nested || row[&path[0]].is_null() || (is_optional && value.is_null()));
                levels.push(if has_value {
                    leaf.max_def_level()
                } else {
                    (!row[&path[0]].is_null()).into()
                });
                values.extend(has_value.then_some(value));
            }
            let mut column = group.next_column()?.ok_or("a column is missing")?;
            let (levels, repeats) = (Some(&levels[..]), is_nested.then_some(&repeats[..]));
            let ints = || values.iter().map(|it| it.as_i64().unwrap_or_default());
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(it) => it.write_batch(
                    &Vec::from_iter(values.iter().map(|it| **it == true)),
                    levels,
                    repeats,
                ),
                ColumnWriter::Int32ColumnWriter(it) => {
                    it.write_batch(&Vec::from_iter(ints().map(|it| it as i32)), levels, repeats)
                }
                ColumnWriter::Int64ColumnWriter(it) => {
                    it.write_batch(&Vec::from_iter(ints()), levels, repeats)
                }
                ColumnWriter::ByteArrayColumnWriter(it) => {
                    let texts =
                        values.iter().map(|it| ByteArray::from(it.as_str().unwrap_or_default()));
                    it.write_batch(&Vec::from_iter(texts), levels, repeats)
                }
                _ => return Err("a column has a type that Gale does not write".into()),
            }?;
            column.close()?;
        }
        Ok(group.close().map(drop)?)
    }
}
