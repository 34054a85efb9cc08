//! What is wrong with a topology, in words, and what would help.

mod bottleneck;
mod event_time;
mod hanging;

use gale_proto::diagnosis::Cause;
use gale_proto::{Diagnosis, Status};

use super::rates::TopologyRates;
use crate::clock::Now;
use crate::lifecycle::Lifecycle;

/// Diagnoses an active topology whose tasks have all been measured. A cause that stops results
/// altogether takes precedence over a cause that slows them.
pub fn of(lifecycle: &Lifecycle, status: &Status, rates: &TopologyRates, now: Now) -> Diagnosis {
    let stop = hanging::find(lifecycle, rates)
        .or_else(|| event_time::find(lifecycle.topology(), status, rates));
    stop.unwrap_or_else(|| {
        let bottleneck = bottleneck::find(lifecycle, rates);
        match lifecycle.stalled_checkpoint(now) {
            // A bottleneck explains a stalled checkpoint: a barrier waits behind it, and a commit
            // waits for a sink that is retrying.
            Some(stall) if bottleneck.component.is_none() || stall.is_of_storage => {
                let is_retrying = bottleneck.cause() == Cause::Retrying;
                let component = bottleneck.component.filter(|_| is_retrying);
                let retrier = component.as_ref().map(|id| format!(" `{id}` keeps trying again."));
                let what = match stall.is_of_commit {
                    true => "A sink commits nothing, so its output piles up in storage",
                    false => "Its checkpoints have stalled, so sinks commit nothing",
                };
                Diagnosis {
                    cause: Cause::Checkpoint.into(),
                    text: format!("{what}: {stall}.{}", retrier.unwrap_or_default()),
                    component,
                    commands: vec![format!("gale logs {}", status.name)],
                    ..Diagnosis::default()
                }
            }
            _ => bottleneck,
        }
    })
}

/// Diagnoses a topology in any state, if a worker of its plan is lost.
pub fn of_lost_worker(lifecycle: &Lifecycle, now: Now) -> Option<Diagnosis> {
    let mut lost = lifecycle.planned().iter().filter(|it| lifecycle.is_lost(it, now));
    let (worker, others) = (lost.next()?, lost.count());
    let (name, seconds) = (worker.name(), lifecycle.silence_of(worker, now).as_secs());
    let others = if others > 0 { format!(", with {others} more") } else { String::new() };
    Some(Diagnosis {
        cause: Cause::LostWorker.into(),
        text: format!(
            "It stands still: the worker {name} is lost{others}. Nothing has been heard from it for \
             {seconds} s. It goes on once a supervisor with a free slot can take its tasks."
        ),
        worker: Some(name),
        commands: vec!["gale cluster".into()],
        ..Diagnosis::default()
    })
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
