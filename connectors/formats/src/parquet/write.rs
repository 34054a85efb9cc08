//! Converts JSON Lines that Gale wrote into a Parquet file. Rows wait as JSON Lines until their
//! file is written.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};

use gale_operator::{Options, all_fields};
use gale_tuple::abi::Input;
use gale_tuple::decimal::MAX_DIGITS;
use gale_tuple::{Field, Type, Value};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::types::Type as Schema;

use super::Fallible;
use super::column_type::{ColumnType, Digits, each_decimal, write_column};
use crate::json::pick::JsonPicker;
use crate::{Decoding, Format, numeral};

type Earlier = SerializedFileReader<File>;

/// A row group holds about this many bytes of the JSON Lines.
const GROUP_BYTES: usize = 16 << 20;

/// Writes Parquet files whose columns are the fields of all of a bolt's inputs.
#[derive(Clone)]
pub struct ParquetWriter {
    fields: Vec<Field>,
    picker: JsonPicker,
    /// If this is set, no column's type depends on its values, and decimals have this scale.
    fixed_scale: Option<u8>,
}

/// The value that `write` stored under this key in a file's metadata.
pub fn metadata_value(file: File, key: &str) -> Fallible<Option<String>> {
    let file = SerializedFileReader::new(file)?;
    let mut notes = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    Ok(notes.find(|note| note.key == key).and_then(|note| note.value.clone()))
}

impl ParquetWriter {
    pub fn new(inputs: &[Input]) -> Self {
        Self::of_fields(all_fields(inputs), None)
    }

    /// With `fixed_scale`, every file gets the same types, and untyped fields are JSON text.
    pub fn of_fields(fields: Vec<Field>, fixed_scale: Option<u8>) -> Self {
        let decoding =
            Decoding::read(&mut Options::new("file", &Value::Null), Format::JsonLines, &[]);
        Self { picker: JsonPicker::new(&decoding.decoder(&fields).wanted), fields, fixed_scale }
    }

