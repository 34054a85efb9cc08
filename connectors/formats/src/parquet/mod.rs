//! Reads and writes Parquet through the library's column API. The row API drops microseconds, and
//! Arrow takes long to build.

mod column;
mod column_type;
mod field_tree;
mod read;
mod sparse;
mod write;

pub use read::ParquetReader;
pub use sparse::SparseWriter;
pub use write::{ParquetWriter, metadata_value};

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
