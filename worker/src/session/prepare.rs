//! Opens the tasks of the next epoch while those of the present one still run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use gale_operator::{Home, Operator};
use gale_proto::{Orders, PlannedTopology, TaskId};
use gale_state::{Budget, StateBackend};
use tokio::task::JoinSet;

use super::Worker;
use super::modules::ModuleFetcher;
use super::task_set::TaskName;

use super::specs::SpecBuilder;
use crate::checkpoint::{Move, StateMover};
use crate::error::TaskError;
use crate::graph::Graph;
use crate::task::{Origin, TaskSpec, check_rewind, positions};

pub struct Prepared {
    pub epoch: u64,
    /// This worker's index in the plan.
    pub me: usize,
    pub graph: Arc<Graph>,
    /// A task with no operator is running already, and need not be opened again.
    pub tasks: Vec<(TaskId, TaskSpec, Option<Operator>)>,
    pub movers: BTreeMap<TaskId, StateMover>,
}

/// Opens this worker's tasks for the next plan. If several tasks cannot open, returns the first
/// task's error.
///
/// `running` holds the tasks that the worker has now. `compiling` counts the tasks that are waiting
/// for their modules to be compiled. The tasks that open load their state from `state_move`, and the
/// worker is ready once they have caught up with the running tasks.
pub async fn prepare(
    worker: Worker,
    orders: Orders,
    running: BTreeMap<TaskName, TaskSpec>,
    backend: Arc<StateBackend>,
    compiling: Arc<AtomicUsize>,
    state_move: Move,
) -> Result<Prepared, String> {
    let Some(PlannedTopology { topology: Some(topology), plan: Some(plan) }) = &orders.next else {
        return Err("Nimbus gave no plan".into());
    };
    let me = plan.workers.iter().position(|planned| planned.slot_id == worker.worker_slot.id);
    let me = me.ok_or("the plan has no place for this worker")?;
    let graph = Arc::new(Graph::new(topology, plan, orders.stores_dead_letters));

    let fetched = running.values().filter_map(fetched_for).collect();
    let modules =
        ModuleFetcher { nimbus: &worker.nimbus, s3_url: orders.storage.as_deref(), fetched };
    let budget = Budget { backend, limit: topology.state_bytes };
    let specs = SpecBuilder {
        worker: &worker,
        topology,
        graph: &graph,
        written: &orders.written,
        modules,
        budget,
        replay: plan.replay,
        run: orders.run,
    };

    let mut opening = JoinSet::new();
    for (id, mut spec) in specs.build(me).await? {
        let is_users_spout =
            topology.component(&spec.opening.setup.component).is_some_and(|it| it.is_spout);
        let (rewinds, must_stop) = (plan.rewinds, is_users_spout && !plan.muted.is_empty());
        if must_stop || (is_users_spout && rewinds) {
            spec.origin = Origin::Rewound(plan.epoch);
        }
        let stays = running.get(&TaskName::of(&spec)).is_some_and(|old| old.origin == spec.origin);
        let present = positions::of(&spec, &orders.positions);
        let target = rewinds.then(|| positions::of(&spec, &orders.rewound_positions));
        let compiling = compiling.clone();
        opening.spawn(async move {
            if let Some(code) = spec.opening.code.as_ref().filter(|_| !stays) {
                compiling.fetch_add(1, Relaxed);
                spec.kind.compile(code).await;
                compiling.fetch_sub(1, Relaxed);
            }
            let open = async || {
                let mut operator = spec.open_to_resume(target.as_ref().unwrap_or(&present)).await?;
                check_rewind(&mut operator, target.as_ref().zip(Some(&present)), must_stop).await?;
                Ok::<_, TaskError>(operator)
            };
            let operator = if stays { Ok(None) } else { open().await.map(Some) };
            (id, spec, operator)
        });
    }
    let mut opened = Vec::new();
    while let Some(result) = opening.join_next().await {
        opened.push(result.map_err(|error| format!("a fault in Gale itself: {error}"))?);
    }
    opened.sort_by_key(|(id, ..)| *id);
    let tasks = opened.into_iter().map(|(id, spec, operator)| {
        Ok((id, spec, operator.map_err(|error| format!("{}: {error}", graph.name(id)))?))
    });
    let tasks = tasks.collect::<Result<Vec<_>, String>>()?;
    let opened = tasks.iter().filter(|(.., operator)| operator.is_some());
    let mut movers: BTreeMap<_, _> =
        opened.filter_map(|(id, spec, _)| Some((*id, state_move.begin(&spec.opening)?))).collect();
    for (id, mover) in &mut movers {
        mover.caught_up().await.map_err(|error| format!("{}: {error}", graph.name(*id)))?;
    }
    Ok(Prepared { epoch: plan.epoch, me, graph, tasks, movers })
}

/// The module or archive that a running task has already fetched, with its hash.
fn fetched_for(spec: &TaskSpec) -> Option<(String, Bytes)> {
    match spec.opening.shell.as_ref().map(|shell| &shell.home) {
        Some(Home::Resources { hash, archive }) => Some((hash.clone(), archive.clone())),
        _ => spec.opening.code.as_ref().map(|code| (code.hash.clone(), code.module.clone())),
    }
}
