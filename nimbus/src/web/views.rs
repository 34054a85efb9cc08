//! The routes that only show something.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use gale_proto::control_server::Control;
use gale_proto::{Empty, ErrorGroup, ProbeQuery, version};
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::Request;

use super::auth::Permission;
use super::reply::{ApiError, Params, Reply, bounded};
use crate::error::RequestError;
use crate::json;
use crate::logs::SearchResult;
use crate::monitor::Point;
use crate::server::Nimbus;

/// What any of them may take.
#[derive(Deserialize)]
pub struct QueryParams {
    pub after: Option<String>,
    component: Option<String>,
    #[serde(default)]
    pub filter: String,
    pub limit: Option<u32>,
    rate: Option<u32>,
}

impl QueryParams {
    fn cursor(&self) -> Result<Option<u64>, ApiError> {
        let given = self.after.as_deref().filter(|text| !text.is_empty());
        given
            .map(str::parse)
            .transpose()
            .map_err(|_| ApiError::bad_request("`after` must be the `cursor` of an earlier answer"))
    }
}

pub async fn cluster(
    State(nimbus): State<Nimbus>,
    Extension(permission): Extension<Permission>,
) -> Reply {
    let mut cluster = json::cluster(nimbus.get_cluster(Request::new(Empty {})).await?.get_ref());
    cluster["version"] = version::RELEASE.into();
    cluster["read_only"] = (permission == Permission::ReadOnly).into();
    cluster["local"] = nimbus.0.settings.is_local.into();
    Ok(Json(cluster))
}

pub async fn topologies(State(nimbus): State<Nimbus>) -> Reply {
    let cluster = nimbus.term()?.inspect(|cluster| cluster.overview()).await?;
    Ok(Json(cluster.topologies.iter().map(json::listing).collect()))
}

pub async fn topology(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Reply {
    let mut status = nimbus.term()?.inspect(|cluster| cluster.status(&name)).await??;
    if status.state().has_ended() {
        status.workers.clear();
    }
    Ok(Json(json::status(&status)))
}

pub async fn tasks(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params<QueryParams>,
) -> Reply {
    let (wanted, tasks) =
        (params?.0.component, nimbus.term()?.inspect(|it| it.tasks(&name)).await??);
    let tasks = tasks.iter().filter(|task| wanted.as_ref().is_none_or(|id| *id == task.component));
    Ok(Json(tasks.map(json::task).collect()))
}

pub async fn history(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params<QueryParams>,
) -> Reply {
    let after = params?.cursor()?.unwrap_or(0);
    let points =
        nimbus.term()?.inspect(|it| it.monitor(&name).map(|it| it.history.after(after))).await??;
    let cursor = points.last().map_or(after, |point| point.time).to_string();
    Ok(Json(json!({ "cursor": cursor, "points": points.iter().map(point).collect::<Value>() })))
}

pub async fn errors(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Reply {
    let term = nimbus.term()?;
    let errors = term.inspect(|cluster| {
        let (status, errors) = (cluster.status(&name)?, &mut cluster.monitor(&name)?.errors);
        for component in &status.components {
            component.activity.iter().for_each(|activity| errors.recall(&component.id, activity));
        }
        Ok::<_, RequestError>(errors.newest_first())
    });
    let error = |ErrorGroup { id, component, task, text, count, first, last, wordings }| {
        json!({
            "id": format!("{id:016x}"),
            "component": component,
            "task": task,
            "text": text,
            "wordings": wordings,
            "count": count.max(1),
            "first": json::time(first),
            "last": json::time(last),
        })
    };
    Ok(Json(errors.await??.into_iter().map(error).collect()))
}

pub async fn logs(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params<QueryParams>,
) -> Reply {
    let (term, params) = (nimbus.term()?, params?);
    let (limit, prefix) =
        (bounded("limit", params.limit, 500, 0..=10_000)?, format!("{}-", term.id));
    let own = params.after.as_ref().and_then(|cursor| cursor.strip_prefix(&prefix));
    let after: Option<u64> = own.and_then(|count| count.parse().ok());
    let found = term.inspect(|cluster| {
        cluster.topology(&name)?;
        let search = |log: &mut crate::logs::Log| {
            log.search(after.unwrap_or(0), &params.filter, limit as usize)
        };
        Ok::<_, RequestError>(cluster.log(&name).map(search).unwrap_or_default())
    });
    let SearchResult { lines, earlier, seen, dropped } = found.await??;
    Ok(Json(json!({
        "cursor": format!("{prefix}{seen}"),
        "lines": lines.iter().map(json::log_line).collect::<Value>(),
        "earlier": earlier,
        "dropped": dropped,
        "continues": earlier == 0 && after.is_some_and(|after| (dropped..=seen).contains(&after)),
    })))
}

pub async fn tap(
    State(nimbus): State<Nimbus>,
    Path((name, component)): Path<(String, String)>,
    params: Params<QueryParams>,
) -> Reply {
    let params = params?;
    let (after, per_second) = (params.cursor()?, bounded("rate", params.rate, 10, 1..=1000)?);
    let answer = nimbus
        .tap(Request::new(ProbeQuery { name, component, per_second, after }))
        .await?
        .into_inner();
    let samples: Value = answer.samples.iter().map(json::sample).collect();
    Ok(Json(json!({ "cursor": answer.cursor.to_string(), "samples": samples })))
}

pub async fn traces(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params<QueryParams>,
) -> Reply {
    let params = params?;
    let (after, per_second) = (params.cursor()?, bounded("rate", params.rate, 1, 1..=100)?);
    let query = ProbeQuery { name, per_second, after, ..ProbeQuery::default() };
    let answer = nimbus.get_traces(Request::new(query)).await?.into_inner();
    let traces: Value = answer.traces.iter().map(json::trace).collect();
    Ok(Json(json!({ "cursor": answer.cursor.to_string(), "traces": traces })))
}

fn point(point: &Point) -> Value {
    json!({
        "time": json::time(point.time),
        "emitted_per_second": point.emitted,
        "acked_per_second": point.acked,
        "failed_per_second": point.failed,
        "shed_per_second": point.shed,
        "late_per_second": point.late,
        "latency_p50_ms": point.latency_p50.map(|micros| micros as f64 / 1e3),
        "latency_p99_ms": point.latency_p99.map(|micros| micros as f64 / 1e3),
        "lag": point.lag,
        "watermark_lag_seconds": point.watermark_lag.map(|micros| micros as f64 / 1e6),
        "checkpoint_seconds": point.checkpoint.map(|micros| micros as f64 / 1e6),
        "state_bytes": point.state_bytes,
    })
}
