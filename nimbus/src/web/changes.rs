//! The handlers of the routes that change something.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use gale_proto::change_request::Action;
use gale_proto::control_server::Control;
use gale_proto::{
    ChangeRequest, DrainRequest, Empty, Name, Preview, Rebalance, ReplayRequest, Rewind, Rollback,
    rewind,
};
use gale_spec::{MAX_PARALLELISM, MAX_WORKERS};
use serde_json::Value;
use tokio::time::{Instant, sleep};
use tokio_stream::StreamExt;
use tonic::{Code, Request};

use super::auth::Permission;
use super::documents::{Changed, Cluster, Removed};
use super::reply::{ApiError, Reply};
use super::request::{Body, Kill, Letters, NewSizes, Nothing, RewindTo, RollbackTo};
use super::{dead_letters, views};
use crate::json::Topology;
use crate::server::Nimbus;

/// How long a request is retried while Nimbus is busy, and how often.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
const BUSY_POLL: Duration = Duration::from_millis(50);

pub async fn activate(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Reply<Topology> {
    body.map(drop)?;
    change_and_wait(nimbus, request(name, Action::Activate(Empty {}), None)?).await
}

pub async fn deactivate(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Reply<Topology> {
    body.map(drop)?;
    change_and_wait(nimbus, request(name, Action::Deactivate(Empty {}), None)?).await
}

pub async fn replay(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Letters>,
) -> Reply<Topology> {
    let only = match &body?.letter {
        Some(id) => Some(dead_letters::find(&nimbus, &name, id).await?.0),
        None => None,
    };
    change_and_wait(nimbus, request(name, Action::Replay(ReplayRequest { only }), None)?).await
}

pub async fn kill(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Kill>,
) -> Reply<Topology> {
    change_and_wait(nimbus, request(name, Action::Kill(Empty {}), body?.wait_seconds)?).await
}

pub async fn rebalance(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<NewSizes>,
) -> Reply<Changed> {
    let NewSizes { workers, tasks, wait_seconds, dry_run, preview } = body?.0;
    let workers = workers.map(|given| size("`workers`", &given, MAX_WORKERS)).transpose()?;
    let checked = |(id, given): (String, Value)| {
        size(&format!("the tasks of `{id:.100}`"), &given, MAX_PARALLELISM).map(|size| (id, size))
    };
    let parallelism = tasks.into_iter().map(checked).collect::<Result<_, _>>()?;
    let previewed = preview.map(|id| u64::from_str_radix(&id, 16)).transpose();
    let previewed =
        previewed.map_err(|_| ApiError::bad_request("`preview` must be the `id` of a dry run"))?;
    let request =
        request(name, Action::Rebalance(Rebalance { workers, parallelism }), wait_seconds)?;
    change_or_preview(nimbus, ChangeRequest { dry_run, previewed, ..request }).await
}

pub async fn rewind(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<RewindTo>,
) -> Reply<Changed> {
    let RewindTo { checkpoint, mute, dry_run } = body?.0;
    let rewind =
        Rewind { to: Some(rewind::To::Checkpoint(checkpoint)), muted: mute, dropped: Vec::new() };
    change_or_preview(
        nimbus,
        ChangeRequest { dry_run, ..request(name, Action::Rewind(rewind), None)? },
    )
    .await
}

pub async fn rollback(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<RollbackTo>,
) -> Reply<Changed> {
    let RollbackTo { version, dry_run } = body?.0;
    let rollback = Action::Rollback(Rollback { version, dropped: Vec::new() });
    change_or_preview(nimbus, ChangeRequest { dry_run, ..request(name, rollback, None)? }).await
}

async fn change_or_preview(nimbus: Nimbus, request: ChangeRequest) -> Reply<Changed> {
    Ok(Json(match request.dry_run {
        true => Changed::DryRun(Box::new((&change(&nimbus, request).await?).into())),
        false => Changed::Done(Box::new(change_and_wait(nimbus, request).await?.0)),
    }))
}

fn size(name: &str, given: &Value, most: u32) -> Result<u32, ApiError> {
    let size =
        given.as_u64().and_then(|it| it.try_into().ok()).filter(|it| (1..=most).contains(it));
    size.ok_or_else(|| {
        ApiError::bad_request(format!("{name} must be from 1 to {most}, and a whole number"))
    })
}

pub async fn remove(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Reply<Removed> {
    if nimbus.0.settings.is_local {
        return Err(ApiError(
            StatusCode::CONFLICT,
            "`gale run` cannot do without its topology".into(),
        ));
    }
    change(&nimbus, request(name.clone(), Action::Remove(Default::default()), None)?).await?;
    Ok(Json(Removed { name, removed: true }))
}

pub async fn drain(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Reply<Cluster> {
    body.map(drop)?;
    set_drained(nimbus, name, true).await
}

pub async fn undrain(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Reply<Cluster> {
    body.map(drop)?;
    set_drained(nimbus, name, false).await
}

pub async fn forget(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Reply<Cluster> {
    nimbus.forget_supervisor(Request::new(Name { name })).await?;
    views::cluster(State(nimbus), Extension(Permission::Full)).await
}

async fn set_drained(nimbus: Nimbus, supervisor: String, is_drained: bool) -> Reply<Cluster> {
    nimbus.drain(Request::new(DrainRequest { supervisor, is_drained })).await?;
    views::cluster(State(nimbus), Extension(Permission::Full)).await
}

fn request(
    name: String,
    action: Action,
    wait_seconds: Option<f64>,
) -> Result<ChangeRequest, ApiError> {
    let wait = wait_seconds.map(Duration::try_from_secs_f64).transpose();
    let wait = wait.map_err(|_| ApiError::bad_request("`wait_seconds` must be 0 or more"))?;
    let wait_micros = wait.map(|time| time.as_micros().try_into().unwrap_or(u64::MAX));
    Ok(ChangeRequest {
        name,
        id: fastrand::u64(..),
        wait_micros,
        action: Some(action),
        ..ChangeRequest::default()
    })
}

/// Makes a change, and retries while Nimbus is busy. Nimbus is busy for a moment when it must ask
/// supervisors about a topology's files.
async fn change(nimbus: &Nimbus, request: ChangeRequest) -> tonic::Result<Preview> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match nimbus.change(Request::new(request.clone())).await {
            Err(status) if status.code() == Code::Aborted && Instant::now() < deadline => {
                sleep(BUSY_POLL).await
            }
            answer => return answer.map(tonic::Response::into_inner),
        }
    }
}

/// Makes a change, waits for its outcome, and replies with the topology's status.
async fn change_and_wait(nimbus: Nimbus, request: ChangeRequest) -> Reply<Topology> {
    let (name, id) = (request.name.clone(), request.id);
    change(&nimbus, request).await?;
    let mut statuses = nimbus.watch(Request::new(Name { name: name.clone() })).await?.into_inner();
    while let Some(status) = statuses.next().await {
        match status?.outcomes.into_iter().find(|outcome| outcome.request == id) {
            Some(outcome) if !outcome.is_done => {}
            outcome => match outcome.and_then(|outcome| outcome.error) {
                Some(error) => return Err(ApiError(StatusCode::CONFLICT, error)),
                None => break,
            },
        }
    }
    views::topology(State(nimbus), Path(name)).await
}
