//! Makes a Parquet file of JSON Lines that Gale wrote, which is how rows wait for their file.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::sync::Arc;

use gale_operator::{Options, all_fields};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Reader, Token, Type, Value};
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::{ColumnCloseResult, ColumnWriter};
use parquet::data_type::ByteArray;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type as Schema, TypePtr};

use crate::format::json_pick::JsonPicker;
use crate::format::times::Times;
use crate::format::{Decoding, Format, json_read};

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// A row group has about this much of the lines.
const GROUP_BYTES: usize = 16 << 20;

/// The types that have a column of their own. Any other value is JSON text.
const PLAIN: [Type; 6] =
    [Type::Bool, Type::Int, Type::Float, Type::String, Type::Bytes, Type::Time];

/// The columns of a file: the fields of all of a bolt's inputs.
#[derive(Clone)]
pub struct Sheet {
    fields: Vec<Field>,
    picker: JsonPicker,
}

/// The value that `write` noted in a file under this key.
pub fn noted_in(file: File, key: &str) -> Outcome<Option<String>> {
    let file = SerializedFileReader::new(file)?;
    let mut notes = file.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    Ok(notes.find(|note| note.key == key).and_then(|note| note.value.clone()))
}

impl Sheet {
    pub fn new(inputs: &[Input]) -> Self {
        let fields = all_fields(inputs);
        let decoding =
            Decoding::read(&mut Options::new("file", &Value::Null), Format::JsonLines, &[]);
        Self { picker: JsonPicker::new(&decoding.decoder(&fields).wanted), fields }
    }

    /// The types of a file's columns. It refuses one that these rows could not be added to.
    pub fn check(&self, earlier: File) -> Outcome<Vec<Type>> {
        self.types_of(&SerializedFileReader::new(earlier)?)
    }

    pub fn has_untyped_fields(&self) -> bool {
        self.fields.iter().any(|field| field.holds == Type::Any)
    }

