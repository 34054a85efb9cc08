//! Bytes to rows and rows to bytes, for every connector.

pub mod avro;
mod binary;
mod columns;
mod confluent;
mod convert;
mod csv;
mod debezium;
mod decode;
mod encode;
mod framer;
#[cfg(test)]
mod fuzz;
mod json;
mod numeral;
#[cfg(feature = "parquet")]
pub mod parquet;
mod pick;
#[cfg(feature = "protobuf")]
mod protobuf;
mod record_writer;
mod scan;
mod schema;
#[cfg(test)]
mod schema_fuzz;
#[cfg(test)]
mod tests;
mod text;
mod times;

use gale_operator::{Inputs, Options};
use gale_tuple::Row;

pub use columns::{Columns, printable};
pub use convert::write_as;
pub use debezium::DebeziumDecoder;
pub use decode::{Decoder, Decoding, Extras, Start};
pub use encode::Encoding;
pub use framer::{Framer, json_records};
pub use json::write::JsonLines;
pub use json::{read as json_read, write as json_write};
pub use schema::{Schema, SchemaFile};
pub use text::{Utf16, without_returns};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Lines,
    /// An array of records, or records one after another.
    Json,
    JsonLines,
    Csv,
    Tsv,
    Parquet,
    Avro,
    Protobuf,
}

impl Format {
    const TEXT: [(&str, Self); 5] = [
        ("lines", Self::Lines),
        ("json", Self::Json),
        ("jsonl", Self::JsonLines),
        ("csv", Self::Csv),
        ("tsv", Self::Tsv),
    ];

    /// The formats that a file can have.
    pub fn of_files() -> Vec<(&'static str, Self)> {
        [&Self::TEXT[..], &[("parquet", Self::Parquet), ("avro", Self::Avro)]].concat()
    }

    /// The formats that a broker's message can have.
    fn of_brokers() -> Vec<(&'static str, Self)> {
        [&Self::TEXT[..], &[("avro", Self::Avro), ("protobuf", Self::Protobuf)]].concat()
    }

    /// The option `format` of a connector whose messages may be binary.
    pub fn of_records(options: &mut Options<'_>) -> Self {
        options.choice("format", &Self::of_brokers()).unwrap_or(Self::Json)
    }

    /// The option `key_format`.
    pub fn of_keys(options: &mut Options<'_>) -> Option<Self> {
        let choices = [("json", Self::Json), ("avro", Self::Avro), ("protobuf", Self::Protobuf)];
        options.choice("key_format", &choices)
    }

    /// Whether records are not text. A position in such a file counts rows, and not bytes.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Parquet | Self::Avro | Self::Protobuf)
    }

    /// The option `format` of a connector whose records come and go one by one.
    pub fn of_messages(options: &mut Options<'_>, default: Self) -> Self {
        options.choice("format", &Self::TEXT).unwrap_or(default)
    }

    /// Like `of_records`, but `None` stands for `debezium`, whose rows are JSON.
    pub fn of_messages_or_changes(options: &mut Options<'_>) -> Option<Self> {
        let plain = Self::of_brokers().into_iter().map(|(name, format)| (name, Some(format)));
        options
            .choice("format", &Vec::from_iter(plain.chain([("debezium", None)])))
            .unwrap_or(Some(Self::Json))
    }

    pub fn name(self) -> &'static str {
        let mut all = Self::of_files().into_iter().chain(Self::of_brokers());
        all.find(|(_, format)| *format == self).map_or("", |(name, _)| name)
    }

    pub fn is_csv(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

pub trait Writer: Send {
    /// Shows the writer a whole batch before its rows are written, so that it can size its columns.
    fn prepare(&mut self, _inputs: &Inputs<'_>) {}

    /// Appends one row of the bolt's input with this index, or returns why the row cannot be
    /// written.
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String>;

    /// Like `write`, for a record that travels as a message of its own and so has no line end.
    fn write_message(
        &mut self,
        input: usize,
        row: Row<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        self.write(input, row, out).map(|()| _ = out.pop_if(|last| *last == b'\n'))
    }
}

/// Refuses each of these options that is set, because only the named `formats` have them.
pub fn refuse_options(options: &mut Options<'_>, names: &[&'static str], formats: &str) {
    for name in names {
        if options.typed(name, "", Some).is_some() {
            let message = format!("`{name}` is for {formats}");
            options.refuse(name, message, "remove it, or set `format`");
        }
    }
}
