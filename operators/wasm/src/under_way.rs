//! The HTTP requests that a guest has started and has not yet waited for.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::task::{AbortHandle, JoinSet};

/// The most requests that one task may have under way.
pub const MAX_REQUESTS: usize = 1024;

/// Dropping this ends the requests.
pub struct UnderWay<T> {
    running: JoinSet<(i64, T)>,
    handles: HashMap<i64, AbortHandle>,
    /// The requests that ended while the guest waited for another.
    ended: VecDeque<(i64, T)>,
    last_id: i64,
}

impl<T: Send + 'static> UnderWay<T> {
    pub fn new() -> Self {
        Self {
            running: JoinSet::new(),
            handles: HashMap::new(),
            ended: VecDeque::new(),
            last_id: 0,
        }
    }

    /// Returns the request's id, or `None` if too many are under way.
    pub fn start(&mut self, request: impl Future<Output = T> + Send + 'static) -> Option<i64> {
        if self.handles.len() >= MAX_REQUESTS {
            return None;
        }
        self.last_id += 1;
        let id = self.last_id;
        self.handles.insert(id, self.running.spawn(async move { (id, request.await) }));
        Some(id)
    }

    /// Waits for the request with this id, or for any. Returns `None` if there is no such request,
    /// or none has ended within `most`.
    pub async fn wait(&mut self, wanted: Option<i64>, most: Option<Duration>) -> Option<(i64, T)> {
        let ending = async {
            while wanted.is_none_or(|id| self.handles.contains_key(&id)) {
                self.collect();
                if let Some(at) =
                    self.ended.iter().position(|it| wanted.is_none_or(|id| it.0 == id))
                {
                    return self.ended.remove(at).inspect(|(id, _)| _ = self.handles.remove(id));
                }
                if most == Some(Duration::ZERO) {
                    break;
                }
                let ended = self.running.join_next().await?.ok();
                self.ended.extend(ended.filter(|(id, _)| self.handles.contains_key(id)));
            }
            None
        };
        tokio::time::timeout(most.unwrap_or(Duration::MAX), ending).await.ok()?
    }

    pub fn cancel(&mut self, id: i64) {
        self.handles.remove(&id).inspect(|handle| handle.abort());
        self.ended.retain(|it| it.0 != id);
        self.collect();
    }

    fn collect(&mut self) {
        while let Some(ended) = self.running.try_join_next() {
            self.ended.extend(ended.ok().filter(|(id, _)| self.handles.contains_key(id)));
        }
    }
}
