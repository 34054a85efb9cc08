//! The binary, as its users run it.

mod cluster;
mod commands;
mod conformance;
mod editors;
mod exact;
mod examples;
mod failures;
mod guests;
mod languages;
mod pip;
mod resuming;
mod scratch;
mod stopping;
mod stored;
mod storm;
mod testing;
mod watching;
mod web;
mod windows;
mod words;
