//! Messages between workers, on tonic streams.

mod hearing;
mod mesh;
mod port;

pub use mesh::Mesh;
pub use port::{Guard, Port};
