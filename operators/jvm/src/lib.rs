//! Storm's spouts and bolts, hosted in one JVM for each worker.
//!
//! The JVM runs the real `storm-client` and the program in `java/`, both from the topology's archive.
//! Each task has a socket of its own to a thread there. Gale does the acking and the placement.

mod bolt;
mod jvm;
mod protocol;
mod session;
mod setup;
mod spout;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use gale_operator::{
    Catalogue, Declaration, Description, Fault, Kind, OpenContext, Operator, async_trait,
};

use self::bolt::JavaBolt;
use self::jvm::Jvms;
pub use self::jvm::shut_down;
use self::session::Session;
use self::spout::JavaSpout;

pub fn register(catalogue: &mut Catalogue) {
    catalogue.set_java(JavaKind::default());
}

/// A task's run, archive, component and index.
type TaskName = (u64, String, String, u32);

#[derive(Clone, Default)]
struct JavaKind {
    jvms: Arc<Jvms>,
    /// The tasks that have started before.
    started: Arc<Mutex<HashSet<TaskName>>>,
}

#[async_trait]
impl Kind for JavaKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        Description { emits: declared.emits.map(Vec::from), ..Description::default() }
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        opening.gate.shell().map_err(Fault::Fatal)?;
        let session = Session::open(self.clone(), opening.clone()).await.map_err(Fault::Fatal)?;
        Ok(match opening.setup.inputs.is_empty() {
            true => Operator::Spout(Box::new(JavaSpout::new(session))),
            false => Operator::Bolt(Box::new(JavaBolt::new(session))),
        })
    }
}
