//! The loop that makes the calls which a spout's flow asks for.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use gale_operator::{Operator, Output, Positions, Spout};
use gale_tuple::Time;
use tokio::time::sleep_until;

use super::driver::{Driver, now};
use super::run::{changed_role, yield_after_call};
use super::{TaskSpec, fatal, positions};
use crate::error::TaskError;
use crate::flow::{AfterCall, Flow, SpoutCall, SpoutFlow};

use crate::metrics::WorkState;

/// How often a spout is asked how far behind its source it is.
const LAG_INTERVAL: Duration = Duration::from_millis(100);

pub async fn run_spout(
    mut spout: Box<dyn Spout>,
    mut saved: Positions,
    spec: &TaskSpec,
    driver: &mut Driver<SpoutFlow>,
) -> Result<Infallible, TaskError> {
    let is_exactly_once = driver.context.checkpointing.is_some();
    driver.begin_epoch();
    if spout.wants_confirmed() {
        driver.flow.confirm_positions();
    }
    spout.start(&saved).await.map_err(fatal)?;
    stop_short(&mut *spout, driver).await?;
    let mut is_behind = driver.context.stop.is_some();
    driver.status.note_started();
    restore_time(&*spout, driver);
    let mut next_lag = now();
    loop {
        driver.collect()?;
        driver.flow.replies.drain(..).for_each(|reply| spout.reply(reply));
        if is_behind && spout.has_stopped() {
            let watermark = driver.context.stop.as_ref().and_then(|stop| stop.watermark);
            watermark.into_iter().for_each(|time| driver.flow.raise_watermark(time));
            is_behind = false;
        }
        let moment = now();
        let (call, is_idle) = (driver.flow.poll(moment)?, driver.flow.is_idle());
        let is_caught_up = is_idle && driver.flow.wait_state() == WorkState::Idle;
        let metrics = &mut driver.flow.outbound().metrics;
        metrics.retained_bytes = spout.retained_bytes();
        let lag = &mut metrics.lag;
        if moment >= next_lag {
            (*lag, next_lag) = (spout.lag(), moment + LAG_INTERVAL);
        }
        // Nothing wakes an idle task to refresh the lag, so a spout that has caught up reports 0.
        *lag = lag.map(|lag| if is_caught_up { 0 } else { lag });
        // What a source keeps grows fastest while the task is held back, when nothing else wakes it.
        let may_lag = (lag.is_some() && !is_caught_up) || metrics.retained_bytes.is_some();
        driver.send();
        let mut output = Output::default();
        let result = match call {
            Some(SpoutCall::Next { max }) => {
                driver.during_call(spout.next(max, &mut output)).await?.map(Some)
            }
            Some(SpoutCall::Settled(settled)) => {
                let call = spout.settled(settled.acked, settled.failed, &mut output);
                driver.during_call(call).await?.map(|()| None)
            }
            Some(SpoutCall::Pause) => {
                driver.during_call(spout.pause(&mut output)).await?.map(|()| None)
            }
            Some(SpoutCall::Positions) => {
                driver.flow.record_positions(spout.positions(), now());
                continue;
            }
            Some(SpoutCall::Confirm(positions, safety)) => {
                driver.during_call(spout.confirm(&positions, safety)).await?;
                driver.flow.confirmed();
                continue;
            }
            Some(SpoutCall::Snapshot(id)) => {
                let (mut snapshot, own) = (driver.snapshot(id), spout.positions());
                snapshot.is_behind = is_behind;
                let component = &spec.opening.setup.component;
                if let Some(splits) = driver.flow.splits() {
                    let name = gale_proto::times_of(component);
                    positions::add(&mut snapshot.positions, &name, splits.save(&own));
                }
                positions::add(&mut snapshot.positions, component, own.clone());
                driver.status.publish_snapshot(snapshot);
                driver.flow.took_snapshot(id, own);
                continue;
            }
            Some(SpoutCall::Rewind) => {
                saved = driver.context.rewind.clone().unwrap_or_default();
                spout = reopen(spout, spec, &saved).await?;
                restore_time(&*spout, driver);
                continue;
            }
            Some(SpoutCall::ReviewSplits) => {
                driver.flow.splits().into_iter().for_each(|it| it.set_clock(Time::now(), now()));
                driver.flow.review_splits(|split| spout.caught_up(split), now());
                continue;
            }
            Some(SpoutCall::Leave) => {
                driver.flow.left(spout.leave());
                continue;
            }
            Some(SpoutCall::Unpause) => {
                spout.unpause();
                continue;
            }
            None => {
                let ready = if is_idle { spout.ready() } else { Box::pin(pending()) };
                let is_ready = async {
                    tokio::select! {
                        biased;
                        () = ready => true,
                        () = sleep_until(next_lag.into()), if may_lag => false,
                    }
                };
                if driver.wait(is_ready).await? == Some(true) {
                    driver.flow.ready();
                }
                continue;
            }
        };
        if is_exactly_once && !driver.flow.can_rewind {
            driver.flow.can_rewind = !spout.positions().is_empty();
        }
        if let Some(splits) = driver.flow.splits() {
            splits.set_clock(Time::now(), now());
            splits.given = spout.watermark();
            if splits.wants_positions() {
                splits.follow(&spout.positions(), now());
            }
        }
        let then = driver.flow.returned(output, result, now())?;
        if let Some((changes, splits)) = spout.split_changes().zip(driver.flow.splits()) {
            splits.apply(changes, now());
        }
        if then == AfterCall::Reopen {
            driver.status.note_crash();
            // What the crashed spout emitted is still tracked. A spout that replays for itself has
            // forgotten its failed tuples, so that spout restarts from the last safe positions.
            let may_owe_tuples = driver.flow.replays_itself() && !is_exactly_once;
            saved.extend(if may_owe_tuples {
                driver.status.positions()
            } else {
                spout.positions()
            });
            spout = reopen(spout, spec, &saved).await?;
            stop_short(&mut *spout, driver).await?;
        }
        yield_after_call(driver).await?;
    }
}

/// While sinks are muted, makes the spout stop where it was before the rewind.
async fn stop_short(
    spout: &mut dyn Spout,
    driver: &mut Driver<SpoutFlow>,
) -> Result<(), TaskError> {
    let Some(stop) = &driver.context.stop else { return Ok(()) };
    spout.stop_at(&positions::decoded(stop.positions.as_ref())).await.map_err(fatal)
}

fn restore_time(spout: &dyn Spout, driver: &mut Driver<SpoutFlow>) {
    let positions = (&spout.positions(), driver.context.times.clone());
    driver.flow.restore_time(spout.splitting(), positions, now());
}

async fn reopen(
    old: Box<dyn Spout>,
    spec: &TaskSpec,
    saved: &Positions,
) -> Result<Box<dyn Spout>, TaskError> {
    drop(old);
    let Operator::Spout(mut fresh) = spec.open().await? else { return Err(changed_role()) };
    fresh.start(saved).await.map_err(fatal).map(|()| fresh)
}
