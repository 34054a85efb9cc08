//! Runs one task on tokio: a [flow](crate::flow) and its operator.

mod bolt;
mod driver;
pub mod positions;
mod run;
mod spout;

use std::sync::Arc;

pub use driver::now;
use gale_operator::{Fault, Kind, OpenContext, Operator, Positions};
use gale_proto::{Guarantee, OpenSettings};
use gale_tuple::Value;
use gale_tuple::abi::Stream;
pub use run::run;

use crate::error::TaskError;

/// How to open a task's operator, the first time and after each crash.
#[derive(Clone)]
pub struct TaskSpec {
    pub kind: Arc<dyn Kind>,
    pub opening: OpenContext,
    pub origin: Origin,
}

/// What a task's operator is opened from. A task is opened again when its origin changes.
#[derive(Clone, PartialEq)]
pub enum Origin {
    Component(Box<OpenSettings<Value>>),
    /// A node that Gale adds: the dead-letter sink, or the spout of the replay with this id.
    System {
        replay: Option<u64>,
        streams: Vec<Stream>,
        guarantee: Guarantee,
    },
}

impl TaskSpec {
    pub async fn open(&self) -> Result<Operator, TaskError> {
        self.kind.open(&self.opening).await.map_err(fatal)
    }

    /// Opens the operator, and checks that a spout could resume from `saved`.
    pub async fn open_to_resume(&self, saved: &Positions) -> Result<Operator, TaskError> {
        let operator = self.open().await?;
        if let Operator::Spout(spout) = &operator {
            spout.check(saved).map_err(fatal)?;
        }
        Ok(operator)
    }
}

fn fatal(fault: Fault) -> TaskError {
    TaskError::Fatal(crate::error::truncate_error(&fault.to_string()))
}
