//! Tests of Nimbus's decisions in a simulated cluster, and of its stores.

mod changes;
mod checkpoints;
mod faults;
mod history;
mod keys;
mod placement;
mod scaling;
mod simulation;
mod starts;
mod stored;
mod stores;
mod supervisors;
mod tasks;
