//! Runs tasks: routing, acking, flow control and the network.
//!
//! `acking`, `route`, `time` and `flow` are plain state machines that are handed the time and
//! return messages to send. `task` drives one flow and its operator on tokio, `mailbox` and `net`
//! carry messages between tasks, `checkpoint` stores state, and `session` follows Nimbus's orders.
//!
//! Imports go one way: `session` is at the top, and no module imports a module that imports it.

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
