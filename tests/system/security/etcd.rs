use std::process::Command;

use gale_testbed::{Process, certify, loopback};

use super::end;
use crate::scratch::Scratch;

const PASSWORD: &str = "only-for-tests";

#[test]
fn nimbus_reaches_etcd_with_a_certificate_and_a_password_and_signs_in_again_after_its_restart() {
    let (scratch, host) = (Scratch::new(), loopback());
    certify(&scratch.path(""), &host.to_string());
    let (url, peer) = (format!("https://{host}:23791"), format!("http://{host}:23801"));
    let start_etcd = || {
        let mut etcd = Command::new("etcd");
        etcd.current_dir(scratch.path("")).args([
            "--listen-client-urls",
            &url,
            "--advertise-client-urls",
            &url,
        ]);
        etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
        etcd.args([
            &format!("--initial-cluster=default={peer}"),
            "--bcrypt-cost=4",
            "--client-cert-auth",
        ]);
        etcd.args(["--cert-file=server.pem", "--key-file=server.key", "--trusted-ca-file=ca.pem"]);
        let mut etcd = Process::start(&mut etcd).unheard();
        etcd.wait_to_say("ready to serve client requests");
        etcd
    };
    let etcd = start_etcd();
    let beside_etcd =
        end(Command::new("sh").args(["-c", r#"dirname "$(realpath "$(command -v etcd)")""#]))
            .ok()
            .stdout;
    let add =
        format!("user add root:{PASSWORD}; user grant-role root root; user add gale:{PASSWORD}");
    let grant = "role add gale; role grant-permission gale --prefix readwrite /gale/; user grant-role gale gale";
    for words in format!("{add}; {grant}; auth enable").split("; ") {
        let mut etcdctl = Command::new(format!("{}/etcdctl", beside_etcd.trim()));
        etcdctl.current_dir(scratch.path("")).args([
            "--endpoints",
            &url,
            "--cacert=ca.pem",
            "--cert=server.pem",
            "--key=server.key",
        ]);
        end(etcdctl.args(words.split(' '))).ok();
    }

    let (listen, own) =
        (format!("{host}:16627"), ["--etcd-cert=server.pem", "--etcd-key=server.key"]);
    let nimbus = |password: &str, more: &[&str]| {
        let mut command =
            scratch.command(&["nimbus", "--data-dir=n", "--listen", &listen, "--etcd", &url]);
        Process::start(
            command.arg("--etcd-user=gale").env("GALE_ETCD_PASSWORD", password).args(more),
        )
    };
    nimbus(PASSWORD, &own).wait_to_say("certificate");
    nimbus(PASSWORD, &["--etcd-ca=ca.pem"]).wait_to_say("workers go on meanwhile");
    let all = [&own[..], &["--etcd-ca=ca.pem"]].concat();
    nimbus("wrong", &all).wait_to_say("invalid user ID or password");
    let mut leader = nimbus(PASSWORD, &all);
    leader.wait_to_say("leading");

    drop(etcd);
    let _etcd = start_etcd();
    scratch.write(
        "topology.yaml",
        "name: kept\nspouts: { a: { use: rate } }\nbolts: { b: { use: console, inputs: [a] } }",
    );
    scratch.gale(&["submit", "--detach", "--nimbus", &listen]).ok().said("kept is starting");
    assert!(!leader.stderr().contains(PASSWORD));
    scratch
        .gale(&[
            "nimbus",
            "--listen",
            &format!("{host}:16628"),
            "--etcd",
            &peer,
            "--etcd-ca=ca.pem",
        ])
        .with_code(2)
        .said("must begin with `https://`");
}
