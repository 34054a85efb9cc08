//! The entry point of a task.

use gale_operator::scheduling::yield_now;
use gale_operator::{Operator, Positions};

use super::TaskSpec;
use super::bolt::run_bolt;
use super::driver::{Driver, now};
use super::spout::run_spout;
use crate::error::TaskError;
use crate::flow::{BoltFlow, Flow, SpoutFlow};
use crate::mailbox::TaskContext;
use crate::metrics::WorkState;
use crate::status::SharedStatus;

/// Opens a task's operator if need be, and runs the task until it fails. A task that has ended
/// waits for another epoch.
pub async fn run(
    operator: Option<Operator>,
    spec: TaskSpec,
    context: TaskContext,
    status: SharedStatus,
    saved: Positions,
) -> TaskError {
    let (graph, id) = (context.graph.clone(), context.id);
    let operator = match operator {
        Some(operator) => operator,
        None => match spec.open().await {
            Ok(operator) => operator,
            Err(error) => return error,
        },
    };
    let Err(error) = match operator {
        Operator::Spout(spout) => {
            let flow = SpoutFlow::new(graph, id, spout.wants_acks(), now());
            let mut driver = Driver::new(flow, context, status);
            run_spout(spout, saved, &spec, &mut driver).await.inspect_err(|_| driver.send())
        }
        Operator::Bolt(bolt) => {
            let flow = BoltFlow::new(graph, id, bolt.waits_on_outside(), now());
            let mut driver = Driver::new(flow, context, status);
            run_bolt(bolt, &spec, &mut driver).await.inspect_err(|_| driver.send())
        }
    };
    error
}

/// Sends a call's output, and lets the receivers run before the next call.
pub async fn yield_after_call(driver: &mut Driver<impl Flow>) -> Result<(), TaskError> {
    driver.flow.advance(now())?;
    driver.send();
    driver.enter_state(WorkState::Starved);
    yield_now().await;
    driver.enter_working_state();
    Ok(())
}

pub fn changed_role() -> TaskError {
    TaskError::Fatal("after a crash it opened as the other of spout and bolt".into())
}
