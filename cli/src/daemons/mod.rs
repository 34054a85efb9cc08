//! The long-running commands: Nimbus, the supervisor, and the workers that a supervisor starts.

mod etcd;
mod health;
pub mod nimbus;
pub mod supervisor;
pub mod worker;

use std::env;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_operator::OWN_MARK;
use gale_proto::Token;

use crate::exit::Usage;

const MIN_TOKEN_LENGTH: usize = 16;

/// The folder under which daemons keep their data, unless they are given `--data-dir`.
fn state_folder() -> anyhow::Result<PathBuf> {
    let given = env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let folder = given.or_else(|| env::home_dir().map(|home| home.join(".local/state")));
    Ok(folder.context("there is no home folder to keep data in; give `--data-dir`")?.join("gale"))
}

/// Refuses to listen beyond loopback without a token or `--insecure`, and warns there of a short
/// token or a lack of TLS.
fn check_listening(
    address: IpAddr,
    tokens: &[Token],
    has_tls: bool,
    is_insecure: bool,
) -> Result<(), Usage> {
    if address.is_loopback() || (tokens.is_empty() && is_insecure) {
        return Ok(());
    }
    if tokens.is_empty() {
        return Err(Usage(format!(
            "anyone who can reach {address} could run code here and read its data\n  \
             help: give the cluster a `--token`, or add `--insecure` if you trust that network"
        )));
    }
    if tokens.iter().any(|token| token.reveal().len() < MIN_TOKEN_LENGTH) {
        tracing::warn!(
            "a token of under {MIN_TOKEN_LENGTH} characters can be guessed; `openssl rand -hex 32` makes one"
        );
    }
    if !has_tls && !is_insecure {
        tracing::warn!("without `--tls-cert`, tokens and tuples cross the network in the clear");
    }
    Ok(())
}

/// Marks a folder as a daemon's own, so that no supervisor lets a topology into it.
fn mark_own(folder: &Path) -> anyhow::Result<()> {
    let mark =
        || std::fs::create_dir_all(folder).and_then(|()| std::fs::write(folder.join(OWN_MARK), ""));
    mark().with_context(|| format!("cannot use {}", folder.display()))
}

fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("localhost").into()
}
