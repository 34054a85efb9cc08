//! Starts a worker's JVM, passes its output to the log, and ends it when no task needs it.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use gale_multilang::Process;
use gale_operator::{Home, OpenContext, Shell, TaskLog};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{ChildStdin, Command};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::Level;

/// The entries of `with` that decide how a JVM is started, so that tasks which differ in them cannot
/// share one.
const OPTIONS: &str = "topology.worker.childopts";
const ENVIRONMENT: &str = "topology.environment";

/// Kryo reads private fields of these, as Storm's persistent windows have it do. Java 17 allows that
/// only if it is told to.
const OPEN_PACKAGES: [&str; 3] = ["util", "util.concurrent", "util.concurrent.atomic"];

const START_TIME: Duration = Duration::from_secs(60);
const CONNECT_INTERVAL: Duration = Duration::from_millis(10);
/// A JVM with no task lasts this long, so that a task which restarts finds its static fields.
const LINGER: Duration = Duration::from_secs(2);
/// The JVM ends itself sooner than this, even if a component is still closing.
const EXIT_TIME: Duration = Duration::from_secs(12);

const INSTALL: &str =
    "install Java 17 or later, as with `apt install openjdk-17-jre-headless`, and put it on PATH";

/// Set when the process is about to exit. Each JVM's keeper has a receiver until that JVM has gone.
static IS_EXITING: LazyLock<watch::Sender<bool>> = LazyLock::new(Default::default);

/// Lets every component of this process run its `cleanup` or `close`, and waits for the JVMs to exit.
pub async fn shut_down() {
    IS_EXITING.send_replace(true);
    IS_EXITING.closed().await;
}

#[derive(Default)]
pub struct Jvms(Arc<Mutex<HashMap<String, Arc<Jvm>>>>);

/// A running JVM, which lasts for as long as a task holds it.
pub struct Jvm {
    socket: PathBuf,
    /// How the JVM has ended, once it has.
    end: watch::Receiver<Option<String>>,
}

impl Jvms {
    /// Connects a task to its worker's JVM, and starts that if there is none or it has died.
    pub async fn connect(
        &self,
        opening: &OpenContext,
        shell: &Shell,
    ) -> Result<(Arc<Jvm>, UnixStream), String> {
        let settings = [OPTIONS, ENVIRONMENT].map(|key| opening.setup.options.get(key));
        let key = format!(
            "{} {} {} {settings:?} {:?}",
            opening.run,
            opening.worker,
            archive_hash(shell),
            shell.env
        );
        let mut all = self.0.lock().await;
        if let Some(jvm) = all.get(&key)
            && let Ok(socket) = UnixStream::connect(&jvm.socket).await
        {
            return Ok((jvm.clone(), socket));
        }
        let (jvm, keeper) = start(opening, shell).await?;
        tokio::spawn(keeper.run(Arc::downgrade(&jvm), self.0.clone()));
        let deadline = Instant::now() + START_TIME;
        loop {
            match (UnixStream::connect(&jvm.socket).await, jvm.end.borrow().clone()) {
                (Ok(socket), _) => {
                    all.insert(key, jvm.clone());
                    return Ok((jvm.clone(), socket));
                }
                (_, Some(end)) => return Err(end),
                (Err(error), _) if Instant::now() > deadline => {
                    return Err(format!("its JVM has not started within {START_TIME:?}: {error}"));
                }
                _ => {}
            }
            sleep(CONNECT_INTERVAL).await;
        }
    }
}

pub fn archive_hash(shell: &Shell) -> &str {
    match &shell.home {
        Home::Resources { hash, .. } => hash,
        Home::Folder(folder) => folder,
    }
}

impl Jvm {
    /// Why a task's socket has closed.
    pub async fn explain_loss(&self) -> String {
        let mut end = self.end.clone();
        timeout(Duration::from_secs(2), end.wait_for(Option::is_some)).await.ok();
        let end = end.borrow().clone();
        end.unwrap_or_else(|| "its JVM has closed the connection".into())
    }
}

