//! CSV and TSV: splitting records into cells, finding the header, and reading and writing rows.

pub mod cells;
pub mod header;
pub mod numbers;
pub mod read;
pub mod write;
