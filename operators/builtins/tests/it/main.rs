//! Tests of the built-ins, each run through the operator API with no engine.

mod aggregates;
mod as_of;
mod decimals;
mod dedupe;
mod evolution;
mod expressions;
mod flatten;
mod join;
mod model;
mod over;
mod pattern;
mod random;
mod rate;
mod rig;
mod sample;
mod sketches;
mod stateless;
mod tables;
mod window;
