//! What becomes of a task's roots when its topology moves to a new epoch.

use std::sync::Arc;
use std::time::Instant;

use gale_proto::TaskId;

use super::Roots;
use crate::graph::Graph;
use crate::track::clock::micros;
use crate::track::window::Window;

impl Roots {
    /// Nothing of the old epoch will be acked now, so every open tree is sent again, oldest first
    /// and with no try counted.
    pub fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        for (id, tree) in self.acker.restart(task) {
            self.replay_later(id, tree.root, false, now);
        }
        self.letters.clear();
        self.window = Window::new(graph.rules.max_pending, micros(graph.rules.timeout));
        (self.next_sweep, self.holding, self.has_aged) = (None, false, false);
        self.component = graph.component_of(task);
        self.graph = graph;
    }
}
