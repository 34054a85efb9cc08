//! The errors that end a task, and the bound on the text of any error.

use gale_state::StateError;
use tokio::task::JoinError;

/// Why a task stopped before its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TaskError {
    /// A dead letter has no reader. The text describes the letter and says what to do.
    #[error("{0}")]
    Unhandled(String),
    #[error("{0}")]
    Fatal(String),
    #[error("the reader of standard output has left")]
    ReaderLeft,
    /// The task's local files are damaged, so the topology must go back to its last checkpoint.
    #[error("{0}")]
    DamagedState(String),
}

impl From<StateError> for TaskError {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Damaged(cause) => Self::DamagedState(cause),
            StateError::Fatal(cause) => Self::Fatal(cause),
        }
    }
}

impl From<JoinError> for TaskError {
    fn from(error: JoinError) -> Self {
        Self::Fatal(format!("a fault in Gale itself: {error}"))
    }
}

/// An error's text is cut to this many characters, wherever it is kept or sent.
const ERROR_CHARS: usize = 4000;

pub fn truncate_error(error: &str) -> String {
    format!("{error:.ERROR_CHARS$}")
}
