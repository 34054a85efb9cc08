use std::convert::Infallible;
use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

use gale_operator::{Bolt, Operator, Output};
use gale_proto::BlobName;
use gale_tuple::Time;

use super::driver::{Driver, now};
use super::run::{changed_role, share_the_thread};
use super::{Recipe, fatal};
use crate::error::TaskError;
use crate::flow::{BoltCall, BoltFlow, Flow, Then};
use crate::keep::Keeper;

/// The wall clock may be set meanwhile, so a distant timer is looked at again after this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub async fn run_bolt(
    mut bolt: Box<dyn Bolt>,
    recipe: &Recipe,
    driver: &mut Driver<BoltFlow>,
) -> Result<Infallible, TaskError> {
    let mut keeper = restore(recipe, driver).await?;
    bolt.start().await.map_err(fatal)?;
    loop {
        if let Some(keeper) = &mut keeper {
            review(keeper, &mut *bolt, driver).await?;
        }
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
            Some(BoltCall::Commit(id)) => match &mut keeper {
                Some(keeper) => driver.during(keeper.commit(&mut *bolt, *id)).await?,
                None => Ok(()),
            },
            Some(BoltCall::Snapshot(id)) => {
                if let Some(keeper) = &mut keeper {
                    keeper.snapshot(&mut *bolt, driver.snapshot(*id), driver.flow.has_finished());
                }
                driver.flow.took_snapshot(*id);
                continue;
            }
            Some(BoltCall::Timers { are_last }) => {
                driver.flow.fire(take_timers(keeper.as_ref(), *are_last), now());
                continue;
            }
            Some(BoltCall::Nothing) => continue,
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

/// Under `exactly-once`, starts the task from its epoch's checkpoint.
async fn restore(
    recipe: &Recipe,
    driver: &mut Driver<BoltFlow>,
) -> Result<Option<Keeper>, TaskError> {
    let Some(keeping) = driver.station.keeping.clone() else { return Ok(None) };
    let saved = keeping.checkpoint.bolts.get(&recipe.opening.setup.component);
    driver.flow.restore(saved.is_some_and(|it| it.has_finished));
    driver.begin_epoch();
    Keeper::restore(keeping, &recipe.opening, driver.board.clone()).await.map(Some)
}

/// Keeps state and staged output within their bounds, and tells the flow of timers.
async fn review(
    keeper: &mut Keeper,
    bolt: &mut dyn Bolt,
    driver: &mut Driver<BoltFlow>,
) -> Result<(), TaskError> {
    let checkpoint = driver.flow.outbound().checkpoints.taken + 1;
    keeper
        .spill(bolt, BlobName { epoch: driver.station.post.epoch.0, checkpoint, random: 0 })
        .await;
    let next_timer = keeper.state().map(|state| {
        let mut state = state.lock();
        state.check_budget().map(|()| state.next_timer())
    });
    let next_timer = next_timer.transpose().map_err(TaskError::Fatal)?.flatten().map(|due| {
        let wait = due
            .0
            .saturating_sub(Time::now().0)
            .try_into()
            .map_or(Duration::ZERO, Duration::from_micros);
        now() + wait.min(LONGEST_SLEEP)
    });
    driver.flow.review(next_timer, keeper.is_capped());
    Ok(())
}

fn take_timers(keeper: Option<&Keeper>, are_last: bool) -> Vec<Vec<u8>> {
    let Some(mut state) = keeper.and_then(Keeper::state).map(|it| it.lock()) else {
        return Vec::new();
    };
    if are_last { state.take_last_timers() } else { state.take_timers(Time::now()) }
}
