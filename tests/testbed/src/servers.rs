//! etcd and an S3 server. `make test` puts their programs on `PATH`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use crate::host::Host;
use crate::isolation::{AUTHORITY, CERTIFICATE, KEY, curl};
use crate::{Process, loopback, wait_for};

/// An etcd cluster of one member or more.
pub struct Etcd {
    members: Vec<(Ipv4Addr, Option<Process>)>,
    /// The host of the only member, with TLS and client certificates, if it is not on loopback.
    isolated: Option<Arc<Host>>,
    folder: TempDir,
}

impl Etcd {
    pub const PORT: u16 = 23791;
    const PEER_PORT: u16 = 23801;

    pub fn start(members: usize) -> Self {
        Self::start_with((0..members).map(|_| loopback()).collect(), None)
    }

    pub(crate) fn start_on(host: Arc<Host>) -> Self {
        Self::start_with(vec![host.address], Some(host))
    }

    fn start_with(addresses: Vec<Ipv4Addr>, isolated: Option<Arc<Host>>) -> Self {
        let members = addresses.into_iter().map(|address| (address, None)).collect();
        let mut etcd = Self { members, isolated, folder: TempDir::new().unwrap() };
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
        let scheme = if self.isolated.is_some() { "https" } else { "http" };
        self.hosts().iter().map(|host| format!("{scheme}://{host}:{}", Self::PORT)).collect()
    }

    /// Kills a member with SIGKILL.
    pub fn kill(&mut self, member: usize) {
        self.members[member].1 = None;
    }

