use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;

use gale_operator::Operator;
use gale_proto::{Activity, Epoch, TaskId};
use tokio::sync::mpsc::unbounded_channel;
use tokio::task::{JoinError, JoinSet};
use tonic::transport::server::TcpIncoming;

use crate::error::TaskError;
use crate::graph::Graph;
use crate::net::exchange;
use crate::post::{Address, Post};
use crate::tally::Board;
use crate::task::{self, Recipe, Seat};

/// Why a topology cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Error(String),
    ReaderLeft,
}

/// The tasks of one worker, and its links to the others. Dropping it ends them.
pub struct Crew {
    graph: Arc<Graph>,
    /// Opened, and not yet started.
    opened: Vec<(TaskId, Recipe, Operator)>,
    boards: Vec<(TaskId, Board)>,
    post: Option<Arc<Post>>,
    is_draining: bool,
    tasks: JoinSet<Result<(), Trouble>>,
    links: JoinSet<Result<(), String>>,
}

impl Crew {
    /// Opens every task. If several cannot, it is the first one's error.
    pub async fn open(graph: Arc<Graph>, recipes: Vec<(TaskId, Recipe)>) -> Result<Self, Trouble> {
        let mut opening = JoinSet::new();
        for (id, recipe) in recipes {
            opening.spawn(async move { (id, recipe.open().await, recipe) });
        }
        let mut results = Vec::new();
        while let Some(result) = opening.join_next().await {
            results.push(result?);
        }
        results.sort_by_key(|(id, ..)| *id);
        let opened = results.into_iter().map(|(id, operator, recipe)| {
            Ok((id, recipe, operator.map_err(|error| trouble(&graph, id, error))?))
        });
        let opened = opened.collect::<Result<_, Trouble>>()?;
        let (tasks, links) = (JoinSet::new(), JoinSet::new());
        Ok(Self { graph, opened, boards: Vec::new(), post: None, is_draining: false, tasks, links })
    }

    /// `addresses` has one entry for each worker of the plan.
    pub fn start(&mut self, epoch: Epoch, addresses: &[String], incoming: Option<TcpIncoming>) {
        let mut mailboxes: HashMap<TaskId, _> = HashMap::new();
        let mut peers: HashMap<usize, Address> = HashMap::new();
        let mut address_of = |id: TaskId| {
            if self.opened.binary_search_by_key(&id, |(id, ..)| *id).is_ok() {
                let (sender, mailbox) = unbounded_channel();
                mailboxes.insert(id, mailbox);
                return Address::Local(sender);
            }
            let worker = self.graph.worker_of(id);
            let mut link = || {
                let (sender, frames) = unbounded_channel();
                let address = addresses.get(worker).cloned().unwrap_or_default();
                self.links.spawn(exchange::send(address, frames));
                sender
            };
            peers
                .entry(worker)
                .or_insert_with(|| Address::Remote { in_band: link(), beside: link() })
                .clone()
        };
        let ids = (0..self.graph.task_count() as u32).map(TaskId);
        let post = Arc::new(Post { epoch, addresses: ids.map(&mut address_of).collect() });
        if let Some(incoming) = incoming {
            self.links.spawn(exchange::serve(incoming, post.clone()));
        }
        for (id, recipe, operator) in self.opened.drain(..) {
            let Some(mailbox) = mailboxes.remove(&id) else { continue };
            let (graph, board) = (self.graph.clone(), Board::default());
            self.boards.push((id, board.clone()));
            let seat = Seat { id, graph: graph.clone(), post: post.clone(), mailbox, board };
            self.tasks.spawn(async move {
                task::run(operator, recipe, seat).await.map_err(|error| trouble(&graph, id, error))
            });
        }
        self.post = Some(post);
    }

    pub fn drain(&mut self) {
        if !std::mem::replace(&mut self.is_draining, true) {
            self.post.iter().for_each(|post| post.drain());
        }
    }

    /// Returns when the last task has ended, or as soon as there is trouble. After the last task
    /// it waits only for trouble. It may be dropped and called again.
    pub async fn watch(&mut self) -> Result<(), Trouble> {
        loop {
            tokio::select! {
                Some(task) = self.tasks.join_next() => {
                    task??;
                    if self.tasks.is_empty() {
                        return Ok(());
                    }
                }
                Some(link) = self.links.join_next() => link?.map_err(Trouble::Error)?,
                else => pending().await,
            }
        }
    }

    pub async fn stop(&mut self) {
        self.tasks.shutdown().await;
    }

    /// The totals so far, for each component.
    pub fn activity(&self) -> Vec<Activity> {
        let mut all = vec![Activity::default(); self.graph.nodes.len()];
        for (id, board) in &self.boards {
            board.add_to(self.graph.component_of(*id), &mut all);
        }
        all
    }
}

fn trouble(graph: &Graph, task: TaskId, error: TaskError) -> Trouble {
    match error {
        TaskError::Unhandled(letter) => Trouble::Error(letter),
        TaskError::Fatal(error) => Trouble::Error(format!("{}: {error}", graph.name(task))),
        TaskError::ReaderLeft => Trouble::ReaderLeft,
    }
}

impl From<JoinError> for Trouble {
    fn from(error: JoinError) -> Self {
        Self::Error(format!("a fault in Gale itself: {error}"))
    }
}
