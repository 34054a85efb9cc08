//! Questions about a checked topology.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use crate::{
    Code, Component, Field, Grouping, Guarantee, Input, Need, Plan, PlannedWorker, Shell, Topology,
    component, need, shell,
};

impl Topology {
    pub fn empty() -> &'static Self {
        static EMPTY: std::sync::LazyLock<Topology> = std::sync::LazyLock::new(Topology::default);
        &EMPTY
    }

    /// A component with its sources named, so that it can be compared with one of another topology.
    pub fn outline_of(&self, id: &str) -> Option<(Component, Vec<Option<&str>>)> {
        let mut component = self.components.iter().find(|component| component.id == id)?.clone();
        // No task is told of `scale`, so a change to it does not count.
        component.scale = None;
        let sources = component.inputs.iter_mut().map(|input| input.component.take());
        let sources = sources.map(|from| Some(&*self.components.get(from? as usize)?.id)).collect();
        Some((component, sources))
    }

    /// The fields of a bolt's keys, as its first input with `fields` grouping has them.
    pub fn key_of(&self, bolt: &Component) -> Vec<Field> {
        self.keys_of(bolt).next().map(|(_, key)| key.fields).unwrap_or_default()
    }

    pub fn has_event_time(&self, input: &Input) -> bool {
        let source = input.component.and_then(|it| self.components.get(it as usize));
        source
            .and_then(|it| it.streams.get(input.stream as usize))
            .is_some_and(|it| it.has_event_time)
    }

    /// The name and the key of an input's kind of stream, as its bolt reads it.
    pub fn kind_of(&self, input: &Input) -> (&str, &[u32]) {
        let source = input.component.filter(|_| !input.reads_changes_as_rows);
        let stream = source
            .and_then(|it| self.components.get(it as usize)?.streams.get(input.stream as usize));
        stream.map_or(("", &[]), |it| (&it.kind, &it.key))
    }

    /// The ids of these components, and of every component that their tuples can reach.
    pub fn downstream_of(&self, ids: &[String]) -> BTreeSet<&str> {
        let found = self.reached_from(|component| ids.contains(&component.id));
        let all = self.components.iter().zip(found);
        all.filter_map(|(component, is_found)| is_found.then_some(&*component.id)).collect()
    }

    /// For each component, whether it is a start, or the tuples of a start can reach it.
    pub fn reached_from(&self, is_start: impl Fn(&Component) -> bool) -> Vec<bool> {
        let mut found = Vec::from_iter(self.components.iter().map(is_start));
        // A feedback input reads a later component, so one pass may not be enough.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (at, component) in self.components.iter().enumerate() {
                let mut sources = component.inputs.iter().filter_map(|input| input.component);
                if !found[at] && sources.any(|source| found[source as usize]) {
                    (found[at], has_grown) = (true, true);
                }
            }
        }
        found
    }

    /// Whether the Java component that `input` reads names the task of `reader` for each tuple.
    ///
    /// Storm's `emit` returns the receiving tasks at once, and coordinated batches count on them.
    /// Java has its own hash of keys, which can be used only if all the reader's keys come from Java.
    pub fn is_chosen_by_sender(&self, reader: &Component, input: &Input) -> bool {
        let is_from_java = |input: &Input| {
            input.component.is_some_and(|it| self.components[it as usize].java().is_some())
        };
        let mut keyed = reader.inputs.iter().filter(|it| it.grouping() == Grouping::Fields);
        let is_between_java =
            is_from_java(input) && reader.java().is_some() && reader.parallelism > 1;
        match input.grouping() {
            Grouping::Custom => input.java.is_some(),
            Grouping::Direct => is_from_java(input),
            Grouping::All | Grouping::Global => false,
            Grouping::Fields => is_between_java && keyed.all(is_from_java),
            Grouping::Shuffle | Grouping::LocalOrShuffle | Grouping::PartialKey => is_between_java,
        }
    }

    /// Whether a worker of the first release would run the topology wrongly.
    pub fn needs_new_routing(&self) -> bool {
        let is_new = |input: &Input| input.is_feedback() || input.grouping() == Grouping::Custom;
        self.components.iter().any(|it| {
            it.java().is_some()
                || it.ignores_unanchored
                || it.emits_changes()
                || it.inputs.iter().any(is_new)
        })
    }

    pub fn component(&self, id: &str) -> Option<&Component> {
        self.components.iter().find(|component| component.id == id)
    }

    /// For how many microseconds older checkpoints are kept. By default `gale run`, which gives no
    /// folder, keeps none.
    pub fn history(&self) -> u64 {
        const DAY: u64 = 24 * 3600 * 1_000_000;
        self.history_micros.unwrap_or(if self.folder.is_empty() { 0 } else { DAY })
    }

    pub fn message_timeout(&self) -> Duration {
        Duration::from_micros(self.message_timeout_micros)
    }

    /// The ids of each component's tasks.
    pub fn task_ranges(&self) -> Vec<Range<u32>> {
        let mut next = 0;
        let range = |component: &Component| {
            next += component.parallelism;
            next - component.parallelism..next
        };
        self.components.iter().map(range).collect()
    }

    pub fn needs(&self) -> impl Iterator<Item = &Need> {
        self.components.iter().flat_map(Component::needs)
    }

    /// Whether each component takes dead letters, or reads from one that does. Such a component
    /// cannot make dead letters of its own, since they would travel in a circle.
    pub fn handles_dead_letters(&self) -> Vec<bool> {
        self.reached_from(|it| it.inputs.iter().any(|input| input.component.is_none()))
    }
}

