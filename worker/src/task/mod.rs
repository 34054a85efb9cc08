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
    /// A spout that goes back, or will stop short, in the plan with this epoch and in no other.
    Rewound(u64),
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

/// Checks that a spout can go back from `present` to `target`, and can stop at `present` again if it
/// `must_stop`.
pub async fn check_rewind(
    operator: &mut Operator,
    positions: Option<(&Positions, &Positions)>,
    must_stop: bool,
) -> Result<(), TaskError> {
    let Operator::Spout(spout) = operator else { return Ok(()) };
    if must_stop && !spout.can_stop() {
        return Err(TaskError::Fatal(
            "no sink can be muted, because this spout cannot stop where it was before the rewind"
                .into(),
        ));
    }
    let Some((target, present)) = positions else { return Ok(()) };
    spout.check_rewind(target, present).await.map_err(fatal)
}

fn fatal(fault: Fault) -> TaskError {
    TaskError::Fatal(crate::error::truncate_error(&fault.to_string()))
}
