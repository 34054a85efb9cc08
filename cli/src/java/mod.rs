//! Storm's jars: running a `main` to capture its topologies, and packing what their tasks need.

mod capture;
mod packing;

pub use self::capture::{Call, Program, capture_flux};
pub use self::packing::JavaPacker;
use crate::exit::Usage;

pub fn usage(error: gale_spec::ResolveError) -> Usage {
    Usage(format!("{}\n  help: {}", error.message, error.help))
}
