//! Runs one task on tokio: a [flow](crate::flow) and its operator.

mod bolt;
mod driver;
pub mod positions;
mod run;
mod spout;

use std::sync::Arc;

use gale_operator::{Fault, Kind, Opening, Operator, Positions};
use gale_proto::{EventTime, Guarantee};
pub use run::run;

use crate::error::TaskError;

/// How to open a task's operator, the first time and after each crash.
#[derive(Clone)]
pub struct TaskSpec {
    pub kind: Arc<dyn Kind>,
    pub opening: Opening,
    /// Its `use`, `code` or `shell`.
    pub source: String,
    pub guarantee: Guarantee,
    /// `state_memory`, for a bolt that has state.
    pub state_budget: Option<u64>,
    pub event_time: Option<EventTime>,
}

impl TaskSpec {
    pub async fn open(&self) -> Result<Operator, TaskError> {
        self.kind.open(&self.opening).await.map_err(fatal)
    }

    /// Opens it, and has a spout say whether it could go on from `saved`.
    pub async fn open_to_resume(&self, saved: &Positions) -> Result<Operator, TaskError> {
        let operator = self.open().await?;
        if let Operator::Spout(spout) = &operator {
            spout.check(saved).map_err(fatal)?;
        }
        Ok(operator)
    }

    /// Whether a task that was opened from this could not tell that it was not from `other`.
    pub fn is_same_as(&self, other: &Self) -> bool {
        fn origin(spec: &TaskSpec) -> impl PartialEq {
            let code = spec.opening.code.as_ref().map(|code| (&code.hash, &code.sandbox));
            let Opening { shell, gate, stages, state, .. } = &spec.opening;
            (
                code.ok_or(&spec.source),
                shell,
                gate,
                spec.guarantee,
                stages,
                state.as_ref().map(|it| (&it.scopes, &it.timed_inputs, &it.shape)),
                &spec.event_time,
                spec.state_budget,
            )
        }
        self.opening.setup == other.opening.setup && origin(self) == origin(other)
    }
}

fn fatal(fault: Fault) -> TaskError {
    TaskError::Fatal(crate::error::truncate_error(&fault.to_string()))
}
