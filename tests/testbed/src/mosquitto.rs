//! Mosquitto, with its own command-line clients as the other side.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, certify, loopback, wait_for};

/// A broker that keeps its sessions on disk. Beside its open port it has one with TLS, which needs a
/// client's certificate. The user `gale` has a password.
pub struct Mosquitto {
    host: Ipv4Addr,
    process: Option<Process>,
    folder: TempDir,
}

impl Mosquitto {
    pub const PASSWORD: &str = "canary-password";

    pub fn start() -> Self {
        let mut broker = Self { host: loopback(), process: None, folder: TempDir::new().unwrap() };
        certify(broker.folder.path(), &broker.host.to_string());
        let mut passwd = Command::new("mosquitto_passwd");
        Process::start(
            passwd.args(["-c", "-b"]).arg(broker.path("passwords")).args(["gale", Self::PASSWORD]),
        )
        .wait()
        .ok();
        // Run as root, Mosquitto would otherwise become a user who cannot read the folder.
        let config = format!(
            "user root\npersistence true\nmax_queued_messages 0\nmax_packet_size 50000\n\
             allow_anonymous true\npassword_file passwords\nacl_file rights\nlistener 11883 {host}\n\
             listener 18883 {host}\ncafile ca.pem\ncertfile server.pem\nkeyfile server.key\n\
             require_certificate true\n",
            host = broker.host
        );
        fs::write(broker.path("mosquitto.conf"), config).unwrap();
        broker.allow("readwrite");
        broker.restart();
        broker
    }

    pub fn address(&self) -> SocketAddr {
        (self.host, 11883).into()
    }

    pub fn secure_address(&self) -> SocketAddr {
        (self.host, 18883).into()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn signal(&self, number: i32) {
        self.process.iter().for_each(|process| process.signal(number));
    }

    /// Stops the broker, which saves its sessions first.
    pub fn stop(&mut self) {
        self.signal(libc::SIGTERM);
        self.process.take().map(Process::wait);
    }

    pub fn restart(&mut self) {
        let mut mosquitto = Command::new("mosquitto");
        self.process = Some(
            Process::start(mosquitto.args(["-c", "mosquitto.conf"]).current_dir(&self.folder))
                .unheard(),
        );
        wait_for("Mosquitto", || TcpStream::connect(self.secure_address()).ok());
    }

    /// Sets what clients may do with every topic: `read` or `readwrite`.
    pub fn allow(&self, rights: &str) {
        // After a restart, Mosquitto applies no `topic` rule to a session until its client is back.
        fs::write(self.path("rights"), format!("pattern {rights} #\npattern read $share/#\n"))
            .unwrap();
        self.signal(libc::SIGHUP);
    }

    /// `mosquitto_pub` or `mosquitto_sub`, with QoS 1.
    pub fn client(&self, program: &str, args: &[&str]) -> Process {
        let mut client = Command::new(program);
        Process::start(
            client
                .args(["-V", "5", "-q", "1", "-p", "11883", "-h"])
                .arg(self.host.to_string())
                .args(args),
        )
    }

    /// Publishes each line as a message, and returns whether the broker took them.
    pub fn publish(&self, topic: &str, lines: &str) -> bool {
        let mut client = self.client("mosquitto_pub", &["-t", topic, "-l"]);
        client.type_in(lines);
        client.end_input().code == Some(0)
    }

    /// Makes a lasting session of this id, which is subscribed to the filter.
    pub fn make_session(&self, id: &str, filter: &str) {
        self.client("mosquitto_sub", &["-c", "-i", id, "-t", filter, "-E"]).wait().ok();
    }
}
