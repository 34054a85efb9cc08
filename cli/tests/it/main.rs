//! The binary, as its users run it.

mod cluster;
mod commands;
mod examples;
mod failures;
mod guests;
mod languages;
mod project;
mod resuming;
mod scratch;
mod stopping;
mod stored;
mod storm;
