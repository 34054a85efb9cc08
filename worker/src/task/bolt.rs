//! The loop that makes the calls which a bolt's flow asks for.

use std::convert::Infallible;
use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

use gale_operator::{Bolt, Operator, Output};
use gale_proto::{BlobName, BoltCheckpoint};
use gale_state::{Fired, StateError, TimerDomain};
use gale_tuple::Time;

use super::driver::{Driver, now};
use super::run::{changed_role, yield_after_call};
use super::{TaskSpec, fatal};
use crate::blocking;
use crate::checkpoint::{Checkpointer, FeedbackUploads, load_feedback, total_bytes};
use crate::error::TaskError;
use crate::flow::{AfterCall, BoltCall, BoltFlow, Flow, StateDeadlines, Timers};

/// The wall clock may be set meanwhile, so a distant timer is looked at again after this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub async fn run_bolt(
    mut bolt: Box<dyn Bolt>,
    spec: &TaskSpec,
    driver: &mut Driver<BoltFlow>,
) -> Result<Infallible, TaskError> {
    let mut checkpointer = restore(spec, &mut *bolt, driver).await?;
    let state_bytes = checkpointer.as_ref().and_then(Checkpointer::state).map_or(0, total_bytes);
    blocking::drive(state_bytes, bolt.start()).await.map_err(fatal)?;
    driver.status.note_started();
    loop {
        let disk_bytes = match &mut checkpointer {
            Some(checkpointer) => review(checkpointer, &mut *bolt, driver).await?,
            None => 0,
        };
        driver.collect()?;
        let call = driver.flow.poll(now())?;
        driver.send();
        let mut output = Output::default();
        if let Some(BoltCall::Flush { .. } | BoltCall::Snapshot(_) | BoltCall::Wake) = call
            && let Some((sink, watermark)) = bolt.sink_writer().zip(driver.flow.settled_watermark())
            && !driver.flow.is_done()
        {
            sink.note_watermark(watermark);
        }
        let result = match &call {
            Some(BoltCall::Process(_)) if driver.flow.outbound().node().is_muted => Ok(()),
            Some(BoltCall::Process(slice)) => {
                checkpointer.iter_mut().for_each(|it| it.output.reopen());
                let inputs = slice.inputs(driver.flow.watermark());
                let process = blocking::drive(disk_bytes, bolt.process(&inputs, &mut output));
                driver.during_call(process).await?
            }
            Some(BoltCall::Advance(to)) => match bolt.timed_state() {
                Some(state) => {
                    let advance = blocking::drive(disk_bytes, state.advance(*to, &mut output));
                    driver.during_call(advance).await?
                }
                None => Ok(()),
            },
            Some(BoltCall::Tick) => {
                driver.during_call(blocking::drive(disk_bytes, bolt.tick(&mut output))).await?
            }
            Some(BoltCall::Wake) => {
                driver.during_call(blocking::drive(disk_bytes, bolt.wake(&mut output))).await?
            }
            Some(BoltCall::Flush { .. }) if driver.flow.is_ending() => {
                checkpointer.iter_mut().for_each(|it| it.output.close_when_committed());
                driver.during_call(bolt.last_flush(&mut output)).await?
            }
            Some(BoltCall::Flush { .. }) => driver.during_call(bolt.flush(&mut output)).await?,
            Some(BoltCall::Finish) => {
                if let Some(state) = bolt.timed_state() {
                    state.end_of_input(Time(driver.flow.watermark()));
                }
                driver.during_call(blocking::drive(disk_bytes, bolt.finish(&mut output))).await?
            }
            Some(BoltCall::Commit(id)) => {
                checkpointer.iter_mut().for_each(|it| it.output.begin_commit(&mut *bolt, *id));
                continue;
            }
            Some(BoltCall::Snapshot(id)) => {
                if let Some(checkpointer) = &mut checkpointer {
                    let (name, graph) =
                        (BlobName { checkpoint: *id, ..next_blob(driver) }, &driver.context.graph);
                    let feedback = FeedbackUploads::new(
                        driver.flow.feedback_snapshot(),
                        graph,
                        driver.context.id,
                        name,
                    );
                    let (saved, tasks) = ((driver.flow.save(), feedback), graph.task_count());
                    checkpointer.snapshot(&mut *bolt, driver.snapshot(*id), saved, tasks)?;
                }
                driver.flow.took_snapshot(*id);
                continue;
            }
            Some(BoltCall::Timers(which)) => {
                let fired =
                    blocking::run(disk_bytes, || take_timers(checkpointer.as_ref(), *which));
                check_state(checkpointer.as_ref())?;
                driver.flow.fire(fired, now());
                continue;
            }
            Some(BoltCall::ResetWatermark) => {
                if let Some(state) = bolt.timed_state() {
                    state.reset_watermark();
                }
                continue;
            }
            Some(BoltCall::Nothing) => continue,
            None => {
                let ready = if driver.flow.may_wake() { bolt.ready() } else { Box::pin(pending()) };
                let woken = until_ready(ready, checkpointer.as_mut());
                if driver.wait(woken).await?.transpose()? == Some(true) {
                    driver.flow.ready();
                }
                continue;
            }
        };
        // A call that could not read its state has gone on without it, so its output must not leave.
        check_state(checkpointer.as_ref().filter(|_| !driver.flow.is_done()))?;
        if driver.flow.returned(output, result, now())? == AfterCall::Reopen {
            driver.status.note_crash();
            drop(bolt);
            let Operator::Bolt(fresh) = spec.open().await? else { return Err(changed_role()) };
            bolt = fresh;
            bolt.start().await.map_err(fatal)?;
        }
        yield_after_call(driver).await?;
        // A busy task never waits, so the task polls `ready` here. It does not poll right after a
        // wake, or input would starve.
        if !matches!(call, Some(BoltCall::Wake))
            && bolt.ready().as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
        {
            driver.flow.ready();
        }
    }
}

