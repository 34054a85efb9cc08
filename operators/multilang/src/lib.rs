//! Spouts and bolts that are child processes, and speak Storm's multilang protocol.

mod archive;
mod bolt;
mod child;
mod emit;
mod frames;
mod handshake;
mod lenient;
mod message;
mod process;
mod spout;
mod stderr;
mod stray;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

pub use archive::pack_resources;
use gale_operator::{
    Catalogue, Declaration, Description, Fault, Kind, OpenContext, Operator, Shell, TaskLog,
    async_trait,
};

use self::bolt::ShellBolt;
pub use self::process::Process;
use self::spout::ShellSpout;

pub fn register(catalogue: &mut Catalogue) {
    catalogue.set_shell(ShellKind::default());
}

#[derive(Default)]
struct ShellKind {
    /// The log of each task, by the task's name.
    logs: Mutex<HashMap<String, TaskLog>>,
}

/// All that it takes to start one task's child.
#[derive(Clone)]
struct Launch {
    opening: OpenContext,
    shell: Shell,
    log: TaskLog,
}

#[async_trait]
impl Kind for ShellKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        Description { emits: declared.emits.map(Vec::from), ..Description::default() }
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        opening.gate.shell().map_err(Fault::Fatal)?;
        let shell = opening.shell.clone().ok_or(Fault::Fatal("it has no command".into()))?;
        let log = self.log_of(format!("{}[{}]", opening.setup.component, opening.setup.task));
        let launch = Launch { opening: opening.clone(), shell, log };
        Ok(match opening.setup.inputs.is_empty() {
            true => Operator::Spout(Box::new(ShellSpout::open(&launch).await?)),
            false => Operator::Bolt(Box::new(ShellBolt::open(launch).await?)),
        })
    }
}

impl ShellKind {
    fn log_of(&self, task: String) -> TaskLog {
        let mut logs = self.logs.lock().unwrap_or_else(PoisonError::into_inner);
        logs.entry(task.clone()).or_insert_with(|| TaskLog::new(task)).clone()
    }
}

/// Storm numbers a topology's tasks from 1.
fn storm_id(task: u32) -> u32 {
    task + 1
}
