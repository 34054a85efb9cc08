//! A child process, and waiting on it with a deadline.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::NamedTempFile;

/// This is long enough to build user code on a busy machine. Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(300);

/// Polls `check` until it returns a value. Panics after a deadline, naming `what` was awaited.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "gave up waiting for {what}");
        // A check may start a process, so a long wait must not take a core for itself.
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(200)),
        );
    }
}

/// `pid` must be of a process that this one started, or that a child of it did.
pub fn signal(pid: u32, signal: i32) {
    // SAFETY: `kill` takes no pointers.
    unsafe { libc::kill(pid as i32, signal) };
}

/// A child process whose output is captured. It is killed when dropped.
pub struct Process {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    shows_output_on_failure: bool,
}

/// The exit status and the output of a process that has ended.
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        Self::start_with(command, None)
    }

    pub fn start_with(command: &mut Command, output: Option<Stdio>) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdin(Stdio::piped()).stderr(stderr.reopen().unwrap());
        command.stdout(output.unwrap_or_else(|| stdout.reopen().unwrap().into()));
        let child = command.spawn().unwrap_or_else(|error| {
            panic!("cannot start {:?}: {error}; `make test` fetches servers", command.get_program())
        });
        Self { child, stdout, stderr, shows_output_on_failure: true }
    }

    /// Keeps the process's standard error out of the output of a test that fails.
    pub fn unheard(mut self) -> Self {
        self.shows_output_on_failure = false;
        self
    }

    pub fn type_in(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, number: i32) {
        signal(self.child.id(), number);
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_to_say(&mut self, text: &str) {
        wait_for(text, || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let has_said = self.stderr().contains(text) || self.stdout().contains(text);
            assert!(has_said || !has_ended, "it ended without saying `{text}`");
            has_said.then_some(())
        });
    }

    /// Waits for the process to end, with its standard input still open.
    pub fn wait(mut self) -> Ended {
        let code = wait_for("the process to end", || self.child.try_wait().unwrap()).code();
        Ended { code, stdout: self.stdout(), stderr: self.stderr() }
    }

    pub fn end_input(mut self) -> Ended {
        self.child.stdin.take();
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if self.shows_output_on_failure && std::thread::panicking() {
            let said = self.stderr();
            let last = &said[said.ceil_char_boundary(said.len().saturating_sub(6000))..];
            eprintln!("--- process {} said:\n{last}", self.child.id());
        }
    }
}

impl Ended {
    #[track_caller]
    pub fn with_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{:.6000}", self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.with_code(0)
    }

    #[track_caller]
    pub fn said(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{:.6000}", self.stderr);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
