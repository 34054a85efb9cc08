//! Runs tasks: routing, acking, flow control and the network.
//!
//! `track`, `route` and `flow` are plain state machines that are handed the time and return
//! messages to send. `task` drives one of them and its operator on tokio, `net` carries messages
//! between workers, and `session` follows Nimbus's orders.

mod anchor;
mod batch;
mod blocking;
mod board;
mod error;
mod flow;
mod graph;
mod keep;
mod message;
mod net;
mod post;
mod probe;
mod route;
mod session;
mod tally;
mod task;
#[cfg(test)]
mod tests;
mod time;
mod track;
mod vitals;
mod wire;

pub use session::Worker;
