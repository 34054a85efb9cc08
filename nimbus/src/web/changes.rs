//! The routes that change something.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use gale_proto::change_request::Action;
use gale_proto::control_server::Control;
use gale_proto::{ChangeRequest, DrainRequest, Empty, Name, Rebalance};
use gale_spec::MAX_WORKERS;
use serde::Deserialize;
use serde_json::json;
use tokio_stream::StreamExt;
use tonic::Request;

use super::answer::{Answer, Body, Failure, bounded};
use super::door::Role;
use super::views;
use crate::{Nimbus, json};

/// Even so it must be JSON, which no form can send.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    wait_seconds: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewSizes {
    workers: Option<u32>,
    tasks: BTreeMap<String, u32>,
    wait_seconds: Option<f64>,
    dry_run: bool,
}

pub async fn activate(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Answer {
    body.map(drop)?;
    carry_out(nimbus, request(name, Action::Activate(Empty {}), None)?).await
}

pub async fn deactivate(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Answer {
    body.map(drop)?;
    carry_out(nimbus, request(name, Action::Deactivate(Empty {}), None)?).await
}

pub async fn replay(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Answer {
    body.map(drop)?;
    carry_out(nimbus, request(name, Action::Replay(Empty {}), None)?).await
}

pub async fn kill(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Kill>,
) -> Answer {
    carry_out(nimbus, request(name, Action::Kill(Empty {}), body?.wait_seconds)?).await
}

pub async fn rebalance(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<NewSizes>,
) -> Answer {
    let NewSizes { workers, tasks, wait_seconds, dry_run } = body?.0;
    bounded("workers", workers, 1, 1..=MAX_WORKERS)?;
    let request =
        request(name, Action::Rebalance(Rebalance { workers, parallelism: tasks }), wait_seconds)?;
    if !dry_run {
        return carry_out(nimbus, request).await;
    }
    let preview = nimbus.change(Request::new(ChangeRequest { dry_run, ..request })).await?;
    Ok(Json(json::preview(preview.get_ref())))
}

pub async fn remove(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Answer {
    if nimbus.0.settings.is_local {
        return Err(Failure(
            StatusCode::CONFLICT,
            "`gale run` cannot do without its topology".into(),
        ));
    }
    nimbus.change(Request::new(request(name.clone(), Action::Remove(Empty {}), None)?)).await?;
    Ok(Json(json!({ "name": name, "removed": true })))
}

pub async fn drain(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Answer {
    body.map(drop)?;
    set_drained(nimbus, name, true).await
}

pub async fn undrain(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    body: Body<Nothing>,
) -> Answer {
    body.map(drop)?;
    set_drained(nimbus, name, false).await
}

async fn set_drained(nimbus: Nimbus, supervisor: String, is_drained: bool) -> Answer {
    nimbus.drain(Request::new(DrainRequest { supervisor, is_drained })).await?;
    views::cluster(State(nimbus), Extension(Role::Operator)).await
}

fn request(
    name: String,
    action: Action,
    wait_seconds: Option<f64>,
) -> Result<ChangeRequest, Failure> {
    let wait = wait_seconds.map(Duration::try_from_secs_f64).transpose();
    let wait = wait.map_err(|_| Failure::wrong("`wait_seconds` must be 0 or more"))?;
    let wait_micros = wait.map(|time| time.as_micros().try_into().unwrap_or(u64::MAX));
    Ok(ChangeRequest {
        name,
        id: fastrand::u64(..),
        wait_micros,
        dry_run: false,
        action: Some(action),
    })
}

/// Answers once the request has its outcome.
async fn carry_out(nimbus: Nimbus, request: ChangeRequest) -> Answer {
    let (name, id) = (request.name.clone(), request.id);
    nimbus.change(Request::new(request)).await?;
    let mut statuses = nimbus.watch(Request::new(Name { name: name.clone() })).await?.into_inner();
    while let Some(status) = statuses.next().await {
        match status?.outcomes.into_iter().find(|outcome| outcome.request == id) {
            Some(outcome) if !outcome.is_done => {}
            outcome => match outcome.and_then(|outcome| outcome.error) {
                Some(error) => return Err(Failure(StatusCode::CONFLICT, error)),
                None => break,
            },
        }
    }
    views::topology(State(nimbus), Path(name)).await
}
