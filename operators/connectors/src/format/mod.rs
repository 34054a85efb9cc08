//! Text to rows and rows to text, for every connector.

mod columns;
pub mod json_read;
pub mod json_write;
mod records;

use gale_operator::Inputs;
use gale_tuple::Row;

pub use columns::{Columns, printable};
pub use json_write::JsonLines;
pub use records::{LineFormat, Parsed};

pub trait Writer: Send {
    /// Sees a batch before its rows are written.
    fn prepare(&mut self, _inputs: &Inputs<'_>) {}

    /// Appends one row of the bolt's input with this index, or says why it cannot be written.
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String>;
}
