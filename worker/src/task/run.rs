use std::convert::Infallible;
use std::future::pending;
use std::task::{Context, Waker};

use gale_operator::{Bolt, Operator, Output, Positions, Spout};
use tokio::task::yield_now;

use super::driver::{Driver, now};
use super::{Recipe, Station, fatal};
use crate::error::TaskError;
use crate::flow::{BoltCall, BoltFlow, Flow, SpoutCall, SpoutFlow, Then};
use crate::tally::Board;

/// Runs an opened task until it fails. One that has ended waits for another epoch.
pub async fn run(
    operator: Operator,
    recipe: Recipe,
    station: Station,
    board: Board,
    saved: Positions,
) -> TaskError {
    let (graph, id) = (station.graph.clone(), station.id);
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

async fn run_spout(
    mut spout: Box<dyn Spout>,
    mut saved: Positions,
    recipe: &Recipe,
    driver: &mut Driver<SpoutFlow>,
) -> Result<Infallible, TaskError> {
    spout.start(&saved).await.map_err(fatal)?;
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
            Some(SpoutCall::Pause) => driver.during(spout.pause(&mut output)).await?.map(|()| None),
            Some(SpoutCall::Positions) => {
                driver.flow.mark(spout.positions(), now());
                continue;
            }
            Some(SpoutCall::Unpause) => {
                spout.unpause();
                continue;
            }
            None => {
                let ready = if driver.flow.is_idle() { spout.ready() } else { Box::pin(pending()) };
                if driver.wait(ready).await?.is_some() {
                    driver.flow.ready();
                }
                continue;
            }
        };
        if driver.flow.returned(output, result, now())? == Then::Reopen {
            // What it emitted is still tracked, but for any failed tuples that were its own to resend.
            let may_owe_tuples = driver.flow.replays_itself();
            saved.extend(if may_owe_tuples { driver.board.positions() } else { spout.positions() });
            drop(spout);
            let Operator::Spout(fresh) = recipe.open().await? else {
                return Err(changed_role());
            };
            spout = fresh;
            spout.start(&saved).await.map_err(fatal)?;
        }
        share_the_thread(driver).await?;
    }
}

async fn run_bolt(
    mut bolt: Box<dyn Bolt>,
    recipe: &Recipe,
    driver: &mut Driver<BoltFlow>,
) -> Result<Infallible, TaskError> {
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
            Some(BoltCall::Wake) => driver.during(bolt.wake(&mut output)).await?,
            Some(BoltCall::Flush { .. }) if driver.flow.is_ending() => {
                driver.during(bolt.last_flush(&mut output)).await?
            }
            Some(BoltCall::Flush { .. }) => driver.during(bolt.flush(&mut output)).await?,
            Some(BoltCall::Finish) => driver.during(bolt.finish(&mut output)).await?,
            None => {
                let ready = if driver.flow.may_wake() { bolt.ready() } else { Box::pin(pending()) };
                if driver.wait(ready).await?.is_some() {
                    driver.flow.ready();
                }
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
        // A busy task never waits, so it asks here; but not after a wake, or input would starve.
        if !matches!(call, Some(BoltCall::Wake))
            && bolt.ready().as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
        {
            driver.flow.ready();
        }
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
