//! Apicurio, which keeps its schemas in memory and speaks Confluent's API.

use std::net::SocketAddr;
use std::process::Command;

use crate::{Process, loopback, wait_for};

pub struct Registry {
    pub address: SocketAddr,
    process: Process,
}

impl Registry {
    /// Where Confluent's API is.
    pub const PATH: &str = "/apis/ccompat/v6";

    /// Returns at once, so that other servers can start meanwhile.
    pub fn start() -> Self {
        let address = SocketAddr::from((loopback(), 18081));
        let jar = Process::start(&mut Command::new("apicurio-jar")).wait().ok().stdout;
        let mut java = Command::new("java");
        java.arg(format!("-Dquarkus.http.host={}", address.ip()))
            .arg(format!("-Dquarkus.http.port={}", address.port()));
        java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", &jar]);
        Self { address, process: Process::start(&mut java).unheard() }
    }

    /// Waits until the registry answers.
    pub fn url(&mut self) -> String {
        self.process.wait_to_say("Listening on");
        let subjects = format!("GET {}/subjects", Self::PATH);
        wait_for("the registry", || {
            (crate::http(self.address, &subjects, &[], "").status == 200).then_some(())
        });
        format!("http://{}{}", self.address, Self::PATH)
    }
}
