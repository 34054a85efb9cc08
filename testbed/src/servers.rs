//! etcd and an S3 server. `make test` puts their programs on `PATH`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::{Process, loopback, wait_for};

/// A cluster of one member or more.
pub struct Etcd {
    members: Vec<(Ipv4Addr, Option<Process>)>,
    folder: TempDir,
}

impl Etcd {
    pub const PORT: u16 = 23791;
    const PEER_PORT: u16 = 23801;

    pub fn start(members: usize) -> Self {
        let members = (0..members).map(|_| (loopback(), None)).collect();
        let mut etcd = Self { members, folder: TempDir::new().unwrap() };
        etcd.restart();
        etcd
    }

    pub fn hosts(&self) -> Vec<Ipv4Addr> {
        self.members.iter().map(|(host, _)| *host).collect()
    }

    pub fn processes(&self) -> impl Iterator<Item = &Process> {
        self.members.iter().flat_map(|(_, process)| process)
    }

    pub fn urls(&self) -> Vec<String> {
        self.hosts().iter().map(|host| format!("http://{host}:{}", Self::PORT)).collect()
    }

    /// With `kill -9`.
    pub fn kill(&mut self, member: usize) {
        self.members[member].1 = None;
    }

    /// Starts each member that is down, and waits until all are healthy.
    pub fn restart(&mut self) {
        let peer = |host: &Ipv4Addr| format!("http://{host}:{}", Self::PEER_PORT);
        let all: Vec<String> =
            self.hosts().iter().map(|host| format!("{host}={}", peer(host))).collect();
        let urls = self.urls();
        for ((host, process), url) in
            self.members.iter_mut().zip(urls).filter(|((_, it), _)| it.is_none())
        {
            let mut etcd = Command::new("etcd");
            etcd.arg("--data-dir").arg(self.folder.path().join(host.to_string()));
            etcd.args(["--name", &host.to_string(), "--initial-cluster", &all.join(",")]);
            etcd.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
            etcd.args([
                "--listen-peer-urls",
                &peer(host),
                "--initial-advertise-peer-urls",
                &peer(host),
            ]);
            *process = Some(Process::start(&mut etcd).unheard());
        }
        for host in self.hosts() {
            wait_for("etcd", || {
                http(host, Self::PORT, "GET /health", "").filter(|it| it.contains("\"true\""))
            });
        }
    }

    /// Calls etcd's own JSON gateway, as in `ask("kv/range", ..)`.
    pub fn ask(&self, method: &str, request: &serde_json::Value) -> serde_json::Value {
        let answer = http(
            self.members[0].0,
            Self::PORT,
            &format!("POST /v3/{method}"),
            &request.to_string(),
        );
        serde_json::from_str(answer.unwrap().split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    pub fn revision(&self) -> i64 {
        let answer = self.ask("kv/range", &serde_json::json!({ "key": "AA==" }));
        answer["header"]["revision"].as_str().unwrap().parse().unwrap()
    }

    /// Forgets all history.
    pub fn compact(&self) {
        self.ask(
            "kv/compaction",
            &serde_json::json!({ "revision": self.revision(), "physical": true }),
        );
    }
}

/// SeaweedFS, with one bucket, and one pair of keys that it checks.
pub struct S3 {
    host: Ipv4Addr,
    /// Of S3, the filer, the master and the volume server. Each has gRPC on 10,000 more.
    ports: [u16; 4],
    _process: Process,
    _folder: TempDir,
}

impl S3 {
    pub const URL: &str = "s3://gale/cluster";

    pub fn start() -> Self {
        let (host, folder) = (loopback(), TempDir::new().unwrap());
        // It takes its ports on 127.0.0.1 too, so an address of its own is not enough.
        let first = 11_000 + (host.to_bits() % 1249) as u16 * 4;
        let ports @ [s3, filer, master, volume] = [0, 1, 2, 3].map(|offset| first + offset);
        let config = folder.path().join("s3.json");
        let keys = serde_json::json!([{ "accessKey": "gale", "secretKey": "only-for-tests" }]);
        let user = serde_json::json!({ "name": "gale", "credentials": keys, "actions": ["Admin"] });
        std::fs::write(&config, serde_json::json!({ "identities": [user] }).to_string()).unwrap();
        let mut weed = Command::new("weed");
        weed.current_dir(&folder).args([
            "server",
            "-dir=.",
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
        ]);
        weed.args([
            format!("-ip={host}"),
            format!("-ip.bind={host}"),
            format!("-s3.ip.bind={host}"),
        ]);
        weed.args([format!("-s3.port={s3}"), format!("-filer.port={filer}")]);
        weed.args([format!("-master.port={master}"), format!("-volume.port={volume}")]);
        weed.args(["-master.telemetry=false", "-master.peers=none"]);
        weed.args(["-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"]);
        let process = Process::start(&mut weed).unheard();
        let ask = |port, request, expected| {
            http(host, port, request, "").filter(|answer| answer.get(9..12) == Some(expected))
        };
        // It is there when it cannot be made again.
        wait_for("a bucket", || ask(filer, "POST /buckets/gale/", "409"));
        wait_for("S3", || ask(s3, "GET /status", "200"));
        Self { host, ports, _process: process, _folder: folder }
    }

    /// With keys and an endpoint, so that no client goes looking for a cloud.
    pub fn environment(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ACCESS_KEY_ID", "gale".into()),
            ("AWS_SECRET_ACCESS_KEY", "only-for-tests".into()),
            ("AWS_ENDPOINT", format!("http://{}:{}", self.host, self.ports[0])),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
        ]
    }
}

impl Drop for S3 {
    /// Removes the sockets that it makes outside its folder.
    fn drop(&mut self) {
        for (role, port) in ["s3", "filer", "master", "volume"].into_iter().zip(self.ports) {
            for name in [format!("{role}-{port}"), format!("{role}-grpc-{}", port + 10_000)] {
                std::fs::remove_file(format!("/tmp/seaweedfs-{name}.sock")).ok();
            }
        }
    }
}

/// The whole answer, with its headers.
fn http(host: Ipv4Addr, port: u16, request: &str, body: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect((host, port)).ok()?, String::new());
    stream.set_read_timeout(Some(Duration::from_secs(10))).ok()?;
    let length = body.len();
    write!(stream, "{request} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {length}\r\n\r\n{body}")
        .ok()?;
    let mut reader = BufReader::new(stream);
    while !answer.ends_with("\r\n\r\n") {
        reader.read_line(&mut answer).ok().filter(|count| *count > 0)?;
    }
    // SeaweedFS often leaves the connection open after it has answered.
    let length =
        answer.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    reader.take(length.unwrap_or(u64::MAX)).read_to_string(&mut answer).ok().map(|_| answer)
}
