//! Protobuf's schemas and its wire format.
//!
//! A library compiles the schema. Values go straight between the wire and Gale's own, with no tree
//! in between, which is what makes Protobuf as fast to read as JSON.

pub mod read;
pub mod schema;
mod write;
