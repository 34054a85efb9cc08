//! Whole topologies of flows, stepped through virtual time.

mod failures;
mod groupings;
mod scripts;
mod sketch;
mod storm_reports;
mod trees;
mod world;