    /// Refuses a line that columns of these types could not hold.
    pub fn admit(&mut self, line: &str, types: &[Type]) -> Result<(), String> {
        self.picker.find(line)?;
        for (index, (field, holds)) in self.fields.iter().zip(types).enumerate() {
            let json = self.picker.get(line, index);
            let is_rounded = *holds == Type::Float && is_beyond_float(json);
            if is_rounded
                || json_read::field(json, *holds, &Times::default(), &mut Vec::new()).is_err()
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
        note: (&str, String),
        out: &File,
    ) -> Outcome<()> {
        let reader = earlier
            .as_ref()
            .map(|it| Outcome::Ok(SerializedFileReader::new(it.try_clone()?)?))
            .transpose()?;
        let types = match &reader {
            Some(reader) => self.types_of(reader)?,
            None => self.types_in(lines)?,
        };
        let columns =
            self.fields.iter().zip(&types).map(|(field, holds)| column(&field.name, *holds));
        let schema = Schema::group_type_builder("schema")
            .with_fields(columns.collect::<Outcome<_>>()?)
            .build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_key_value_metadata(Some(vec![KeyValue::new(note.0.into(), note.1)]));
        let mut writer = SerializedFileWriter::new(out, schema.into(), properties.build().into())?;
        for (reader, earlier) in reader.iter().zip(&earlier) {
            for group in reader.metadata().row_groups() {
                let mut copy = writer.next_row_group()?;
                for metadata in group.columns().iter().cloned() {
                    let (bytes_written, rows_written) =
                        (metadata.compressed_size() as u64, group.num_rows() as u64);
                    let (bloom_filter, column_index, offset_index) = Default::default();
                    let chunk = ColumnCloseResult {
                        bytes_written,
                        rows_written,
                        metadata,
                        bloom_filter,
                        column_index,
                        offset_index,
                    };
                    copy.append_column(earlier, chunk)?;
                }
                copy.close()?;
            }
        }
        let (mut values, mut bytes, times) = (vec![Vec::new(); types.len()], 0, Times::default());
        let mut flush = |values: &mut Vec<Vec<u8>>| {
            let mut group = writer.next_row_group()?;
            for values in values {
                let mut column = group.next_column()?.ok_or("a column is missing")?;
                write_column(&std::mem::take(values), column.untyped())?;
                column.close()?;
            }
            group.close()?;
            Outcome::Ok(())
        };
        let fields = self.fields.clone();
        self.each_line(lines, |picker, line| {
            for (index, (holds, values)) in types.iter().zip(&mut values).enumerate() {
                match picker.get(line, index) {
                    json if *holds == Type::Any && json != "null" => {
                        gale_tuple::write::str(values, json)
                    }
                    json => json_read::field(json, *holds, &times, values)
                        .map_err(|error| format!("column `{}`: {error}", fields[index].name))?,
                }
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
        mut take: impl FnMut(&JsonPicker, &str) -> Outcome<()>,
    ) -> Outcome<()> {
        lines.rewind()?;
        let (mut lines, mut line) = (BufReader::with_capacity(1 << 16, lines), String::new());
        while lines.read_line(&mut line)? > 0 {
            self.picker.find(&line)?;
            take(&self.picker, &line)?;
            line.clear();
        }
        Ok(())
    }

    /// A field with no type has that of its values, if they agree.
    fn types_in(&mut self, lines: &File) -> Outcome<Vec<Type>> {
        let open: Vec<usize> =
            (0..self.fields.len()).filter(|&it| self.fields[it].holds == Type::Any).collect();
        let mut types: Vec<_> =
            self.fields.iter().map(|it| PLAIN.contains(&it.holds).then_some(it.holds)).collect();
        if !open.is_empty() {
            let mut has_long_int = vec![false; types.len()];
            self.each_line(lines, |picker, line| {
                for &field in &open {
                    let json = picker.get(line, field);
                    let found = match json.as_bytes()[0] {
                        b'n' => continue,
                        b't' | b'f' => Type::Bool,
                        b'"' => Type::String,
                        b'[' | b'{' => Type::Any,
                        _ if json.contains(['.', 'e', 'E']) => Type::Float,
                        _ => Type::Int,
                    };
                    has_long_int[field] |= found == Type::Int && is_beyond_float(json);
                    types[field] = Some(match (types[field].unwrap_or(found), found) {
                        (Type::Int, Type::Float) | (Type::Float, Type::Int | Type::Float)
                            if has_long_int[field] =>
                        {
                            Type::Any
                        }
                        (Type::Int, Type::Float) | (Type::Float, Type::Int) => Type::Float,
                        (before, _) if before == found => found,
                        _ => Type::Any,
                    });
                }
                Ok(())
            })?;
        }
        Ok(types.into_iter().map(|holds| holds.unwrap_or(Type::Any)).collect())
    }

    fn types_of(&self, earlier: &SerializedFileReader<File>) -> Outcome<Vec<Type>> {
        let found = earlier.metadata().file_metadata().schema().get_fields();
        let type_of = |(Field { name, holds }, found): (&Field, &TypePtr)| {
            let own = if PLAIN.contains(holds) { *holds } else { Type::Any };
            let others = PLAIN.into_iter().filter(|_| *holds == Type::Any);
            [own]
                .into_iter()
                .chain(others)
                .find(|it| column(name, *it).is_ok_and(|it| it == *found))
        };
        let types: Option<Vec<Type>> = self.fields.iter().zip(found).map(type_of).collect();
        let types = types.filter(|_| found.len() == self.fields.len());
        Ok(types.ok_or("it has other columns than these tuples have; write to another file")?)
    }
}

/// Whether it is an int that a float might round.
fn is_beyond_float(json: &str) -> bool {
    json.parse::<i64>().is_ok_and(|int| int.unsigned_abs() > 1 << 53)
}

fn column(name: &str, holds: Type) -> Outcome<TypePtr> {
    let (physical, logical) = match holds {
        Type::Bool => (Physical::BOOLEAN, None),
        Type::Int => (Physical::INT64, None),
        Type::Float => (Physical::DOUBLE, None),
        Type::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MICROS))),
        Type::Bytes => (Physical::BYTE_ARRAY, None),
        Type::String => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        _ => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
    };
    let column = Schema::primitive_type_builder(name, physical).with_logical_type(logical);
    Ok(Arc::new(column.with_repetition(Repetition::OPTIONAL).build()?))
}

/// `values` are encoded one after another, and are null or of the column's type.
fn write_column(values: &[u8], column: &mut ColumnWriter<'_>) -> Outcome<()> {
    let (mut reader, mut levels) = (Reader::new(values), Vec::new());
    let (mut bools, mut ints, mut floats, mut bytes) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    while !reader.rest().is_empty() {
        let token = reader.token()?;
        levels.push(i16::from(!matches!(token, Token::Null)));
        match token {
            Token::Bool(value) => bools.push(value),
            Token::Int(value) => ints.push(value),
            Token::Time(time) => ints.push(time.0),
            Token::Float(value) => floats.push(value),
            Token::Str(value) | Token::Bytes(value) => bytes.push(ByteArray::from(value)),
            _ => {}
        }
    }
    match column {
        ColumnWriter::BoolColumnWriter(it) => it.write_batch(&bools, Some(&levels), None),
        ColumnWriter::Int64ColumnWriter(it) => it.write_batch(&ints, Some(&levels), None),
        ColumnWriter::DoubleColumnWriter(it) => it.write_batch(&floats, Some(&levels), None),
        ColumnWriter::ByteArrayColumnWriter(it) => it.write_batch(&bytes, Some(&levels), None),
        _ => return Err("a column has a type that Gale does not write".into()),
    }?;
    Ok(())
}
