//! Tests of the built-ins, each run through the operator API with no engine.

mod decimals;
mod dedupe;
mod evolution;
mod expressions;
mod flatten;
mod join;
mod model;
mod pattern;
mod random;
mod rate;
mod rig;
mod sample;
mod sketches;
mod stateless;
mod window;
