//! Runs tasks: routing, acking, flow control and the network.
//!
//! `track`, `route` and `flow` are plain state machines that are handed the time and return
//! messages to send. `task` drives one of them and its operator on tokio, `net` carries messages
//! between workers, and `session` follows Nimbus's orders.

mod anchor;
mod batch;
mod blocking;
mod checkpoint;
mod error;
mod flow;
mod graph;
mod mailbox;
mod message;
mod net;
mod probe;
mod route;
mod session;
mod status;

mod acking;
mod metrics;
mod task;
#[cfg(test)]
mod tests;
mod time;
mod wire;

pub use session::Worker;
