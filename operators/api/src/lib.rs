//! What a spout or a bolt is, to the engine.
//!
//! A [`Kind`] describes itself from a topology file without running, and opens tasks. A task is a
//! [`Spout`] or a [`Bolt`], which is handed events a batch at a time and answers in an [`Output`].

mod bolt;
pub mod changes;
pub mod dead_letter;
mod fault;
mod gate;
mod hosts;
mod inputs;
pub mod json;
mod kind;
mod options;
mod output;
mod position_store;
mod problem;
mod rate_limiter;
mod refusals;
mod reply;
pub mod scheduling;
mod schema;
mod shell;
mod split;
mod spout;
mod task_log;
pub mod template;
pub mod testing;
pub mod time;
pub mod units;

pub use async_trait::async_trait;
pub use bolt::{Bolt, Committer, SinkWriter, TimedState};
pub use changes::{Op, StreamKind, Takes};
pub use fault::Fault;
pub use gale_state::{EventOrder, Lineage, Stamp, clock, give_back_large_blocks, key};
pub use gate::{Allowed, Gate, OWN_MARK, path_of};
pub use hosts::Hosts;
pub use inputs::Inputs;
pub use kind::{
    BestGuarantee, Catalogue, Code, Declaration, Description, FileUse, InputGrouping, Kind,
    OpenContext, Role, Sandbox, Stateful, all_fields,
};
pub use options::Options;
pub use output::{ONLY_CHOSEN, Output};
pub use position_store::{POSITION_BLOBS, PositionStore, position_blobs};
pub use problem::{Problem, is_near, listed, suggest};
pub use rate_limiter::RateLimiter;
pub use refusals::{Refusals, Refused};
pub use reply::{Reply, ReturnAddress};
pub use schema::{Evolution, Restored, StateInspector, StateSchema};
pub use shell::{Edge, Home, JavaClass, Layout, Shell};
pub use split::{CaughtUp, SplitChange, SplitState, Splitting};
pub use spout::{Next, Positions, Safety, Spout};
pub use task_log::TaskLog;

/// A task that a [`Kind`] has opened.
pub enum Operator {
    Spout(Box<dyn Spout>),
    Bolt(Box<dyn Bolt>),
}
