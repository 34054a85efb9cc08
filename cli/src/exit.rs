//! What a command's failure prints, and the status that it exits with.

use std::io::{self, IsTerminal, Write};

use gale_spec::Diagnostics;

use crate::log;

/// The command line is wrong, as opposed to the job having failed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// The user pressed Ctrl-C a second time, to stop without draining.
#[derive(Debug, thiserror::Error)]
#[error("stopped at once; tuples that were on their way are lost")]
pub struct Interrupted;

/// Prints a command's error, if there is one, and returns the exit status.
pub fn report(result: anyhow::Result<()>) -> i32 {
    let Err(error) = result else { return 0 };
    if let Some(mistakes) = error.downcast_ref::<Diagnostics>() {
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let count = crate::report::counted(mistakes.all.len() as u64, "mistake");
        match log::is_json() {
            true => log::say(&mistakes.render(false)),
            false => drop(writeln!(io::stderr(), "{}\n", mistakes.render(colour))),
        }
        log::say(&format!("error: {} has {count}", mistakes.file));
        return 2;
    }
    log::say(&format!("error: {error:#}"));
    match error {
        _ if error.is::<Usage>() => 2,
        _ if error.is::<Interrupted>() => 130,
        _ => 1,
    }
}
