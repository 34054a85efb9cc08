//! The binary, as its users run it.

mod commands;
mod examples;
mod failures;
mod guests;
mod process;
mod project;
mod scratch;
mod stopping;
