//! Parquet, through the library's columns: its rows drop microseconds, and Arrow is a long build.

mod column;
mod column_type;
mod field_tree;
mod read;
mod write;

pub use read::ParquetReader;
pub use write::{ParquetWriter, metadata_value};

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
