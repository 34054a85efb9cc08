//! Text to rows and rows to text, for every connector.

mod cells;
mod columns;
mod csv_read;
mod csv_write;
pub mod json_read;
pub mod json_write;
mod records;
mod times;

use gale_operator::Inputs;
use gale_tuple::Row;

pub use cells::{Dialect, without_returns};
pub use columns::{Columns, printable};
pub use csv_read::CsvReader;
pub use csv_write::CsvWriter;
pub use json_write::JsonLines;
pub use records::{LineFormat, Parsed, Unread};
pub use times::Times;

pub trait Writer: Send {
    /// Sees a batch before its rows are written.
    fn prepare(&mut self, _inputs: &Inputs<'_>) {}

    /// Appends one row of the bolt's input with this index, or says why it cannot be written.
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String>;
}
