//! Parquet, through the library's columns: its rows drop microseconds, and Arrow is a long build.

mod column;
mod read;
mod shape;
mod write;

pub use read::Table;
pub use write::{Sheet, noted_in};