async fn start(opening: &OpenContext, shell: &Shell) -> Result<(Arc<Jvm>, Keeper), String> {
    let options = opening.setup.options.get(OPTIONS).map(|value| {
        let parts = value.as_list().unwrap_or(std::slice::from_ref(value)).iter();
        let words = parts.map(|part| shlex::split(part.as_str()?)).collect::<Option<Vec<_>>>();
        words.map(|it| it.concat()).ok_or(format!("`{OPTIONS}` must be text, as in `-Xmx2g`"))
    });
    let own = ["java", "-XX:+ExitOnOutOfMemoryError", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8"];
    let opens = OPEN_PACKAGES.map(|it| format!("--add-opens=java.base/java.{it}=ALL-UNNAMED"));
    let command =
        [own.map(String::from).into(), opens.into(), options.transpose()?.unwrap_or_default()]
            .concat();
    let mut socket = PathBuf::new();
    let finish = |java: &mut Command, root: &Path| {
        socket = root.with_file_name("socket");
        java.arg("-cp").arg(class_path(root)).arg("-Dlog4j2.configurationFile=gale-log4j2.xml");
        java.arg("gale.jvm.Host").arg(&socket).arg(root);
        // Paths in a Storm program are relative to where it was submitted, if this machine has that folder.
        Some(opening.gate.absolute(".")).filter(|it| it.is_dir()).map(|it| java.current_dir(it));
    };
    let started = Process::start(opening, &Shell { command, ..shell.clone() }, finish).await;
    let (process, (stdin, stdout, stderr)) =
        started.map_err(|error| match error.split_once("\n  help: ") {
            Some((cause, _)) => format!("{cause}\n  help: {INSTALL}"),
            None => error,
        })?;
    let (ending, end) = watch::channel(None);
    let mut output = JoinSet::new();
    output.spawn(forward(stdout, opening.gate.is_open()));
    output.spawn(forward(stderr, false));
    let keeper = Keeper { process, stdin, output, ending, is_exiting: IS_EXITING.subscribe() };
    Ok((Arc::new(Jvm { socket, end }), keeper))
}

/// Storm's jars come before the user's, as in Storm.
fn class_path(root: &Path) -> std::ffi::OsString {
    let jars = std::fs::read_dir(root.join("app")).into_iter().flatten().flatten();
    let mut jars = Vec::from_iter(jars.map(|entry| entry.path()));
    jars.sort();
    std::env::join_paths([root.join("host"), root.join("lib/*")].into_iter().chain(jars))
        .unwrap_or_default()
}

/// Owns a JVM's process.
struct Keeper {
    process: Process,
    stdin: ChildStdin,
    /// Each gives the last line that was not a line of the log.
    output: JoinSet<String>,
    ending: watch::Sender<Option<String>>,
    is_exiting: watch::Receiver<bool>,
}

impl Keeper {
    async fn run(mut self, jvm: std::sync::Weak<Jvm>, all: Arc<Mutex<HashMap<String, Arc<Jvm>>>>) {
        let is_own = |other: &Arc<Jvm>| std::ptr::eq(Arc::as_ptr(other), jvm.as_ptr());
        let unused = async {
            let mut was_unused = false;
            loop {
                sleep(LINGER / 2).await;
                let mut all = all.lock().await;
                let is_unused = jvm.strong_count() <= usize::from(all.values().any(is_own));
                if std::mem::replace(&mut was_unused, is_unused) && is_unused {
                    return all.retain(|_, it| !is_own(it));
                }
            }
        };
        tokio::select! {
            _ = self.process.exit() => {}
            _ = self.is_exiting.wait_for(|it| *it) => {}
            () = unused => {}
        }
        self.stdin.write_all(b"\n").await.ok();
        let status = timeout(EXIT_TIME, self.process.exit()).await.ok().flatten();
        // The commands of a `ShellBolt` may have been left running, with the JVM's output open.
        self.process.kill();
        let said = timeout(LINGER, self.output.join_all()).await.unwrap_or_default().concat();
        let status = status.map_or("been killed".into(), |it| format!("ended with {it}"));
        let help = if said.contains("UnsupportedClassVersionError") {
            format!("\n  help: {INSTALL}")
        } else {
            String::new()
        };
        self.ending.send_replace(Some(format!("its JVM has {status}{}{help}", said.trim_end())));
        all.lock().await.retain(|_, it| !is_own(it));
    }
}

/// Passes a JVM's output to the log, or to standard output. Returns its last lines, unless the last
/// was a line of the log, since those are what a JVM says as it dies.
async fn forward(output: impl AsyncRead + Unpin, is_printed: bool) -> String {
    let (mut output, mut line, mut last) = (BufReader::new(output), Vec::new(), Vec::new());
    let mut last_heard = Instant::now();
    let (mut logs, mut source) = (HashMap::new(), (Level::INFO, "java".to_owned()));
    while (&mut output).take(1 << 16).read_until(b'\n', &mut line).await.is_ok_and(|it| it > 0) {
        if is_printed {
            let text = std::mem::take(&mut line);
            tokio::task::spawn_blocking(move || std::io::stdout().write_all(&text)).await.ok();
            continue;
        }
        let whole = String::from_utf8_lossy(line.trim_ascii_end()).replace('\t', "    ");
        line.clear();
        if std::mem::replace(&mut last_heard, Instant::now()).elapsed() > LINGER {
            last.clear();
        }
        let text = match log_line(&whole) {
            Some((level, thread, text)) => {
                // Only tasks get a budget of their own, since threads may come and go for ever.
                let is_task = thread.ends_with(']') && logs.len() < 4096;
                source = (level, if is_task { thread } else { "java" }.to_owned());
                last.clear();
                text
            }
            None => {
                last.push(format!("\n  {whole:.300}"));
                last.drain(..last.len().saturating_sub(3));
                &whole
            }
        };
        let log =
            logs.entry(source.1.clone()).or_insert_with_key(|task| TaskLog::new(task.clone()));
        log.line(source.0, text.as_bytes());
    }
    if last_heard.elapsed() > LINGER { String::new() } else { last.concat() }
}

/// Splits a line that has the form of `gale-log4j2.xml` into its level, its thread and its text.
fn log_line(line: &str) -> Option<(Level, &str, &str)> {
    let (level, rest) = line.split_once(" [")?;
    let (thread, text) = rest.split_once("] ")?;
    Some((if level == "FATAL" { Level::ERROR } else { level.parse().ok()? }, thread, text))
}
