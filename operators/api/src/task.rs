use async_trait::async_trait;

use crate::{Inputs, Output};

/// Why a call did not simply succeed. Its [`Output`] still counts, except after `Crashed`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Something outside is down: make the call again after a while, and count no try.
    #[error("{0}")]
    Retry(String),
    /// The call failed, but the task can go on. `process` fails single inputs in its output instead.
    #[error("{0}")]
    Failed(String),
    /// The task has lost its memory and must be opened again.
    #[error("{0}")]
    Crashed(String),
    /// The topology cannot go on.
    #[error("{0}")]
    Fatal(String),
    /// Nobody reads the topology's output any more, so it should stop, and that is no error.
    #[error("the reader of standard output has left")]
    ReaderLeft,
}

pub enum Operator {
    Spout(Box<dyn Spout>),
    Bolt(Box<dyn Bolt>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    More,
    /// There is nothing more until [`Spout::ready`] returns.
    Idle,
    Ended,
}

#[async_trait]
pub trait Spout: Send {
    /// Emits about `max` tuples, or as many as are at hand. It must not wait for input.
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault>;

    /// Waits until `next` is worth calling. The future may be dropped at any point.
    async fn ready(&mut self);

    /// Whether to call `settled` for the tuples that it tagged.
    fn wants_settled(&self) -> bool {
        false
    }

    async fn settled(
        &mut self,
        _acked: Vec<i64>,
        _failed: Vec<i64>,
        _out: &mut Output,
    ) -> Result<(), Fault> {
        Ok(())
    }
}

#[async_trait]
pub trait Bolt: Send {
    /// Runs once every task of the topology has opened: the place for changes outside.
    async fn start(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// The inputs are acked on return, except those that `out` holds, fails or leaves.
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault>;

    async fn tick(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    async fn flush(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    async fn finish(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether a slow call means a slow destination, which is back-pressure and no tuple's fault.
    fn waits_on_outside(&self) -> bool {
        false
    }
}
