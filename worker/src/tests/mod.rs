//! Simulations of whole topologies of flows, stepped through virtual time.

mod epochs;
mod exactly_once;
mod failures;
mod groupings;
mod loops;
mod offspring;
mod scripts;
mod shedding;
mod simulation;
mod sketch;
mod storm_reports;
mod trees;
mod upserts;
