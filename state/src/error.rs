//! Why a task cannot go on with its state.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateError {
    /// A local file is damaged. The last checkpoint has a whole copy, so a restore cures this.
    Damaged(String),
    Fatal(String),
}

impl fmt::Display for StateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Damaged(cause) | Self::Fatal(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for StateError {}
