//! A WebDriver session: ChromeDriver, the Chromium that it starts, and a blocking client.

use std::error::Error;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use fantoccini::error::CmdError;
use fantoccini::wd::{Capabilities, WebDriverCompatibleCommand};
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use url::Url;

use crate::Process;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// ChromeDriver prints this, and then its port, once it listens.
const LISTENING: &str = "started successfully on port ";

const FLAGS: &[&str] = &[
    "--headless",
    // With a pipe Chromium opens no debugging port, and it exits when ChromeDriver dies.
    "--remote-debugging-pipe",
    "--window-size=1440,1000",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
];

/// Dropping a session ends Chromium, then ChromeDriver, and then deletes their files.
pub struct Session {
    client: Client,
    runtime: Runtime,
    _driver: Process,
    _folder: TempDir,
}

impl Session {
    /// Chromium resolves each host name in `names` to the address beside it, and no other name.
    pub fn start(names: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let (driver, port) = start_driver(&folder);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities(names));
        let client = runtime
            .block_on(builder.connect(&format!("http://127.0.0.1:{port}")))
            .unwrap_or_else(|error| panic!("Chromium did not start: {error}\n{}", driver.stderr()));
        let session = Self { client, runtime, _driver: driver, _folder: folder };
        // The log must start empty, without the request for the tab's first page.
        session.run(async |client| client.goto("about:blank").await).unwrap();
        session.take_log("performance");
        session
    }

    /// Runs one command of the client, and waits for its result.
    pub fn run<T>(
        &self,
        command: impl AsyncFnOnce(&Client) -> Result<T, CmdError>,
    ) -> Result<T, Box<dyn Error>> {
        let result = async { tokio::time::timeout(COMMAND_TIMEOUT, command(&self.client)).await };
        Ok(self.runtime.block_on(result)??)
    }

    /// Has ChromeDriver pass a DevTools command on to the tab.
    pub fn devtools(&self, method: &str, params: Value) -> Result<Value, Box<dyn Error>> {
        let body = json!({ "cmd": method, "params": params });
        self.run(async |client| {
            client.issue_cmd(Extension { path: "goog/cdp/execute", body }).await
        })
    }

    /// The entries of the `browser` or `performance` log since the last call.
    pub fn take_log(&self, log: &str) -> Vec<Value> {
        let command = Extension { path: "se/log", body: json!({ "type": log }) };
        let entries = self.run(async |client| client.issue_cmd(command).await).unwrap();
        serde_json::from_value(entries).unwrap()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // If Chromium were killed, its children could write to the profile after it is deleted.
        self.run(async |client| client.clone().close().await).ok();
    }
}

/// Starts ChromeDriver, which listens only on loopback, and returns its port too.
fn start_driver(folder: &TempDir) -> (Process, u16) {
    let mut command = Command::new("chromedriver");
    // ChromeDriver makes the profile under TMPDIR. Given a `--user-data-dir` instead, Chromium would
    // start on its new-tab page, and that page's requests would be logged.
    command.arg("--port=0").env("TMPDIR", folder.path());
    // A test program that is killed drops nothing, so the kernel must end ChromeDriver then.
    // SAFETY: `prctl` is given no pointers, and is safe to call between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    };
    let mut driver = Process::start(&mut command).unheard();
    driver.wait_to_say(LISTENING);
    let port = crate::wait_for("ChromeDriver's port", || {
        driver.stdout().split_once(LISTENING)?.1.split_once('.')?.0.parse().ok()
    });
    (driver, port)
}

fn capabilities(names: &[(&str, &str)]) -> Capabilities {
    let mut rules = Vec::from_iter(names.iter().map(|(name, to)| format!("MAP {name} {to}")));
    rules.push("MAP * ~NOTFOUND, EXCLUDE 127.*".into());
    let mut flags = Vec::from_iter(FLAGS.iter().map(|flag| flag.to_string()));
    flags.push(format!("--host-resolver-rules={}", rules.join(", ")));
    // Chromium refuses to run its sandbox as root.
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    if unsafe { libc::geteuid() } == 0 {
        flags.push("--no-sandbox".into());
    }
    let options = json!({ "args": flags, "perfLoggingPrefs": { "enablePage": false } });
    // The `browser` log is the console, and the `performance` log has the network's events.
    let logs = json!({ "browser": "WARNING", "performance": "ALL" });
    Capabilities::from_iter([
        ("goog:chromeOptions".into(), options),
        ("goog:loggingPrefs".into(), logs),
    ])
}

/// A command that ChromeDriver has beyond the WebDriver standard.
#[derive(Debug)]
struct Extension {
    path: &'static str,
    body: Value,
}

impl WebDriverCompatibleCommand for Extension {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap_or_default(), self.path))
    }

    fn method_and_body(&self, _: &Url) -> (http::Method, Option<String>) {
        (http::Method::POST, Some(self.body.to_string()))
    }
}
