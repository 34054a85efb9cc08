//! Works out how to open each of a worker's tasks.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use gale_operator::key::owner_of_row;
use gale_operator::{
    Code, Gate, Home, Kind, OpenContext, Role, Sandbox, Shell, Stateful, template,
};
use gale_proto::{self as proto, Component, DEAD_LETTER_SINK_ID, Grouping, Need, TaskId, Topology};
use gale_state::{Budget, Scope, State, TaskState};
use gale_tuple::abi::Setup;
use gale_tuple::{Reader, Value};

use super::dead_letter_sink::DeadLetterSink;
use super::modules::ModuleFetcher;
use super::position_store::PositionBlobs;
use super::replay_spout::ReplayKind;
use super::{Worker, layout};
use crate::graph::{Graph, Node};
use crate::task::{Origin, TaskSpec};

pub struct SpecBuilder<'a> {
    pub worker: &'a Worker,
    pub topology: &'a Topology,
    pub graph: &'a Graph,
    pub written: &'a [Need],
    pub modules: ModuleFetcher<'a>,
    pub budget: Budget,
    pub replay: Option<u64>,
    pub run: u64,
}

impl SpecBuilder<'_> {
    /// Builds the specs of the tasks on the worker that has index `me` in the plan.
    pub async fn build(mut self, me: usize) -> Result<Vec<(TaskId, TaskSpec)>, String> {
        let (graph, mut specs) = (self.graph, Vec::new());
        let written: HashSet<PathBuf> =
            self.written.iter().filter_map(|it| self.real_path(it)).collect();
        for (index, node) in graph.nodes.iter().enumerate() {
            let tasks: Vec<TaskId> =
                node.task_ids().filter(|&id| graph.worker_of(id) == me).collect();
            if tasks.is_empty() {
                continue;
            }
            let shared = match self.topology.components.get(index) {
                Some(component) => self.component_spec(component, node, me).await,
                None => Ok(self.system_spec(node)),
            };
            let shared = shared.map_err(|error| format!("{}: {error}", node.id))?;
            let needs = self.topology.components.get(index).map_or(&[][..], |it| &it.needs);
            specs.extend(tasks.into_iter().map(|id| {
                let (mut spec, task) = (shared.clone(), id.0 - node.tasks.start);
                let mut files =
                    needs.iter().filter(|it| it.task == Some(task)).flat_map(|it| &it.need);
                spec.opening.is_resumed =
                    files.any(|file| self.real_path(file).is_some_and(|it| written.contains(&it)));
                spec.opening.setup.task = task;
                spec.opening.releases = self.topology.releases.is_some();
                (spec.opening.run, spec.opening.worker) = (self.run, self.worker.worker_slot.id);
                spec.opening.event_time_field = node.event_time.as_ref().map(|it| it.field.clone());
                spec.opening.state =
                    self.topology.components.get(index).and_then(|it| self.state(it, task));
                if node.inputs.is_empty() {
                    let (topology, nimbus) = (&self.topology.name, &self.worker.nimbus);
                    let blobs = PositionBlobs::new(topology, nimbus, self.modules.s3_url);
                    spec.opening.position_store = Some(Arc::new(blobs));
                }
                (id, spec)
            }));
        }
        Ok(specs)
    }

    async fn component_spec(
        &mut self,
        component: &Component,
        node: &Node,
        me: usize,
    ) -> Result<TaskSpec, String> {
        let gate = self.worker.gate.within(&self.topology.folder);
        let mut setup = Setup {
            topology: self.topology.releases.as_ref().unwrap_or(&self.topology.name).clone(),
            component: node.id.clone(),
            tasks: component.parallelism,
            options: options(component, &gate)?,
            inputs: node.inputs.clone(),
            streams: node.streams.clone(),
            is_stateful: component.is_stateful,
            ..Setup::default()
        };
        let role = if component.is_spout { Role::Spout } else { Role::Bolt };
        let (catalogue, source) = (&self.worker.catalogue, component.source_name());
        let shell = match component.shell() {
            Some(shell) => Some(self.shell(shell, node, me).await?),
            None => None,
        };
        let (kind, code) = match component.code() {
            None if component.java().is_some() => (catalogue.java(), None),
            None if shell.is_some() => (catalogue.shell(), None),
            None => (catalogue.built_in(role, source), None),
            Some(code) => {
                let proto::Module { hash, operator } = code.module.clone().unwrap_or_default();
                setup.operator = operator;
                let module = self.modules.get(&hash).await?;
                (catalogue.code(), Some(Code { hash, module, sandbox: sandbox(code) }))
            }
        };
        let stages = self.graph.config.is_exactly_once && component.stages();
        let kinds = component.inputs.iter().map(|it| self.topology.kind_of(it));
        let input_kinds = kinds.map(gale_operator::StreamKind::from_parts).collect();
        let settings = self.topology.open_settings(component, setup.options.clone());
        Ok(TaskSpec {
            kind: kind.ok_or_else(|| format!("this worker cannot run `{source}`"))?.clone(),
            opening: OpenContext {
                setup,
                input_kinds,
                code,
                shell,
                gate,
                stages,
                ..OpenContext::default()
            },
            origin: Origin::Component(Box::new(settings)),
        })
    }

    async fn shell(
        &mut self,
        shell: &proto::Shell,
        node: &Node,
        me: usize,
    ) -> Result<Shell, String> {
        let home = match shell.home.clone() {
            Some(proto::shell::Home::Resources(hash)) => {
                Home::Resources { archive: self.modules.get(&hash).await?, hash }
            }
            Some(proto::shell::Home::Folder(folder)) => Home::Folder(folder),
            None => return Err("its command has no folder to run in".into()),
        };
        Ok(Shell {
            command: shell.command.clone(),
            home,
            time: Duration::from_micros(shell.time_micros),
            env: shell.env.clone(),
            tick: node.tick,
            java: shell
                .java
                .clone()
                .map(|it| gale_operator::JavaClass { name: it.class, args: it.args }),
            layout: Arc::new(layout::of(self.topology, self.graph, me)),
            owner_of_key: owner_of_row,
        })
    }

    fn state(&self, bolt: &Component, task: u32) -> Option<Stateful> {
        let timers = Scope::Keyed((0..bolt.key_fields()? as usize).collect());
        let scopes = bolt.inputs.iter().map(|input| match input.grouping() {
            Grouping::Fields | Grouping::Global => {
                Scope::Keyed(input.by.iter().map(|&it| it as usize).collect())
            }
            Grouping::All => Scope::Shared,
            _ => Scope::Unkeyed,
        });
        let state =
            State::new(task, bolt.parallelism, self.topology.key_groups, self.budget.clone());
        Some(Stateful {
            state: TaskState::new(state),
            scopes: scopes.chain([timers]).collect(),
            timed_inputs: bolt.inputs.iter().map(|it| self.topology.has_event_time(it)).collect(),
            shape: bolt.state_shape.clone(),
        })
    }

    /// The canonical path of a file, so that a task recognises its own output however the path is
    /// spelt.
    fn real_path(&self, file: &Need) -> Option<PathBuf> {
        let gate = self.worker.gate.within(&file.folder);
        let path = gate.absolute(template::expand(&file.name, &|name| gate.env(name)).ok()?);
        Some(path.canonicalize().unwrap_or(path))
    }

    /// The spec of a node that Gale has added: the dead-letter sink or the replay spout.
    fn system_spec(&self, node: &Node) -> TaskSpec {
        let (topology, nimbus) = (self.topology.name.clone(), self.worker.nimbus.clone());
        let (component, streams) = (node.id.clone(), node.streams.clone());
        let setup = Setup { topology: topology.clone(), component, streams, ..Setup::default() };
        let replay = self.replay.filter(|_| node.id != DEAD_LETTER_SINK_ID);
        let kind: Arc<dyn Kind> = match replay {
            Some(id) => Arc::new(ReplayKind { id, nimbus }),
            None => Arc::new(DeadLetterSink { topology, nimbus, staged: None }),
        };
        let stages = self.graph.config.is_exactly_once;
        let (streams, guarantee) = (node.streams.clone(), self.topology.guarantee());
        TaskSpec {
            kind,
            opening: OpenContext { setup, stages, ..OpenContext::default() },
            origin: Origin::System { replay, streams, guarantee },
        }
    }
}

fn options(component: &Component, gate: &Gate) -> Result<Value, String> {
    let options = Reader::new(&component.options).read::<Value>();
    let mut options = options.map_err(|error| format!("its options are damaged: {error}"))?;
    template::expand_env(&mut options, &|name| gate.env(name)).map(|()| options)
}

fn sandbox(code: &proto::Code) -> Sandbox {
    let (memory, time) = (code.memory_bytes, Duration::from_micros(code.time_micros));
    let http = code.http.iter().filter_map(|hosts| hosts.parse().ok()).collect();
    Sandbox { memory, time, dirs: code.dirs.clone(), env: code.env.clone(), http }
}