/// Under `exactly-once`, starts the task from its epoch's checkpoint.
async fn restore(
    spec: &TaskSpec,
    bolt: &mut dyn Bolt,
    driver: &mut Driver<BoltFlow>,
) -> Result<Option<Checkpointer>, TaskError> {
    let Some(checkpointing) = driver.context.checkpointing.clone() else { return Ok(None) };
    let saved = checkpointing.checkpoint.bolts.get(&spec.opening.setup.component);
    driver.flow.restore(saved.unwrap_or(&BoltCheckpoint::default()), now());
    driver.begin_epoch();
    let (mover, status) = (driver.context.mover.take(), driver.status.clone());
    load_feedback(&checkpointing, &spec.opening.setup, &status, |it| {
        driver.flow.restore_feedback(it)
    })
    .await?;
    Checkpointer::restore(checkpointing, &spec.opening, bolt, mover, status).await.map(Some)
}

/// Waits for `ready` and returns true, unless a commit ends or an upload fails first.
async fn until_ready(
    ready: impl Future<Output = ()>,
    checkpointer: Option<&mut Checkpointer>,
) -> Result<bool, StateError> {
    let Some(checkpointer) = checkpointer else {
        ready.await;
        return Ok(true);
    };
    tokio::select! {
        biased;
        () = ready => Ok(true),
        event = checkpointer.next_event() => event.map(|()| false),
    }
}

fn check_state(checkpointer: Option<&Checkpointer>) -> Result<(), StateError> {
    checkpointer.and_then(Checkpointer::state).map_or(Ok(()), |state| state.lock().check())
}

/// Keeps state and staged output within their bounds, and tells the flow of timers. Returns how
/// much of the state is on disk.
async fn review(
    checkpointer: &mut Checkpointer,
    bolt: &mut dyn Bolt,
    driver: &mut Driver<BoltFlow>,
) -> Result<u64, TaskError> {
    let next = next_blob(driver);
    if let Some(result) = checkpointer.output.finish_commit(next.checkpoint) {
        driver.flow.committed(result, now())?;
    }
    checkpointer.output.spill(bolt, next).await;
    // A task that has ended may stay for the next epoch without a restore, and so must not stop now.
    if !driver.flow.is_done() {
        checkpointer.keep_within_budget()?;
    }
    let mut disk_bytes = 0;
    if let Some(state) = bolt.timed_state()
        && state.awaited_table().is_some_and(|input| driver.flow.has_loaded(input))
    {
        state.table_loaded();
    }
    let closing = bolt.timed_state().and_then(|state| state.next_closing());
    let mut deadlines = StateDeadlines {
        closing,
        wall_clock: closing.map(|_| gale_state::clock::now()),
        ..StateDeadlines::default()
    };
    if let Some(state) = checkpointer.state() {
        let state = state.lock();
        // If the bolt could not read what closes next, the watermark must not pass that.
        state.check().or_else(|error| driver.flow.is_done().then_some(()).ok_or(error))?;
        disk_bytes = state.disk_bytes();
        deadlines.event_timer = state.next_timer(TimerDomain::Event);
        deadlines.timer = state.next_timer(TimerDomain::Wall).map(|due| {
            let wait = due.0.saturating_sub(gale_state::clock::now().0).try_into();
            now() + wait.map_or(Duration::ZERO, Duration::from_micros).min(LONGEST_SLEEP)
        });
    }
    let sinks = driver.context.graph.config.staging_tasks;
    driver.flow.review(deadlines, checkpointer.output.uncommitted(bolt, next.checkpoint, sinks));
    Ok(disk_bytes)
}

/// The name of a blob that the task's next snapshot will list.
fn next_blob(driver: &mut Driver<BoltFlow>) -> BlobName {
    let checkpoint = driver.flow.outbound().checkpoints.upcoming();
    BlobName { epoch: driver.context.dispatcher.epoch.0, checkpoint, random: 0 }
}

fn take_timers(checkpointer: Option<&Checkpointer>, which: Timers) -> Vec<Fired> {
    let Some(mut state) = checkpointer.and_then(Checkpointer::state).map(|it| it.lock()) else {
        return Vec::new();
    };
    match which {
        Timers::Wall => state.take_timers(TimerDomain::Wall, gale_state::clock::now()),
        Timers::Event(watermark) => state.take_timers(TimerDomain::Event, watermark),
        Timers::Last => state.take_last_timers(),
    }
}
