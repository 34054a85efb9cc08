//! Works out how to open each of a worker's tasks.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use gale_operator::{Catalogue, Code, Opening, Role, Sandbox, template};
use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{self as proto, Component, ModuleHash, TaskId, Topology, transport};
use gale_storage::MAX_MODULE_BYTES;
use gale_tuple::abi::Setup;
use gale_tuple::{Reader, Value};
use tonic::transport::Channel;

use super::Trouble;
use crate::graph::Graph;
use crate::task::Recipe;

pub async fn gather(
    topology: &Topology,
    graph: &Graph,
    worker: usize,
    catalogue: &Catalogue,
    nimbus: &Channel,
) -> Result<Vec<(TaskId, Recipe)>, Trouble> {
    let mut modules =
        Modules { nimbus: CoordinationClient::new(nimbus.clone()), fetched: HashMap::new() };
    let mut recipes = Vec::new();
    for (component, node) in topology.components.iter().zip(&graph.nodes) {
        let tasks: Vec<TaskId> =
            node.task_ids().filter(|&id| graph.worker_of(id) == worker).collect();
        if tasks.is_empty() {
            continue;
        }
        let setup = Setup {
            topology: topology.name.clone(),
            component: node.id.clone(),
            tasks: component.parallelism,
            inputs: node.inputs.clone(),
            streams: node.streams.clone(),
            ..Setup::default()
        };
        let shared = recipe(component, setup, catalogue, &mut modules).await;
        let shared = shared.map_err(|error| Trouble::Error(format!("{}: {error}", node.id)))?;
        recipes.extend(tasks.into_iter().map(|id| {
            let mut recipe = shared.clone();
            recipe.opening.setup.task = id.0 - node.tasks.start;
            (id, recipe)
        }));
    }
    Ok(recipes)
}

async fn recipe(
    component: &Component,
    mut setup: Setup,
    catalogue: &Catalogue,
    modules: &mut Modules,
) -> Result<Recipe, String> {
    let options = Reader::new(&component.options).read::<Value>();
    setup.options = options.map_err(|error| format!("its options are damaged: {error}"))?;
    template::expand_env(&mut setup.options, &|name| std::env::var(name).ok())?;

    let role = if component.is_spout { Role::Spout } else { Role::Bolt };
    let (kind, code) = match component.code() {
        None => (catalogue.built_in(role, component.source_name()), None),
        Some(code) => {
            let module = code.module.clone().unwrap_or_default();
            setup.operator = module.operator;
            let bytes = modules.get(&module.hash).await?;
            (
                catalogue.code(),
                Some(Code { hash: module.hash, module: bytes, sandbox: sandbox(code) }),
            )
        }
    };
    let kind =
        kind.ok_or_else(|| format!("this worker cannot run `{}`", component.source_name()))?;
    Ok(Recipe { kind: kind.clone(), opening: Opening { setup, code } })
}

fn sandbox(code: &proto::Code) -> Sandbox {
    let (memory, time) = (code.memory_bytes, Duration::from_micros(code.time_micros));
    Sandbox { memory, time, dirs: code.dirs.clone(), env: code.env.clone() }
}

struct Modules {
    nimbus: CoordinationClient<Channel>,
    fetched: HashMap<String, Bytes>,
}

impl Modules {
    async fn get(&mut self, hash: &str) -> Result<Bytes, String> {
        if let Some(module) = self.fetched.get(hash) {
            return Ok(module.clone());
        }
        let fetch = async {
            let chunks = self.nimbus.get_module(ModuleHash { hash: hash.into() }).await?;
            transport::gather(chunks.into_inner(), MAX_MODULE_BYTES).await
        };
        let module =
            fetch.await.map_err(|status| format!("cannot get its module: {}", status.message()))?;
        if gale_storage::hash(&module) != hash {
            return Err("its module was damaged on the way here".into());
        }
        self.fetched.insert(hash.into(), module.clone());
        Ok(module)
    }
}
