//! Has a topology's spouts drop what they made outside Gale, before the topology is removed.
//!
//! Only a worker has the secrets and the permission to reach a spout's source. So the spouts run once
//! more, as a topology of their own, and the one that is being removed stays whole if they fail.

use std::time::Duration;

use gale_proto::State;
use tokio::time::{Instant, sleep};
use tonic::{Result, Status};

use crate::cluster::Cluster;
use crate::leader::LeaderTerm;

const TIMEOUT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(50);

pub async fn release(term: &std::sync::Arc<LeaderTerm>, name: &str, request: u64) -> Result<()> {
    let (own, helper) = (name.to_owned(), format!("removal-{request:016x}"));
    let id = helper.clone();
    if !term.decide(move |cluster| cluster.begin_release(&own, id, request)).await?? {
        return Ok(());
    }
    let deadline = Instant::now() + TIMEOUT;
    let failure = loop {
        let status = term.inspect(|cluster: &mut Cluster| cluster.status(&helper)).await??;
        match status.state() {
            State::Finished => break None,
            state if state.has_ended() => break Some(status.error.unwrap_or_default()),
            _ if Instant::now() >= deadline => {
                let silent = format!("its spouts did not reach their sources within {TIMEOUT:?}");
                break Some(status.waiting.into_iter().next().unwrap_or(silent));
            }
            _ => sleep(POLL).await,
        }
    };
    term.decide(move |cluster| cluster.end_release(&helper)).await?;
    failure.map_or(Ok(()), |cause| {
        Err(Status::failed_precondition(format!(
            "`{name}` is not removed: {cause}\n  help: try again, or use `gale remove --keep-slots {name}`"
        )))
    })
}
