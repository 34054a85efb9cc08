//! The commands that run for good: Nimbus, a supervisor, and the workers that it starts.

pub mod nimbus;
pub mod supervisor;
pub mod worker;

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::Context;

use crate::exit::Usage;

/// Where daemons keep what they must, unless they are given `--data-dir`.
fn state_folder() -> anyhow::Result<PathBuf> {
    let given = env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let folder = given.or_else(|| env::home_dir().map(|home| home.join(".local/state")));
    Ok(folder.context("there is no home folder to keep data in; give `--data-dir`")?.join("gale"))
}

fn check_listening(address: IpAddr, is_insecure: bool) -> Result<(), Usage> {
    if address.is_loopback() || is_insecure {
        return Ok(());
    }
    Err(Usage(format!(
        "anyone who can reach {address} could run code here and read its data\n  \
         help: add `--insecure` if you trust that network"
    )))
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("localhost").into()
}
