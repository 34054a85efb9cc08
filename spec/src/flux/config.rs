//! Translates Storm's `config` keys into Gale's.

use std::ops::RangeInclusive;

use super::Findings;
use crate::diagnostic::Problems;
use crate::mapping::Mapping;
use crate::yaml::{Key, Node};
use crate::{MAX_PARALLELISM, MAX_WORKERS};

const SECONDS: RangeInclusive<u32> = 1..=365 * 24 * 3600;

const WORKERS: &str = "topology.workers";
const ACKERS: &str = "topology.acker.executors";
const TIMEOUT: &str = "topology.message.timeout.secs";
const HAS_TIMEOUTS: &str = "topology.enable.message.timeouts";
const MAX_PENDING: &str = "topology.max.spout.pending";
const TICK: &str = "topology.tick.tuple.freq.secs";
const SUBPROCESS_TIMEOUT: &str = "topology.subprocess.timeout.secs";
const TASKS: &str = "topology.tasks";
const MAX_TASKS: &str = "topology.max.task.parallelism";
const SERIALIZER: &str = "topology.multilang.serializer";

/// A key with one of these prefixes is Storm's own, and not the user's.
const STORM_PREFIXES: [&str; 5] = ["topology.", "storm.", "worker.", "supervisor.", "nimbus."];

/// Storm's keys that take effect through the `conf` that a shell component is given.
const FOR_THE_CHILD: [&str; 2] = ["topology.debug", "topology.environment"];

/// The settings that both a topology's `config` and a component's can have.
#[derive(Clone, Default)]
pub struct Config {
    pub tick: Option<Node>,
    pub subprocess_timeout: Option<Node>,
    pub tasks: Option<u32>,
    pub max_tasks: Option<u32>,
    /// All other entries, which shell components are given as their `conf`.
    pub conf: Vec<(Key, Node)>,
}

/// Returns the top-level keys of the Gale topology, and the config that its components inherit.
pub fn of_topology(entries: &[(Key, Node)], findings: &Findings) -> (Vec<(Key, Node)>, Config) {
    let problems = &findings.problems;
    let (mut settings, mut rest, mut has_timeouts) = (Vec::new(), Vec::new(), true);
    for entry in entries {
        let span = &entry.1.span;
        let whole = |key, range| number(entry, key, range, problems).map(|it| Node::int(it, span));
        settings.extend(match &*entry.0.name {
            WORKERS => whole(WORKERS, 1..=MAX_WORKERS).map(|it| it.under("workers")),
            MAX_PENDING => whole(MAX_PENDING, 1..=10_000_000).map(|it| it.under("max_pending")),
            TIMEOUT => seconds(entry, TIMEOUT, problems).map(|it| it.under("message_timeout")),
            ACKERS => (number(entry, ACKERS, 0..=MAX_PARALLELISM, problems) == Some(0))
                .then(|| Node::text("at-most-once", span).under("guarantee")),
            HAS_TIMEOUTS => {
                has_timeouts = read(entry, problems, |it| it.flag(HAS_TIMEOUTS)) != Some(false);
                (!has_timeouts).then(|| Node::text("365d", span).under("message_timeout"))
            }
            _ => {
                rest.push(entry.clone());
                None
            }
        });
    }
    if !has_timeouts {
        let timeouts = settings.extract_if(.., |(key, _)| key.name == "message_timeout").last();
        settings.extend(timeouts.map(|(key, node)| (key, Node::text("365d", &node.span))));
    }
    (settings, Config::default().with(&rest, findings))
}

impl Config {
    /// Later entries override earlier ones.
    pub fn with(mut self, entries: &[(Key, Node)], findings: &Findings) -> Self {
        let problems = &findings.problems;
        for entry in entries {
            let tasks = |key| number(entry, key, 1..=MAX_PARALLELISM, problems);
            match &*entry.0.name {
                TICK => self.tick = seconds(entry, TICK, problems),
                SUBPROCESS_TIMEOUT => {
                    self.subprocess_timeout = seconds(entry, SUBPROCESS_TIMEOUT, problems)
                }
                TASKS => self.tasks = tasks(TASKS),
                MAX_TASKS => self.max_tasks = tasks(MAX_TASKS),
                SERIALIZER => check_serializer(entry, problems),
                name => {
                    note_if_ignored(&entry.0, findings);
                    self.conf.retain(|(key, _)| key.name != name);
                    self.conf.push(entry.clone());
                }
            }
        }
        self
    }
}

fn note_if_ignored(Key { name, span }: &Key, findings: &Findings) {
    let name = name.as_str();
    if [WORKERS, ACKERS, TIMEOUT, HAS_TIMEOUTS, MAX_PENDING].contains(&name) {
        findings.note(span, format!("`{name}` has effect only in the topology's `config`"));
    } else if STORM_PREFIXES.iter().any(|it| name.starts_with(it)) && !FOR_THE_CHILD.contains(&name)
    {
        findings
            .note(span, format!("`{name}` means nothing to Gale; only shell components see it"));
    }
}

fn check_serializer(entry: &(Key, Node), problems: &Problems) {
    let class = read(entry, problems, |it| it.name(SERIALIZER).map(|name| name.text.to_owned()));
    if let Some(class) = class.filter(|class| !class.ends_with(".multilang.JsonSerializer")) {
        let message = format!("Gale cannot run the Java class `{class}`");
        problems.add(&entry.1.span, message, "remove it, and have the components speak JSON");
    }
}

fn seconds(entry: &(Key, Node), key: &'static str, problems: &Problems) -> Option<Node> {
    Some(Node::text(&format!("{}s", number(entry, key, SECONDS, problems)?), &entry.1.span))
}

fn number(
    entry: &(Key, Node),
    key: &'static str,
    range: RangeInclusive<u32>,
    problems: &Problems,
) -> Option<u32> {
    read(entry, problems, |it| it.number(key, range))
}

/// Wraps one entry in a [`Mapping`], to use its typed readers and their messages.
fn read<T>(
    entry: &(Key, Node),
    problems: &Problems,
    value: impl FnOnce(&mut Mapping<'_>) -> Option<T>,
) -> Option<T> {
    value(&mut Mapping::new(&Node::map(vec![entry.clone()], &entry.0.span), "`config`", problems)?)
}