    /// Refuses a line with a decimal that the fixed scale has no room for.
    pub fn admit_decimals(&mut self, line: &str) -> Result<(), String> {
        let Some(scale) = self.fixed_scale else { return Ok(()) };
        self.picker.find(line)?;
        for (index, field) in
            self.fields.iter().enumerate().filter(|(_, it)| it.holds == Type::Decimal)
        {
            let json = self.picker.get(line, index);
            let units = crate::binary::units(json, scale.into());
            if json != "null"
                && units.is_none_or(|it| it.unsigned_abs() >= 10_u128.pow(MAX_DIGITS.into()))
            {
                return Err(format!(
                    "`{}` has {MAX_DIGITS} digits with {scale} after the point (`decimal_scale`), which {json:.80} does not fit",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// Returns the types of an existing file's columns, or refuses a file that these rows could not
    /// be added to.
    pub fn check(&self, earlier: File) -> Fallible<Vec<Type>> {
        let plain = |it| if let ColumnType::Plain(holds) = it { holds } else { Type::Any };
        Ok(self.types_of(&Earlier::new(earlier)?)?.into_iter().map(plain).collect())
    }

    pub fn has_untyped_fields(&self) -> bool {
        self.fields.iter().any(|field| field.holds == Type::Any)
    }

    /// Refuses a line that columns of these types could not hold.
    pub fn admit(&mut self, line: &str, types: &[Type]) -> Result<(), String> {
        self.picker.find(line)?;
        for (index, (field, holds)) in self.fields.iter().zip(types).enumerate() {
            let json = self.picker.get(line, index);
            let is_rounded = *holds == Type::Float && is_number(json) && !numeral::fits_float(json);
            if field.holds == Type::Any
                && *holds != Type::Any
                && (is_rounded || ColumnType::Plain(*holds).encode(json, &mut Vec::new()).is_err())
            {
                return Err(format!(
                    "the file's column `{}` is of the type `{holds}`, which {json:.80} is not; declare the field's type",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// Writes the rows of `earlier`, and then those of the whole `lines`.
    pub fn write(
        &mut self,
        earlier: Option<File>,
        lines: &File,
        note: Option<(&str, String)>,
        out: &File,
    ) -> Fallible<()> {
        let reader =
            earlier.as_ref().map(|it| Fallible::Ok(Earlier::new(it.try_clone()?)?)).transpose()?;
        let before = match &reader {
            Some(reader) => self.types_of(reader)?,
            None if let Some(scale) = self.fixed_scale => {
                let fixed = |field: &Field| match field.holds {
                    Type::Decimal => ColumnType::Decimal { precision: MAX_DIGITS, scale },
                    holds => ColumnType::of(holds),
                };
                self.fields.iter().map(fixed).collect()
            }
            None => self.types_in(lines)?,
        };
        let types = match self.fixed_scale {
            Some(_) => before.clone(),
            None => self.widened(&before, reader.as_ref(), lines)?,
        };
        let columns = self.fields.iter().zip(&types).map(|(field, it)| it.schema(&field.name));
        let schema = Schema::group_type_builder("schema")
            .with_fields(columns.collect::<Fallible<_>>()?)
            .build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(
                note.map(|(key, value)| vec![KeyValue::new(key.into(), value)]),
            );
        let mut writer = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
        for (reader, earlier) in reader.iter().zip(&earlier) {
            for group in 0..reader.num_row_groups() {
                let group = reader.get_row_group(group)?;
                copy_group((earlier, &*group), [&before, &types], writer.next_row_group()?)?;
            }
        }
        let (mut values, mut bytes) = (vec![Vec::new(); types.len()], 0);
        let mut flush = |values: &mut Vec<Vec<u8>>| {
            let mut group = writer.next_row_group()?;
            for values in values {
                write_column(&std::mem::take(values), &mut group)?;
            }
            group.close()?;
            Fallible::Ok(())
        };
        let fields = self.fields.clone();
        self.each_line(lines, |picker, line| {
            for (index, (holds, values)) in types.iter().zip(&mut values).enumerate() {
                holds
                    .encode(picker.get(line, index), values)
                    .map_err(|error| format!("column `{}`: {error}", fields[index].name))?;
            }
            bytes += line.len();
            if bytes >= GROUP_BYTES {
                (bytes, _) = (0, flush(&mut values)?);
            }
            Ok(())
        })?;
        if bytes > 0 {
            flush(&mut values)?;
        }
        writer.close()?;
        Ok(())
    }

    fn each_line(
        &mut self,
        mut lines: &File,
        mut take: impl FnMut(&JsonPicker, &str) -> Fallible<()>,
    ) -> Fallible<()> {
        lines.rewind()?;
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 16, lines), String::new());
        while lines.read_line(&mut line)? > 0 {
            self.picker.find(&line)?;
            take(&self.picker, &line)?;
            line.clear();
        }
        Ok(())
    }

    /// Infers the column types. A field with no declared type gets the type of its values, if they
    /// agree.
    fn types_in(&mut self, lines: &File) -> Fallible<Vec<ColumnType>> {
        let open: Vec<usize> =
            (0..self.fields.len()).filter(|&it| self.fields[it].holds == Type::Any).collect();
        let mut types: Vec<_> =
            self.fields.iter().map(|it| Some(it.holds).filter(|it| *it != Type::Any)).collect();
        if !open.is_empty() {
            let mut fits_float = vec![true; types.len()];
            self.each_line(lines, |picker, line| {
                for &field in &open {
                    let json = picker.get(line, field);
                    let found = match json.as_bytes()[0] {
                        b'n' => continue,
                        b't' | b'f' => Type::Bool,
                        b'"' => Type::String,
                        b'[' | b'{' => Type::Any,
                        _ if json.parse::<i64>().is_ok() => Type::Int,
                        _ if json.contains(['.', 'e', 'E']) => Type::Float,
                        _ => Type::Any,
                    };
                    fits_float[field] &= is_number(json) && numeral::fits_float(json);
                    types[field] =
                        Some(match (types[field].unwrap_or(found), found) {
                            (Type::Int, Type::Int) => Type::Int,
                            (Type::Int | Type::Float, Type::Int | Type::Float) => {
                                if fits_float[field] { Type::Float } else { Type::Any }
                            }
                            (before, _) if before == found => found,
                            _ => Type::Any,
                        });
                }
                Ok(())
            })?;
        }
        Ok(types.into_iter().map(|holds| ColumnType::of(holds.unwrap_or(Type::Any))).collect())
    }

    /// Widens each decimal column of `types` until it has room for every digit of every row.
    fn widened(
        &mut self,
        types: &[ColumnType],
        earlier: Option<&Earlier>,
        lines: &File,
    ) -> Fallible<Vec<ColumnType>> {
        let mut decimals: Vec<_> = (types.iter().enumerate())
            .filter_map(|(column, it)| Some((column, it.room()?, Digits::default())))
            .collect();
        if !decimals.is_empty() {
            self.each_line(lines, |picker, line| {
                decimals.iter_mut().for_each(|(at, _, needed)| needed.take(picker.get(line, *at)));
                Ok(())
            })?;
        }
        let mut types = types.to_vec();
        for (column, room, mut needed) in decimals {
            if room.covers(needed) {
                continue;
            }
            for (file, group) in
                earlier.iter().flat_map(|it| (0..it.num_row_groups()).map(move |group| (it, group)))
            {
                each_decimal(&*file.get_row_group(group)?, column, |json| {
                    needed.take(json);
                    Ok(())
                })?;
            }
            types[column] = ColumnType::holding(needed);
        }
        Ok(types)
    }

    fn types_of(&self, earlier: &Earlier) -> Fallible<Vec<ColumnType>> {
        let found = earlier.metadata().file_metadata().schema().get_fields();
        let types: Option<Vec<_>> =
            self.fields.iter().zip(found).map(|(field, it)| ColumnType::found(field, it)).collect();
        let types = types.filter(|_| found.len() == self.fields.len());
        Ok(types.ok_or("it has other columns than these tuples have; write to another file")?)
    }
}

fn is_number(json: &str) -> bool {
    matches!(json.as_bytes(), [b'-' | b'0'..=b'9', ..])
}

/// Copies each column's bytes as they are, unless it holds decimals and has been widened.
fn copy_group(
    (file, group): (&File, &dyn RowGroupReader),
    [before, after]: [&[ColumnType]; 2],
    mut copy: SerializedRowGroupWriter<'_, &File>,
) -> Fallible<()> {
    for (column, metadata) in group.metadata().columns().iter().cloned().enumerate() {
        if before[column] != after[column] {
            let mut values = Vec::new();
            each_decimal(group, column, |json| Ok(after[column].encode(json, &mut values)?))?;
            write_column(&values, &mut copy)?;
            continue;
        }
        let (bytes_written, rows_written) =
            (metadata.compressed_size() as u64, group.metadata().num_rows() as u64);
        let (bloom_filter, column_index, offset_index) = Default::default();
        let chunk = ColumnCloseResult {
            bytes_written,
            rows_written,
            metadata,
            bloom_filter,
            column_index,
            offset_index,
        };
        copy.append_column(file, chunk)?;
    }
    copy.close()?;
    Ok(())
}
