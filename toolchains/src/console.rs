//! Where the builders report their progress, and the messages of compilers.

use std::any::Any;
use std::sync::OnceLock;

/// The functions through which the calling program shows a build to its user.
pub struct Console {
    /// Prints lines that may hold a user's text.
    pub say: fn(&str),
    /// Shows that a slow step is going on, until the result is dropped.
    pub spinner: fn(&str) -> Box<dyn Any>,
}

static CONSOLE: OnceLock<Console> = OnceLock::new();

/// Builds are silent until this is called. Only the first call counts.
pub fn install(console: Console) {
    CONSOLE.get_or_init(|| console);
}

pub(crate) fn say(text: &str) {
    if let Some(console) = CONSOLE.get() {
        (console.say)(text);
    }
}

pub(crate) fn spinner(doing: &str) -> Option<Box<dyn Any>> {
    CONSOLE.get().map(|console| (console.spinner)(doing))
}
