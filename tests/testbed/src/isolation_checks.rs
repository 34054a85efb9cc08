//! Checks that an isolated cluster really is isolated and secured, before a run relies on it.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;

use crate::isolation::{AUTHORITY, CERTIFICATE, Isolation, KEY, curl};
use crate::{Cluster, Numbers, Process, wait_for};

/// The exit status of `curl` when nothing answers in time.
const TIMED_OUT: i32 = 28;

/// `numbers` must be running on more than one machine, and is left running.
pub fn check(cluster: &mut Cluster) {
    let isolation = cluster.isolation.as_ref().unwrap();
    hosts_share_no_files(isolation);
    nimbus_demands_tls_and_token(cluster, isolation);
    etcd_demands_a_certificate(cluster, isolation);
    workers_speak_tls(cluster, isolation);
    network_faults_are_real(cluster);
    println!("checked: no shared files; TLS, token and client certificate; partitions and resets");
}

fn hosts_share_no_files(isolation: &Isolation) {
    let hosts = &isolation.hosts;
    let run = |name: &str, script: &str| {
        Process::start(hosts[name].command("sh").args(["-c", script])).wait().ok().stdout
    };
    hosts.keys().for_each(|name| drop(run(name, &format!("touch /tmp/mark-of-{name}"))));
    // All hosts share the system's folders, which must therefore be read-only.
    let find = "find / ( -name proc -o ! -writable ) -prune -o -name mark-of-* -print";
    let find: Vec<&str> = find.split(' ').collect();
    for (name, host) in hosts {
        let found = Process::start(host.command(find[0]).args(&find[1..])).wait().ok().stdout;
        assert_eq!(found, format!("/tmp/mark-of-{name}\n"));
        run(name, "test ! -w /usr && test ! -w /etc");
        let outside = hosts.values().map(|other| other.on_disk("/keys"));
        for path in outside.chain([Numbers::FILE.into()]) {
            assert!(path.exists());
            Process::start(host.command("test").arg("-e").arg(path)).wait().with_code(1);
        }
    }
    let networks: BTreeSet<_> =
        hosts.keys().map(|name| run(name, "readlink /proc/self/ns/net")).collect();
    assert_eq!(networks.len(), hosts.len());
}

fn nimbus_demands_tls_and_token(cluster: &Cluster, isolation: &Isolation) {
    let (host, bearer) =
        (&isolation.hosts["a"], format!("Authorization: Bearer {}", isolation.token));
    for nimbus in &cluster.nimbus {
        let url = |scheme| format!("{scheme}://{}/api/v1/topologies", nimbus.address);
        curl(host, &["--header", &bearer, &url("https")]).ok();
        curl(host, &[&url("https")]).said("401");
        assert_ne!(curl(host, &["--header", &bearer, &url("http")]).code, Some(0));
    }
    cluster.gale(&["list"]).ok();
    for needed in ["GALE_TOKEN", "GALE_TLS_CA"] {
        let ended = Process::start(cluster.command(&["list"]).env_remove(needed)).wait();
        assert_ne!(ended.code, Some(0), "Nimbus answers a command without {needed}");
    }
}

fn etcd_demands_a_certificate(cluster: &Cluster, isolation: &Isolation) {
    let host = &isolation.hosts["nimbus-0"];
    let url = format!("{}/health", cluster.etcd.as_ref().unwrap().urls()[0]);
    curl(host, &["--cert", CERTIFICATE, "--key", KEY, &url]).ok();
    assert_ne!(curl(host, &[&url]).code, Some(0), "etcd answers without a certificate");
    assert_ne!(curl(host, &[&url.replace("https", "http")]).code, Some(0));
}

fn workers_speak_tls(cluster: &Cluster, isolation: &Isolation) {
    let status = cluster.status(Numbers::NAME);
    let workers = status["workers"].as_array().unwrap();
    assert!(workers.len() > 1, "{status:#}");
    for worker in workers {
        let host = &isolation.hosts[worker["supervisor"].as_str().unwrap()];
        let network = fs::read_link(format!("/proc/{}/ns/net", worker["pid"])).unwrap();
        let mut readlink = host.command("readlink");
        let expected = Process::start(readlink.arg("/proc/self/ns/net")).wait().ok().stdout;
        assert_eq!(network.to_str().unwrap(), expected.trim());

        let mut openssl = isolation.hosts["nimbus-0"].command("openssl");
        openssl.args(["s_client", "-brief", "-CAfile", AUTHORITY]);
        openssl.args(["-connect", worker["address"].as_str().unwrap()]);
        openssl.args(["-verify_ip", &host.address.to_string()]);
        // The worker sends binary data as soon as it is connected, so the output is discarded.
        Process::start_with(&mut openssl, Some(Stdio::null())).end_input().said("Verification: OK");
    }
}

/// A kernel may lack support for partitions or resets, and a fault that never happened would then
/// count as survived.
fn network_faults_are_real(cluster: &mut Cluster) {
    let standby = (cluster.leader() + 1) % cluster.nimbus.len();
    let url = format!("https://{}/healthz", cluster.nimbus[standby].address);
    let (machines, standby) = (cluster.machine_names(), Cluster::nimbus_name(standby));
    let isolation = cluster.isolation.as_mut().unwrap();
    isolation.cut("a", &[standby]);
    curl(&isolation.hosts["a"], &["--max-time", "1", &url]).with_code(TIMED_OUT);
    isolation.heal();
    curl(&isolation.hosts["a"], &[&url]).ok();
    wait_for("`ss --kill` to reset a link", || (isolation.reset(&machines) > 0).then_some(()));
}