impl Input {
    pub fn is_feedback(&self) -> bool {
        self.max_loops.is_some()
    }
}

impl Component {
    pub fn code(&self) -> Option<&Code> {
        match &self.source {
            Some(component::Source::Code(code)) => Some(code),
            _ => None,
        }
    }

    pub fn shell(&self) -> Option<&Shell> {
        match &self.source {
            Some(component::Source::Shell(shell)) => Some(shell),
            _ => None,
        }
    }

    /// Whether some stream of the component has deletes.
    pub fn emits_changes(&self) -> bool {
        self.streams.iter().any(|it| !it.kind.is_empty() && !it.kind.ends_with("versions"))
    }

    pub fn java(&self) -> Option<&crate::Java> {
        self.shell()?.java.as_ref()
    }

    /// Whether the component runs the user's own code, by `code`, `shell` or `java`.
    pub fn is_users_own(&self) -> bool {
        self.code().is_some() || self.shell().is_some()
    }

    /// The hash of what the component has in storage: its module, or the archive of its
    /// `resources`.
    pub fn stored_hash(&self) -> Option<&str> {
        match self.shell().and_then(|shell| shell.home.as_ref()) {
            Some(shell::Home::Resources(hash)) => Some(hash),
            _ => Some(&self.code()?.module.as_ref()?.hash),
        }
    }

    /// The value of the component's `use`, `code` or `shell`.
    pub fn source_name(&self) -> &str {
        match &self.source {
            Some(component::Source::Code(code)) => &code.path,
            Some(component::Source::BuiltIn(name)) => name,
            Some(component::Source::Shell(shell)) => &shell.line,
            None => "",
        }
    }

    /// How many fields the keys of the component's state have, if the component keeps state.
    pub fn key_fields(&self) -> Option<u32> {
        let keyed = self.inputs.iter().filter(|input| input.grouping() == Grouping::Fields);
        self.is_stateful.then(|| keyed.map(|input| input.by.len() as u32).max().unwrap_or(0))
    }

    /// The component's `limits.tuple`. A built-in has no such limit.
    pub fn call_limit_micros(&self) -> Option<u64> {
        let command = self.shell().filter(|it| it.java.is_none());
        self.code().map(|it| it.time_micros).or(command.map(|it| it.time_micros))
    }

    pub fn tick(&self) -> Option<Duration> {
        self.tick_micros.map(Duration::from_micros)
    }

    pub fn needs(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().filter_map(|entry| entry.need.as_ref())
    }

    pub fn writes(&self) -> impl Iterator<Item = &Need> {
        self.needs().filter(|need| need.kind() == need::Kind::Write)
    }
}

impl Plan {
    pub fn worker_in(&self, slot_id: u64) -> Option<&PlannedWorker> {
        self.workers.iter().find(|worker| worker.slot_id == slot_id)
    }
}

impl PlannedWorker {
    /// The worker's name in logs and messages.
    pub fn name(&self) -> String {
        format!("{}:{}", self.supervisor, self.slot)
    }
}

/// Orders needs, so that they can be the keys of a `BTreeMap`.
impl Ord for Need {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        (self.kind, &self.name, &self.folder).cmp(&(other.kind, &other.name, &other.folder))
    }
}

impl PartialOrd for Need {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Guarantee {
    pub fn name(self) -> &'static str {
        match self {
            Self::AtLeastOnce => "at-least-once",
            Self::AtMostOnce => "at-most-once",
            Self::ExactlyOnce => "exactly-once",
        }
    }
}

impl Grouping {
    pub fn name(self) -> &'static str {
        match self {
            Self::Shuffle => "shuffle",
            Self::LocalOrShuffle => "local-or-shuffle",
            Self::Fields => "fields",
            Self::PartialKey => "partial-key",
            Self::All => "all",
            Self::Global => "global",
            Self::Direct => "direct",
            Self::Custom => "custom",
        }
    }

    pub fn is_keyed(self) -> bool {
        matches!(self, Self::Fields | Self::PartialKey)
    }
}
