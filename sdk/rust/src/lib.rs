//! Write Gale bolts and spouts in Rust.
//!
//! ```
//! use gale_sdk::{Bolt, Output, Result, Tuple};
//!
//! #[derive(Default)]
//! struct Split;
//!
//! impl Bolt for Split {
//!     fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
//!         let line: &str = tuple.get("line")?;
//!         for word in line.split_whitespace() {
//!             out.emit((word,))?;
//!         }
//!         Ok(())
//!     }
//! }
//!
//! gale_sdk::export!(Split);
//! ```
//!
//! [`testing`] runs a bolt or a spout natively, under `cargo test`.

mod batch;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
#[rustfmt::skip]
pub mod bindings;
mod context;
mod error;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
pub mod http;
pub mod log;
#[cfg(target_arch = "wasm32")]
mod memcmp;
mod operator;
mod output;
mod positions;
#[doc(hidden)]
pub mod runtime;
pub mod state;
pub mod testing;
mod tuple;
mod uncovered;

pub use batch::BatchBolt;
pub use context::Context;
pub use error::{Error, Result};
pub use gale_tuple::{Decimal, DecimalError, Decode, Encode, EncodeRow, Rounding, Time, Value};
pub use operator::{Bolt, Next, Spout};
pub use output::{Anchor, Emitter, Held, Output};
pub use positions::Positions;
pub use state::State;
pub use tuple::{FieldKey, Tuple};

/// Offers bolts and spouts to Gale. Call it once in a module.
///
/// With several, a topology chooses by name: `code: bolts.rs:Split`.
#[macro_export]
macro_rules! export {
    ($($operator:ident),+ $(,)?) => {
        /// What this module offers to Gale.
        #[doc(hidden)]
        pub struct GaleModule;

        impl $crate::runtime::Module for GaleModule {
            fn entries() -> ::std::vec::Vec<$crate::runtime::Entry> {
                ::std::vec![$($crate::runtime::Entry::of::<$operator, _>(stringify!($operator))),+]
            }
        }

        #[cfg(target_arch = "wasm32")]
        $crate::bindings::export_guest!(GaleModule with_types_in $crate::bindings);
    };
}
