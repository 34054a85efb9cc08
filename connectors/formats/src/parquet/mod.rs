//! Parquet, through the library's columns: its rows drop microseconds, and Arrow is a long build.

mod column;
mod column_type;
mod read;
mod shape;
mod write;

pub use read::Table;
pub use write::{Sheet, noted_in};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
