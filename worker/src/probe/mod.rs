//! What `tap` and `trace` sample. While nobody looks, a task has neither, and they cost one test
//! for each call. They only watch, so unlike the rest of a flow they read the clock themselves.

mod rate_limiter;
mod tap;
mod tracer;

pub use tap::Tap;
pub use tracer::Tracer;
