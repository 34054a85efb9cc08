//! The binary, as its users run it.

mod classics;
mod cluster;
mod commands;
mod conformance;
mod contract;
mod decimals;
mod deploy;
mod editors;
#[cfg(feature = "kafka")]
mod evolving;
mod exact;
mod examples;
mod failures;
mod files;
mod gallery;
mod guests;
mod insight;
mod java;
#[cfg(feature = "kafka")]
mod kafka;
mod languages;
mod loops;
#[cfg(feature = "mqtt")]
mod mqtt;
mod network;
mod page;
mod pip;
mod postgres;
mod prerequisites;
mod public_data;
mod resuming;
#[cfg(all(feature = "kafka", feature = "protobuf"))]
mod schemas;
mod scratch;
mod security;
mod spilling;
mod stopping;
mod stored;
mod storm;
mod tables;
mod teams;
mod testing;
mod tutorial;
mod watching;
mod web;
mod windows;
mod words;
