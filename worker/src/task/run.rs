use gale_operator::turns::give_way;
use gale_operator::{Operator, Positions};

use super::Recipe;
use super::bolt::run_bolt;
use super::driver::{Driver, now};
use super::spout::run_spout;
use crate::board::Board;
use crate::error::TaskError;
use crate::flow::{BoltFlow, Flow, SpoutFlow};
use crate::post::Station;
use crate::vitals::Doing;

/// Opens a task if need be, and runs it until it fails. One that has ended waits for another epoch.
pub async fn run(
    operator: Option<Operator>,
    recipe: Recipe,
    station: Station,
    board: Board,
    saved: Positions,
) -> TaskError {
    let (graph, id) = (station.graph.clone(), station.id);
    let operator = match operator {
        Some(operator) => operator,
        None => match recipe.open().await {
            Ok(operator) => operator,
            Err(error) => return error,
        },
    };
    let Err(error) = match operator {
        Operator::Spout(spout) => {
            let flow = SpoutFlow::new(graph, id, spout.wants_settled(), now());
            let mut driver = Driver::new(flow, station, board);
            run_spout(spout, saved, &recipe, &mut driver).await.inspect_err(|_| driver.send())
        }
        Operator::Bolt(bolt) => {
            let flow = BoltFlow::new(graph, id, bolt.waits_on_outside(), now());
            let mut driver = Driver::new(flow, station, board);
            run_bolt(bolt, &recipe, &mut driver).await.inspect_err(|_| driver.send())
        }
    };
    error
}

/// Sends what the call did, and lets its receivers run before the next one.
pub async fn share_the_thread(driver: &mut Driver<impl Flow>) -> Result<(), TaskError> {
    driver.flow.advance(now())?;
    driver.send();
    driver.turn_to(Doing::Starved);
    give_way().await;
    driver.turn_to_work();
    Ok(())
}

pub fn changed_role() -> TaskError {
    TaskError::Fatal("after a crash it opened as the other of spout and bolt".into())
}
