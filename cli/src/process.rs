//! This process's Tokio runtimes, and how it starts another copy of itself.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;

use gale_operator::scheduling::EVENT_INTERVAL;
use tokio::runtime::{Builder, Handle, Runtime};

/// The runtime for commands and tasks. It is never dropped, because dropping would wait for a write
/// that may be blocked for ever.
pub fn runtime() -> std::io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    match RUNTIME.get() {
        Some(runtime) => Ok(runtime),
        None => {
            let mut builder = Builder::new_multi_thread();
            builder
                .enable_all()
                .event_interval(EVENT_INTERVAL)
                .global_queue_interval(EVENT_INTERVAL);
            builder.build().map(|runtime| RUNTIME.get_or_init(|| runtime))
        }
    }
}

/// A runtime with one thread for heartbeats, signals and the Nimbus of `gale run`, which busy tasks
/// must not delay.
pub fn control_runtime() -> std::io::Result<Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    let runtime = match RUNTIME.get() {
        Some(runtime) => runtime,
        None => {
            let mut builder = Builder::new_multi_thread();
            let built =
                builder.enable_all().worker_threads(1).thread_name("gale-control").build()?;
            RUNTIME.get_or_init(|| built)
        }
    };
    Ok(runtime.handle().clone())
}

/// Prepares to run a subcommand of this same binary, even if its file has been replaced since.
pub fn this_program(command: &str) -> Command {
    let mut program = Command::new("/proc/self/exe");
    program.arg0("gale").arg(command);
    program
}

/// Gives Java components time for their `cleanup` before the process exits, unless the user wants to
/// stop at once.
pub fn close_jvms(result: &anyhow::Result<()>) -> std::io::Result<()> {
    if !result.as_ref().is_err_and(|error| error.is::<crate::exit::Interrupted>()) {
        runtime()?.block_on(gale_jvm::shut_down());
    }
    Ok(())
}
