//! Avro's schemas, its binary encoding and its container files.
//!
//! Values go straight between Avro's bytes and Gale's, with no tree in between. That is what makes
//! Avro as fast to read as JSON.

pub mod container;
pub(crate) mod read;
pub(crate) mod schema;
pub(crate) mod write;
