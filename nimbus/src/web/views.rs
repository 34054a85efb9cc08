//! The handlers of the routes that only show something.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use gale_proto::control_server::Control;
use gale_proto::{Empty, Name, ProbeQuery, version};
use tonic::Request;

use super::auth::Permission;
use super::documents::{Cluster, History, Logs, Point, Samples, TaskError, Traces};
use super::reply::Reply;
use super::request::{LOG_LIMIT, Params, TAP_RATE, TRACE_RATE};
use crate::error::RequestError;
use crate::json::{LogLine, Sample, Task, Topology, Trace, Versions};
use crate::logs::SearchResult;
use crate::server::Nimbus;

pub async fn cluster(
    State(nimbus): State<Nimbus>,
    Extension(permission): Extension<Permission>,
) -> Reply<Cluster> {
    let status = nimbus.get_cluster(Request::new(Empty {})).await?;
    Ok(Json(Cluster {
        members: status.get_ref().into(),
        version: version::RELEASE,
        read_only: permission == Permission::ReadOnly,
        local: nimbus.0.settings.is_local,
    }))
}

pub async fn topologies(State(nimbus): State<Nimbus>) -> Reply<Vec<Topology>> {
    let cluster = nimbus.term()?.inspect(|cluster| cluster.overview()).await?;
    Ok(Json(cluster.topologies.iter().map(Topology::without_components).collect()))
}

pub async fn topology(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Reply<Topology> {
    let mut status = nimbus.term()?.inspect(|cluster| cluster.status(&name)).await??;
    if status.state().has_ended() {
        status.workers.clear();
    }
    Ok(Json(Topology::from(&status)))
}

pub async fn tasks(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params,
) -> Reply<Vec<Task>> {
    let (wanted, tasks) =
        (params?.0.component, nimbus.term()?.inspect(|it| it.tasks(&name)).await??);
    let tasks = tasks.iter().filter(|task| wanted.as_ref().is_none_or(|id| *id == task.component));
    Ok(Json(tasks.map(Task::from).collect()))
}

pub async fn history(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params,
) -> Reply<History> {
    let after = params?.cursor()?.unwrap_or(0);
    let points =
        nimbus.term()?.inspect(|it| it.monitor(&name).map(|it| it.history.after(after))).await??;
    let cursor = points.last().map_or(after, |point| point.time).to_string();
    Ok(Json(History { cursor, points: points.into_iter().map(Point::from).collect() }))
}

pub async fn versions(State(nimbus): State<Nimbus>, Path(name): Path<String>) -> Reply<Versions> {
    Ok(Json(nimbus.get_history(Request::new(Name { name })).await?.get_ref().into()))
}

pub async fn errors(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
) -> Reply<Vec<TaskError>> {
    let term = nimbus.term()?;
    let errors = term.inspect(|cluster| {
        let (status, errors) = (cluster.status(&name)?, &mut cluster.monitor(&name)?.errors);
        for component in &status.components {
            component.activity.iter().for_each(|activity| errors.recall(&component.id, activity));
        }
        Ok::<_, RequestError>(errors.newest_first())
    });
    Ok(Json(errors.await??.into_iter().map(TaskError::from).collect()))
}

pub async fn logs(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params,
) -> Reply<Logs> {
    let (term, params) = (nimbus.term()?, params?);
    let (limit, prefix) = (LOG_LIMIT.check(params.limit)?, format!("{}-", term.id));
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
    Ok(Json(Logs {
        cursor: format!("{prefix}{seen}"),
        lines: lines.iter().map(LogLine::from).collect(),
        earlier,
        dropped,
        continues: earlier == 0 && after.is_some_and(|after| (dropped..=seen).contains(&after)),
    }))
}

pub async fn tap(
    State(nimbus): State<Nimbus>,
    Path((name, component)): Path<(String, String)>,
    params: Params,
) -> Reply<Samples> {
    let params = params?;
    let (after, per_second) = (params.cursor()?, TAP_RATE.check(params.rate)?);
    let answer = nimbus
        .tap(Request::new(ProbeQuery { name, component, per_second, after }))
        .await?
        .into_inner();
    let samples = answer.samples.iter().map(Sample::from).collect();
    Ok(Json(Samples { cursor: answer.cursor.to_string(), samples }))
}

pub async fn traces(
    State(nimbus): State<Nimbus>,
    Path(name): Path<String>,
    params: Params,
) -> Reply<Traces> {
    let params = params?;
    let (after, per_second) = (params.cursor()?, TRACE_RATE.check(params.rate)?);
    let query = ProbeQuery { name, per_second, after, ..ProbeQuery::default() };
    let answer = nimbus.get_traces(Request::new(query)).await?.into_inner();
    let traces = answer.traces.iter().map(Trace::from).collect();
    Ok(Json(Traces { cursor: answer.cursor.to_string(), traces }))
}
