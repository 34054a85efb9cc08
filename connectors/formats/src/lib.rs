//! Bytes to rows and rows to bytes, for every connector.

mod columns;
mod confluent;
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
mod scan;
#[cfg(test)]
mod tests;
mod text;
mod times;

use gale_operator::{Inputs, Options};
use gale_tuple::Row;

pub use columns::{Columns, printable};
pub use debezium::DebeziumDecoder;
pub use decode::{Decoder, Decoding, Extras, Start};
pub use encode::Encoding;
pub use framer::{Framer, json_records};
pub use json::write::JsonLines;
pub use json::{read as json_read, write as json_write};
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
}

impl Format {
    /// Parquet comes last, as only a file can be that.
    pub const ALL: [(&str, Self); 6] = [
        ("lines", Self::Lines),
        ("json", Self::Json),
        ("jsonl", Self::JsonLines),
        ("csv", Self::Csv),
        ("tsv", Self::Tsv),
        ("parquet", Self::Parquet),
    ];

    /// The option `format` of a connector whose records come and go one by one.
    pub fn of_messages(options: &mut Options<'_>, default: Self) -> Self {
        options.choice("format", &Self::ALL[..5]).unwrap_or(default)
    }

    /// Like `of_messages`, but `None` stands for `debezium`, whose rows are JSON.
    pub fn of_messages_or_changes(options: &mut Options<'_>) -> Option<Self> {
        let plain = Self::ALL[..5].iter().map(|&(name, format)| (name, Some(format)));
        options
            .choice("format", &Vec::from_iter(plain.chain([("debezium", None)])))
            .unwrap_or(Some(Self::Json))
    }

    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|(_, format)| *format == self).map_or("", |(name, _)| name)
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
