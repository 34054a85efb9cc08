//! Tokens, TLS and limits.

#[cfg(feature = "etcd")]
mod etcd;
mod limits;
mod page;
mod tls;
mod tokens;

use std::net::SocketAddr;
use std::process::Command;

use gale_proto::{Access, Empty};
use gale_testbed::{Ended, Numbers, Process, certify, loopback, wait_for};
use serde_json::Value;
use tonic::client::Grpc;

use crate::scratch::Scratch;

const TOKEN: &str = "the-token-of-an-operator";
const READ_TOKEN: &str = "the-token-of-a-dashboard";

/// Nimbus and its supervisors on one address, all with the token. Their folder has a certificate
/// for that address.
struct Guarded {
    address: SocketAddr,
    nimbus: Process,
    supervisors: Vec<Process>,
    has_tls: bool,
    scratch: Scratch,
}

const CERTIFICATE: [&str; 2] = ["--tls-cert=server.pem", "--tls-key=server.key"];

impl Guarded {
    fn start(has_tls: bool, more: &[&str]) -> Self {
        let (scratch, address) = (Scratch::new(), SocketAddr::from((loopback(), 16627)));
        certify(&scratch.path(""), &address.ip().to_string());
        scratch.write("tokens", format!("\u{feff}{TOKEN}\r\n\r\nthe-token-from-before\r\n"));
        let mut nimbus = scratch.command(&["nimbus", "--data-dir=nimbus", "--token-file=tokens"]);
        nimbus.arg(format!("--listen={address}")).env("GALE_READ_TOKEN", READ_TOKEN).args(more);
        let mut nimbus = Process::start(nimbus.args(if has_tls { &CERTIFICATE[..] } else { &[] }));
        nimbus.wait_to_say("leading");
        Self { address, nimbus, supervisors: Vec::new(), has_tls, scratch }
    }

    fn add_supervisor(&mut self, name: &str, more: &[&str]) {
        let mut command =
            self.command(&["supervisor", "--allow-dir=.", "--stop-workers", "--name", name]);
        command
            .args([format!("--data-dir={name}"), format!("--listen={}", self.address.ip())])
            .args(more);
        let mut supervisor =
            Process::start(command.args(if self.has_tls { &CERTIFICATE[..] } else { &[] }));
        supervisor.wait_to_say("connected to Nimbus");
        self.supervisors.push(supervisor);
    }

    fn run_numbers(&mut self, more: &[&str]) -> Numbers {
        ["a", "b"].into_iter().for_each(|name| self.add_supervisor(name, more));
        self.gale(&["submit", Numbers::FILE]).ok();
        let numbers = Numbers::in_folder(&self.scratch.path(""));
        numbers.await_flow();
        numbers
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scratch.command(args);
        command.env("GALE_NIMBUS", self.address.to_string()).env("GALE_TOKEN", TOKEN);
        command.envs(self.has_tls.then_some(("GALE_TLS_CA", "ca.pem")));
        command
    }

    fn gale(&self, args: &[&str]) -> Ended {
        end(&mut self.command(args))
    }

    #[track_caller]
    fn await_status(&self, name: &str, check: impl Fn(&Value) -> bool) -> Value {
        wait_for(name, || Some(self.gale(&["status", name, "--json"]).ok().json()).filter(&check))
    }
}

impl Drop for Guarded {
    /// So that they stop their workers.
    fn drop(&mut self) {
        for supervisor in &mut self.supervisors {
            supervisor.signal(libc::SIGTERM);
            supervisor.child.wait().ok();
        }
    }
}

fn end(command: &mut Command) -> Ended {
    Process::start(command).end_input()
}

fn bearing(token: Option<&str>) -> Access {
    Access { token: token.map(|token| token.parse().unwrap()), tls: None }
}

/// Makes any call with one empty message, and gives how it was answered. The message passes for one
/// of any type.
fn call(address: &str, access: &Access, path: &str, version: Option<&str>) -> tonic::Status {
    let call = async {
        let channel =
            access.channel(address, gale_proto::transport::NIMBUS_PING_TIMEOUT).await.unwrap();
        let (mut grpc, mut request) =
            (Grpc::new(channel), tonic::Request::new(tokio_stream::once(Empty {})));
        let token = access.token.as_ref().map(|token| format!("Bearer {}", token.reveal()));
        for (name, value) in [("authorization", token.as_deref()), ("gale-version", version)] {
            value.and_then(|value| request.metadata_mut().insert(name, value.parse().unwrap()));
        }
        grpc.ready().await.unwrap();
        let codec = tonic_prost::ProstCodec::<Empty, Empty>::default();
        grpc.streaming(request, path.parse().unwrap(), codec).await.err()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(call).unwrap_or_else(|| tonic::Status::ok(""))
}

/// The paths of a service's calls, as its .proto file has them.
fn calls_of(service: &str) -> Vec<String> {
    let file =
        crate::scratch::checkout().join(format!("proto/proto/{}.proto", service.to_lowercase()));
    let text = std::fs::read_to_string(file).unwrap();
    let names = text.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split('(').next());
    names.map(|name| format!("/gale.v1.{service}/{name}")).collect()
}