    /// Starts each member that is down, and waits until all are healthy.
    pub fn restart(&mut self) {
        // An isolated member has no peers, so its peer port stays on loopback.
        let own = self.isolated.as_ref().map(|_| Ipv4Addr::LOCALHOST);
        let peer = |host: &Ipv4Addr| format!("http://{}:{}", own.unwrap_or(*host), Self::PEER_PORT);
        let all: Vec<String> =
            self.hosts().iter().map(|host| format!("{host}={}", peer(host))).collect();
        let urls = self.urls();
        for ((host, process), url) in
            self.members.iter_mut().zip(urls).filter(|((_, it), _)| it.is_none())
        {
            let mut etcd =
                self.isolated.as_deref().map_or_else(|| Command::new("etcd"), etcd_with_tls);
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
        for member in 0..self.members.len() {
            wait_for("etcd", || {
                self.call(member, "GET", "/health", "").filter(|it| it.contains("\"true\""))
            });
        }
    }

    /// Calls etcd's own JSON gateway, as in `ask("kv/range", ..)`.
    pub fn ask(&self, method: &str, request: &serde_json::Value) -> serde_json::Value {
        let answer = self.call(0, "POST", &format!("/v3/{method}"), &request.to_string());
        serde_json::from_str(&answer.unwrap()).unwrap()
    }

    /// The body of the answer, whatever its status.
    fn call(&self, member: usize, verb: &str, path: &str, body: &str) -> Option<String> {
        let Some(host) = &self.isolated else {
            let answer = http(self.members[member].0, Self::PORT, &format!("{verb} {path}"), body)?;
            return Some(answer.split_once("\r\n\r\n")?.1.into());
        };
        let url = format!("{}{path}", self.urls()[member]);
        let request = ["--no-fail", "--request", verb, "--data", body, &url];
        let ended = curl(host, &[&["--cert", CERTIFICATE, "--key", KEY], &request[..]].concat());
        (ended.code == Some(0)).then_some(ended.stdout)
    }

    /// How many calls of a gRPC method the first member has received.
    pub fn calls_of(&self, method: &str) -> u64 {
        let (metrics, label) =
            (self.call(0, "GET", "/metrics", ""), format!("grpc_method=\"{method}\""));
        let line = metrics.iter().flat_map(|all| all.lines());
        let line =
            line.filter(|it| it.starts_with("grpc_server_started_total") && it.contains(&label));
        line.filter_map(|it| it.rsplit(' ').next()?.parse::<u64>().ok()).sum()
    }

    pub fn keys(&self) -> u64 {
        let all = serde_json::json!({ "key": "AA==", "range_end": "AA==", "count_only": true });
        self.ask("kv/range", &all)["count"].as_str().unwrap().parse().unwrap()
    }

    /// The bytes of the database that are in use, and the bytes that it takes on disk.
    pub fn size(&self) -> [u64; 2] {
        let status = self.ask("maintenance/status", &serde_json::json!({}));
        ["dbSizeInUse", "dbSize"].map(|key| status[key].as_str().unwrap().parse().unwrap())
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

fn etcd_with_tls(host: &Host) -> Command {
    let mut etcd = host.program(Path::new("/"));
    etcd.args(["--cert-file", CERTIFICATE, "--key-file", KEY]);
    etcd.args(["--client-cert-auth", "--trusted-ca-file", AUTHORITY]);
    etcd
}

/// SeaweedFS, with one bucket, and one pair of keys that it checks.
pub struct S3 {
    host: Ipv4Addr,
    /// The ports of S3, the filer, the master and the volume server. Each one's gRPC port is 10,000
    /// higher.
    ports: [u16; 4],
    _process: Process,
    /// The server's host, where it has TLS, if it is not on this machine's loopback.
    isolated: Option<Arc<Host>>,
    _folder: TempDir,
}

impl S3 {
    pub const URL: &str = "s3://gale/cluster";

    pub fn start() -> Self {
        let (host, folder) = (loopback(), TempDir::new().unwrap());
        // SeaweedFS also binds its ports on 127.0.0.1, so each server needs ports of its own too.
        let first = 11_000 + (host.to_bits() % 1249) as u16 * 4;
        let ports @ [s3, filer, ..] = [0, 1, 2, 3].map(|offset| first + offset);
        let mut weed = Command::new("weed");
        configure(weed.current_dir(&folder), folder.path(), host, ports);
        let process = Process::start(weed.arg(format!("-s3.ip.bind={host}"))).unheard();
        let ask = |port, request, expected| {
            http(host, port, request, "").filter(|answer| answer.get(9..12) == Some(expected))
        };
        // The bucket exists once creating it again gives a conflict.
        wait_for("a bucket", || ask(filer, "POST /buckets/gale/", "409"));
        wait_for("S3", || ask(s3, "GET /status", "200"));
        Self { host, ports, _process: process, isolated: None, _folder: folder }
    }

    /// Only S3 itself is on the network. Each client's host relays to it from its own loopback.
    pub(crate) fn start_on(on: Arc<Host>) -> Self {
        let (host, folder) = (Ipv4Addr::LOCALHOST, TempDir::new().unwrap());
        let ports @ [s3, filer, ..] = [11_000, 11_001, 11_002, 11_003];
        let mut weed = on.program(folder.path());
        configure(&mut weed, &on.on_disk(folder.path()), host, ports);
        weed.args([format!("-s3.cert.file={CERTIFICATE}"), format!("-s3.key.file={KEY}")]);
        let process = Process::start(weed.arg(format!("-s3.ip.bind={}", on.address))).unheard();
        let bucket = format!("http://{host}:{filer}/buckets/gale/");
        wait_for("a bucket", || {
            curl(&on, &["-XPOST", &bucket]).stderr.contains("409").then_some(())
        });
        let status = format!("https://{}:{s3}/status", on.address);
        wait_for("S3", || (curl(&on, &[&status]).code == Some(0)).then_some(()));
        Self { host, ports, _process: process, isolated: Some(on), _folder: folder }
    }

    pub fn address(&self) -> SocketAddr {
        (self.isolated.as_ref().map_or(self.host, |on| on.address), self.ports[0]).into()
    }

    /// The environment for an S3 client. It has keys and an endpoint, so that no client asks a
    /// cloud's metadata address.
    pub fn environment(&self) -> [(&'static str, String); 5] {
        let (scheme, is_plain) =
            if self.isolated.is_some() { ("https", false) } else { ("http", true) };
        [
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            ("AWS_ENDPOINT", format!("{scheme}://{}:{}", self.host, self.ports[0])),
            ("AWS_ALLOW_HTTP", is_plain.to_string()),
            ("AWS_REGION", "us-east-1".into()),
        ]
    }

    /// The option `s3` of a component that reaches this server at `address`. Its secret is in the
    /// variable `AWS_SECRET_ACCESS_KEY`.
    pub fn option(address: SocketAddr) -> String {
        let keys =
            format!("access_key: {ACCESS_KEY}, secret_key: '${{env:AWS_SECRET_ACCESS_KEY}}'");
        format!("s3: {{ endpoint: 'http://{address}', {keys}, poll_interval: 100ms }}")
    }

    pub const SECRET: (&str, &str) = ("AWS_SECRET_ACCESS_KEY", SECRET_KEY);

    /// Writes an object through SeaweedFS's own interface.
    pub fn put(&self, name: &str, text: &str) {
        // The first write can take longer than a request waits, since it makes the bucket's volumes.
        let put = || http(self.host, self.ports[1], &format!("PUT /buckets/gale/{name}"), text);
        let answer = wait_for("the object", put);
        assert_eq!(&answer[9..12], "201", "{answer}");
    }

    pub fn get(&self, name: &str) -> String {
        let answer =
            http(self.host, self.ports[1], &format!("GET /buckets/gale/{name}"), "").unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.into()
    }

    /// The names of what is directly in a folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let mut stream = BufReader::new(TcpStream::connect((self.host, self.ports[1])).unwrap());
        let request = format!(
            "GET /buckets/gale/{folder}/?limit=100000 HTTP/1.0\r\nAccept: application/json\r\n\r\n"
        );
        stream.get_mut().write_all(request.as_bytes()).unwrap();
        let head = String::from_iter(
            stream.by_ref().lines().map(Result::unwrap).take_while(|it| !it.is_empty()),
        );
        if &head[9..12] == "404" {
            return Vec::new();
        }
        // The answer may have no length, and SeaweedFS leaves the connection open after it.
        let listed: serde_json::Value =
            serde_json::Deserializer::from_reader(stream).into_iter().next().unwrap().unwrap();
        let paths = listed["Entries"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["FullPath"].as_str().unwrap());
        paths.map(|it| it.trim_start_matches("/buckets/gale/").into()).collect()
    }

    /// The name and size of each object in an isolated server's bucket.
    pub(crate) fn objects(&self) -> Vec<(String, u64)> {
        let (host, filer) = (self.isolated.as_ref().unwrap(), self.ports[1]);
        let (mut folders, mut objects) = (vec!["/buckets/gale".to_owned()], Vec::new());
        while let Some(folder) = folders.pop() {
            let url = format!("http://{}:{filer}{folder}/?limit=100000", self.host);
            let listed = curl(host, &["--header", "Accept: application/json", &url]);
            // SeaweedFS deletes empty folders at any time.
            if listed.stderr.contains("404") {
                continue;
            }
            for entry in listed.ok().json()["Entries"].as_array().into_iter().flatten() {
                let path = entry["FullPath"].as_str().unwrap().to_owned();
                if entry["Mode"].as_u64().unwrap() & GO_FOLDER_MODE != 0 {
                    folders.push(path);
                } else {
                    objects.push((path, entry["FileSize"].as_u64().unwrap()));
                }
            }
        }
        objects
    }
}

const ACCESS_KEY: &str = "gale";
const SECRET_KEY: &str = "only-for-tests";
const GO_FOLDER_MODE: u64 = 1 << 31;

/// `folder` is the folder in which `weed` runs, as this process sees it.
fn configure(weed: &mut Command, folder: &Path, host: Ipv4Addr, ports: [u16; 4]) {
    let [s3, filer, master, volume] = ports;
    let keys = serde_json::json!([{ "accessKey": ACCESS_KEY, "secretKey": SECRET_KEY }]);
    let user = serde_json::json!({ "name": "gale", "credentials": keys, "actions": ["Admin"] });
    let config = serde_json::json!({ "identities": [user] });
    std::fs::write(folder.join("s3.json"), config.to_string()).unwrap();
    weed.args(["server", "-dir=.", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
    weed.args([format!("-ip={host}"), format!("-ip.bind={host}")]);
    weed.args([format!("-s3.port={s3}"), format!("-filer.port={filer}")]);
    weed.args([format!("-master.port={master}"), format!("-volume.port={volume}")]);
    weed.args(["-master.telemetry=false", "-master.peers=none"]);
    weed.args(["-master.volumeSizeLimitMB=64", "-volume.max=20", "-volume.minFreeSpace=0"]);
}

impl Drop for S3 {
    /// Removes the sockets that SeaweedFS makes outside its folder.
    fn drop(&mut self) {
        if self.isolated.is_some() {
            return;
        }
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
