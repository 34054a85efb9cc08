//! JSON: finding the picked values in a record, converting them, and writing rows.

mod flat;
pub mod lax;
pub mod pick;
pub mod read;
pub mod write;
