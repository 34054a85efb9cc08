//! Gale's values and their encoding, shared by the engine and the Rust SDK.
//!
//! A tuple travels as a *row*: a MessagePack array with one value for each field of its stream.

pub mod abi;
mod convert;
pub mod decimal;
mod read;
mod row;
mod schema;
mod value;
pub mod write;

pub use convert::{Decode, Encode, EncodeRow};
pub use decimal::{Decimal, DecimalError, Rounding};
pub use read::{DecodeError, MAX_DEPTH, Reader, Token};
pub use row::{Row, RowError, check_row, convert_number, convert_numbers};
pub use schema::{Field, Type};
pub use value::{Time, Value};

/// The largest encoded tuple. It bounds what one link, one replay slot and one frame must hold.
pub const MAX_ROW_BYTES: usize = 16 << 20;
