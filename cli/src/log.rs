//! Writes log lines to standard error, as text or JSON, above the progress line if there is one.

use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gale_formats::printable;
use gale_toolchains::console::{self, Console};
use indicatif::{ProgressBar, ProgressStyle};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

/// The progress line, if a command draws one.
pub static PROGRESS: OnceLock<ProgressBar> = OnceLock::new();

static IS_DAEMON: AtomicBool = AtomicBool::new(false);
static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// Switches to a daemon's log, which has timestamps and the informational messages of Nimbus and
/// the supervisor.
pub fn as_daemon() {
    IS_DAEMON.store(true, Ordering::Relaxed);
}

/// Sets up logging. `GALE_LOG` sets the level, and may be `error`, `warn`, `info` or `debug`.
pub fn install(format: Format) {
    IS_JSON.store(format == Format::Json, Ordering::Relaxed);
    let level = std::env::var("GALE_LOG").ok().and_then(|level| level.parse().ok());
    let ours = Targets::new().with_target("gale", level.unwrap_or(Level::INFO));
    tracing_subscriber::registry().with(Lines).with(ours).init();
    console::install(Console { say, spinner: |doing| Box::new(Spinner::start(doing)) });
}

/// Prints to standard error, and escapes control characters, since `text` may come from a user. A
/// closed standard error is ignored.
pub fn say(text: &str) {
    if is_json() {
        let marked = [("error: ", Level::ERROR), ("warning: ", Level::WARN), ("", Level::INFO)];
        let found =
            marked.into_iter().find_map(|(mark, level)| Some((level, text.strip_prefix(mark)?)));
        return found.into_iter().for_each(|(level, message)| say_json(level, None, message));
    }
    write(&text.lines().map(|line| printable(line) + "\n").collect::<String>());
}

fn say_json(level: Level, task: Option<&str>, message: &str) {
    let (time, level) = (format!("{:.6}", jiff::Timestamp::now()), level.as_str().to_lowercase());
    let line =
        serde_json::json!({ "time": time, "level": level, "task": task, "message": message });
    write(&format!("{line}\n"));
}

fn write(lines: &str) {
    let write = || drop(io::stderr().write_all(lines.as_bytes()));
    match PROGRESS.get() {
        Some(progress) => progress.suspend(write),
        None => write(),
    }
}

/// Shows on a terminal that a slow step is under way, until the spinner is dropped.
pub struct Spinner(Option<ProgressBar>);

impl Spinner {
    pub fn start(doing: &str) -> Self {
        // A running topology's progress line already takes the spinner's place.
        Self((PROGRESS.get().is_none() && !is_json()).then(|| {
            let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})");
            let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar = ProgressBar::new_spinner().with_style(style).with_message(printable(doing));
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        }))
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.iter().for_each(ProgressBar::finish_and_clear);
    }
}

struct Lines;

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (is_daemon, about) = (IS_DAEMON.load(Ordering::Relaxed), event.metadata());
        let is_of_cluster =
            ["gale_nimbus", "gale_supervisor"].iter().any(|it| about.target().starts_with(it));
        if is_of_cluster && !is_daemon && *about.level() == Level::INFO {
            return;
        }
        let time =
            if is_daemon { format!("{:.6} ", jiff::Timestamp::now()) } else { String::new() };
        let mut line = Line::default();
        event.record(&mut line);
        if is_json() {
            return say_json(*about.level(), line.task.as_deref(), &line.message);
        }
        let task = line.task.map(|task| task + ": ").unwrap_or_default();
        let level = match *about.level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        };
        // Later lines are indented, so that user code cannot forge lines of Gale's own.
        say(&format!("{time}{level}{task}{}", line.message.replace('\n', "\n    ")));
    }
}

#[derive(Default)]
struct Line {
    task: Option<String>,
    message: String,
}

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "task" {
            self.task = Some(value.into());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}
