use std::future::pending;

use gale_operator::{Bolt, Operator, Output, Spout};
use tokio::task::yield_now;

use super::driver::{Driver, now};
use super::{Recipe, Seat, fatal};
use crate::error::TaskError;
use crate::flow::{BoltCall, BoltFlow, Flow, SpoutCall, SpoutFlow, Then};

/// Runs an opened task until it has ended.
pub async fn run(operator: Operator, recipe: Recipe, seat: Seat) -> Result<(), TaskError> {
    let (graph, id) = (seat.graph.clone(), seat.id);
    match operator {
        Operator::Spout(spout) => {
            let flow = SpoutFlow::new(graph, id, spout.wants_settled(), now());
            let mut driver = Driver::new(flow, seat);
            run_spout(spout, &recipe, &mut driver).await.inspect_err(|_| driver.send())
        }
        Operator::Bolt(bolt) => {
            let flow = BoltFlow::new(graph, id, bolt.waits_on_outside(), now());
            let mut driver = Driver::new(flow, seat);
            run_bolt(bolt, &recipe, &mut driver).await.inspect_err(|_| driver.send())
        }
    }
}

async fn run_spout(
    mut spout: Box<dyn Spout>,
    recipe: &Recipe,
    driver: &mut Driver<SpoutFlow>,
) -> Result<(), TaskError> {
    loop {
        driver.collect()?;
        let call = driver.flow.poll(now())?;
        driver.send();
        let mut output = Output::default();
        let result = match call {
            Some(SpoutCall::Next { max }) => {
                driver.during(spout.next(max, &mut output)).await?.map(Some)
            }
            Some(SpoutCall::Settled(settled)) => {
                let call = spout.settled(settled.acked, settled.failed, &mut output);
                driver.during(call).await?.map(|()| None)
            }
            None if driver.flow.is_done() => return Ok(()),
            None => {
                let ready = if driver.flow.is_idle() { spout.ready() } else { Box::pin(pending()) };
                if driver.wait(ready).await?.is_some() {
                    driver.flow.ready();
                }
                continue;
            }
        };
        if driver.flow.returned(output, result, now())? == Then::Reopen {
            drop(spout);
            let Operator::Spout(fresh) = recipe.open().await? else {
                return Err(changed_role());
            };
            spout = fresh;
        }
        share_the_thread(driver).await?;
    }
}

async fn run_bolt(
    mut bolt: Box<dyn Bolt>,
    recipe: &Recipe,
    driver: &mut Driver<BoltFlow>,
) -> Result<(), TaskError> {
    bolt.start().await.map_err(fatal)?;
    loop {
        driver.collect()?;
        let call = driver.flow.poll(now())?;
        driver.send();
        let mut output = Output::default();
        let result = match &call {
            Some(BoltCall::Process(slice)) => {
                driver.during(bolt.process(&slice.inputs(), &mut output)).await?
            }
            Some(BoltCall::Tick) => driver.during(bolt.tick(&mut output)).await?,
            Some(BoltCall::Flush { .. }) => driver.during(bolt.flush(&mut output)).await?,
            Some(BoltCall::Finish) => driver.during(bolt.finish(&mut output)).await?,
            None if driver.flow.is_done() => return Ok(()),
            None => {
                driver.wait(pending::<()>()).await?;
                continue;
            }
        };
        if driver.flow.returned(output, result, now())? == Then::Reopen {
            drop(bolt);
            let Operator::Bolt(fresh) = recipe.open().await? else { return Err(changed_role()) };
            bolt = fresh;
            bolt.start().await.map_err(fatal)?;
        }
        share_the_thread(driver).await?;
    }
}

/// Sends what the call did, and lets its receivers run before the next one.
async fn share_the_thread(driver: &mut Driver<impl Flow>) -> Result<(), TaskError> {
    driver.flow.advance(now())?;
    driver.send();
    yield_now().await;
    Ok(())
}

fn changed_role() -> TaskError {
    TaskError::Fatal("after a crash it opened as the other of spout and bolt".into())
}
