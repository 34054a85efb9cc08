//! The errors that a spout or a bolt returns to the engine.

/// Why a call did not succeed. The call's [`Output`](crate::Output) still counts, except after
/// `Crashed`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Something outside is down. The engine repeats the call after a while, and charges no tuple
    /// an attempt.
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
    /// Nobody reads the topology's output any more, so the topology stops. This is not an error.
    #[error("the reader of standard output has left")]
    ReaderLeft,
}
