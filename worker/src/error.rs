//! The errors that end a task, and the bound on the text of any error.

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
}

/// An error's text is cut to this many characters, wherever it is kept or sent.
const ERROR_CHARS: usize = 4000;

pub fn truncate_error(error: &str) -> String {
    format!("{error:.ERROR_CHARS$}")
}
