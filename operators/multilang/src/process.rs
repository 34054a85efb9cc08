//! Starts a task's command, and sees that nothing of it outlives the task.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use gale_operator::{Home, OpenContext, Shell};
use tempfile::TempDir;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::RwLock;

use super::archive;

/// The script of the watchdog, which leads the child's process group and cleans the group up. The
/// watchdog's standard input closes when the task is dropped or the worker dies, however it dies.
/// The child's input closes then too, so the child gets a second to exit by itself.
const WATCHDOG_SCRIPT: &str = r#"trap '' HUP INT TERM; PATH=$PATH:/usr/bin:/bin
read -r _; sleep 1; kill -s TERM 0; sleep 1; rm -rf -- "$1"; kill -s KILL 0"#;

/// What a child gets of a supervisor's environment without asking.
const BASIC_ENV: [&str; 6] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];

/// The conf entry with which Storm sets a worker's variables.
const ENV_KEY: &str = "topology.environment";

/// Prevents `ETXTBSY`. A process that is forked while a file is open for writing has the file open
/// too for a moment, and until then nobody can run the file. Unpacking shares this lock, and
/// starting a process takes it exclusively.
static UNPACKING: RwLock<()> = RwLock::const_new(());

/// A child in a process group of its own, which a terminal's Ctrl-C does not reach.
pub struct Process {
    child: Child,
    /// The watchdog is never waited for, which keeps the group's id from being used again.
    watchdog: Child,
    /// Holds the copy of the component's `resources`, and the child's `pidDir`.
    folder: TempDir,
}

pub type Pipes = (ChildStdin, ChildStdout, ChildStderr);

impl Process {
    /// `finish` may add to the command, and is given the folder that the command would run in.
    pub async fn start(
        opening: &OpenContext,
        shell: &Shell,
        finish: impl FnOnce(&mut Command, &Path),
    ) -> Result<(Self, Pipes), String> {
        let mut folder =
            tempfile::Builder::new().prefix("gale-shell-").tempdir().map_err(|error| {
                format!("cannot make a folder in {}: {error}", std::env::temp_dir().display())
            })?;
        let home = prepare_folder(folder.path(), &shell.home).await?;
        let mut command = command(opening, shell, &home)?;
        finish(&mut command, &home);

        let _alone = UNPACKING.write().await;
        let watchdog = start_watchdog(folder.path())
            .map_err(|error| format!("cannot run /bin/sh: {error}"))?;
        let group = watchdog.id().ok_or("/bin/sh has gone")?;
        let spawned = command.process_group(group as i32).spawn();
        let mut child = spawned.map_err(|error| explain(&shell.command[0], &home, &error))?;
        folder.disable_cleanup(true);
        match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => {
                Ok((Self { child, watchdog, folder }, (stdin, stdout, stderr)))
            }
            _ => Err("its process has no pipes".into()),
        }
    }

    pub fn pid_folder(&self) -> PathBuf {
        self.folder.path().join("pids")
    }

    /// The future may be dropped at any point.
    pub async fn exit(&mut self) -> Option<ExitStatus> {
        self.child.wait().await.ok()
    }

    /// Kills the child and every process that it has started, at once.
    pub fn kill(&mut self) {
        if let Some(group) = self.watchdog.id() {
            // SAFETY: `killpg` takes no pointers, and the group is the watchdog's.
            unsafe { libc::killpg(group as i32, libc::SIGKILL) };
        }
        // The child may have left the group.
        self.child.start_kill().ok();
        self.folder.disable_cleanup(false);
    }
}

/// Fills the child's temporary folder, and returns the folder that the child runs in.
async fn prepare_folder(folder: &Path, home: &Home) -> Result<PathBuf, String> {
    let in_words = |error: io::Error| format!("cannot use {}: {error}", folder.display());
    std::fs::create_dir(folder.join("pids")).map_err(in_words)?;
    let archive = match home {
        Home::Folder(home) => {
            let found = Path::new(home).canonicalize();
            return found.map_err(|error| format!("cannot run it in {home}: {error}"));
        }
        Home::Resources { archive, .. } => archive.clone(),
    };
    let (home, shared) = (folder.join("resources"), UNPACKING.read().await);
    let unpacked = tokio::task::spawn_blocking(move || {
        let _shared = shared;
        archive::unpack(&archive, &home).map(|()| home)
    });
    let unpacked = unpacked.await.unwrap_or_else(|error| Err(error.into()));
    unpacked.map_err(|error| format!("cannot unpack its `resources`: {error}"))
}

fn command(opening: &OpenContext, shell: &Shell, home: &Path) -> Result<Command, String> {
    let (program, args) = shell.command.split_first().ok_or("its command is empty")?;
    let mut command =
        Command::new(if program.contains('/') { home.join(program) } else { program.into() });
    command.args(args).current_dir(home);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if !opening.gate.is_open() {
        command.env_clear();
        command.envs(BASIC_ENV.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        for name in &shell.env {
            command.envs(opening.gate.env(name)?.map(|value| (name, value)));
        }
    }
    match opening.setup.options.get(ENV_KEY) {
        None | Some(gale_tuple::Value::Null) => {}
        Some(gale_tuple::Value::Map(entries)) => {
            for (name, value) in entries {
                let not_text = || format!("`{name}` in `{ENV_KEY}` must be text; put it in quotes");
                command.env(name, value.as_str().ok_or_else(not_text)?);
            }
        }
        Some(_) => return Err(format!("`{ENV_KEY}` must be a map of `NAME: text`")),
    }
    Ok(command)
}

fn start_watchdog(folder: &Path) -> io::Result<Child> {
    let mut watchdog = Command::new("/bin/sh");
    watchdog
        .args(["-c", WATCHDOG_SCRIPT, "gale-keeper"])
        .arg(folder)
        .current_dir("/")
        .process_group(0);
    watchdog.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn explain(program: &str, home: &Path, error: &io::Error) -> String {
    let help = match (error.kind(), program.contains('/'), home.join(program).is_file()) {
        (io::ErrorKind::NotFound, false, true) => format!("write `./{program}`"),
        (io::ErrorKind::NotFound, false, false) => "install it, or add its folder to PATH".into(),
        (io::ErrorKind::NotFound, true, true) => "check the program after its `#!`".into(),
        (io::ErrorKind::PermissionDenied, ..) => "make it executable, with `chmod +x`".into(),
        _ => "it is looked for in its `resources`, or else beside the topology file".into(),
    };
    format!("cannot run `{program}`: {error}\n  help: {help}")
}
