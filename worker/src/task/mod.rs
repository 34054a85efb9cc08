//! Runs one task on tokio: a [flow](crate::flow) and its operator.

mod driver;
mod run;

use std::sync::Arc;

use gale_operator::{Fault, Kind, Opening, Operator};
use gale_proto::TaskId;

pub use run::run;

use crate::error::TaskError;
use crate::graph::Graph;
use crate::post::{Mailbox, Post};
use crate::tally::Board;

/// How to open a task's operator, the first time and after each crash.
#[derive(Clone)]
pub struct Recipe {
    pub kind: Arc<dyn Kind>,
    pub opening: Opening,
}

impl Recipe {
    pub async fn open(&self) -> Result<Operator, TaskError> {
        self.kind.open(&self.opening).await.map_err(fatal)
    }
}

/// A task's place in its worker.
pub struct Seat {
    pub id: TaskId,
    pub graph: Arc<Graph>,
    pub post: Arc<Post>,
    pub mailbox: Mailbox,
    pub board: Board,
}

fn fatal(fault: Fault) -> TaskError {
    TaskError::Fatal(crate::tally::shorten(&fault.to_string()))
}
