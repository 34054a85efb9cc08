//! Messages between workers, on tonic streams.

pub mod exchange;
pub mod wire;
