//! The hosts of a cluster that shares no disk and trusts no network, and the router between them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::certificates::{make_authority, sign};
use crate::host::{Host, ip};
use crate::{Process, Proxy};

/// The files that each host has on its disk. A host's certificate is for its own address, as server
/// and as client.
pub const AUTHORITY: &str = "/keys/ca.pem";
pub const CERTIFICATE: &str = "/keys/own.pem";
pub const KEY: &str = "/keys/own.key";
pub const TOKEN: &str = "/keys/token";

pub struct Isolation {
    pub hosts: BTreeMap<String, Arc<Host>>,
    pub token: String,
    folder: PathBuf,
    /// The pairs of source and destination whose packets the router drops.
    cuts: BTreeSet<(Ipv4Addr, Ipv4Addr)>,
    relay: Proxy,
}

impl Isolation {
    pub fn new(folder: &Path) -> Self {
        make_authority(folder);
        Self {
            hosts: BTreeMap::new(),
            token: std::iter::repeat_with(fastrand::alphanumeric).take(32).collect(),
            folder: folder.into(),
            cuts: BTreeSet::new(),
            relay: Proxy::default(),
        }
    }

    pub fn add_host(&mut self, name: &str, program: impl AsRef<OsStr>) -> Arc<Host> {
        let host = Host::boot(name, self.folder.join("disks").join(name), program.as_ref());
        // The second address is for a server that is reached through `relay`.
        sign(&self.folder, name, &format!("IP:{},IP:127.0.0.1", host.address));
        fs::create_dir(host.on_disk("/keys")).unwrap();
        fs::copy(self.authority(), host.on_disk(AUTHORITY)).unwrap();
        for (made, path) in [("pem", CERTIFICATE), ("key", KEY)] {
            fs::rename(self.folder.join(format!("{name}.{made}")), host.on_disk(path)).unwrap();
        }
        fs::write(host.on_disk(TOKEN), &self.token).unwrap();
        self.hosts.entry(name.into()).or_insert(Arc::new(host)).clone()
    }

    /// The certificate authority's file, for commands that run outside every host.
    pub fn authority(&self) -> PathBuf {
        self.folder.join("ca.pem")
    }

    /// Forwards the server's port on a host's loopback to `server`, over that host's own link.
    pub fn relay(&self, host: &Host, server: SocketAddr) {
        host.on_network(|| self.relay.forward((Ipv4Addr::LOCALHOST, server.port()).into(), server));
    }

    /// Drops every packet between one host and some others. Neither end is told.
    pub fn cut(&mut self, one: &str, others: &[String]) {
        let one = self.hosts[one].address;
        let others = others.iter().map(|name| self.hosts[name].address).filter(|it| *it != one);
        let pairs = others.flat_map(|other| [(one, other), (other, one)]);
        change_rules("add", pairs.filter(|pair| self.cuts.insert(*pair)));
    }

    pub fn heal(&mut self) {
        change_rules("delete", std::mem::take(&mut self.cuts));
    }

    /// Has the kernel reset every connection among these hosts, and returns how many there were.
    pub fn reset(&self, names: &[String]) -> usize {
        let peers: Vec<String> =
            names.iter().map(|name| format!("dst {}", self.hosts[name].address)).collect();
        let reset = |name: &String| {
            let mut ss = self.hosts[name].command("ss");
            ss.args(["--kill", "--tcp", "--numeric", "--no-header", &peers.join(" or ")]);
            Process::start(&mut ss).wait().ok().stdout.lines().count()
        };
        names.iter().map(reset).sum()
    }
}

fn change_rules(verb: &str, pairs: impl IntoIterator<Item = (Ipv4Addr, Ipv4Addr)>) {
    let rule = |(from, to)| format!("rule {verb} from {from} to {to} blackhole");
    ip(Command::new("ip"), &pairs.into_iter().map(rule).collect::<Vec<_>>());
}

/// Runs `curl` on a host. It trusts the cluster's certificate authority, and fails on an error
/// status.
pub fn curl(host: &Host, args: &[&str]) -> crate::Ended {
    let mut curl = host.command("curl");
    curl.args(["--silent", "--show-error", "--fail", "--max-time", "30", "--cacert", AUTHORITY]);
    Process::start(curl.args(args)).wait()
}
