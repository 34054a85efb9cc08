//! Questions about a checked topology.

use std::ops::Range;
use std::time::Duration;

use crate::{Code, Component, Grouping, Guarantee, Topology, component};

impl Topology {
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

    /// Whether each component takes dead letters, or reads from one that does. Such a component
    /// cannot make dead letters of its own, since they would travel in a circle.
    pub fn handles_dead_letters(&self) -> Vec<bool> {
        let mut handles: Vec<bool> = Vec::new();
        for component in &self.components {
            let mut sources = component.inputs.iter().map(|input| input.component);
            handles.push(sources.any(|from| from.is_none_or(|from| handles[from as usize])));
        }
        handles
    }
}

impl Component {
    pub fn code(&self) -> Option<&Code> {
        match &self.source {
            Some(component::Source::Code(code)) => Some(code),
            _ => None,
        }
    }

    /// Its `use` or its `code`.
    pub fn source_name(&self) -> &str {
        match &self.source {
            Some(component::Source::Code(code)) => &code.path,
            Some(component::Source::BuiltIn(name)) => name,
            None => "",
        }
    }

    pub fn tick(&self) -> Option<Duration> {
        self.tick_micros.map(Duration::from_micros)
    }
}

impl Guarantee {
    pub fn name(self) -> &'static str {
        match self {
            Self::AtLeastOnce => "at-least-once",
            Self::AtMostOnce => "at-most-once",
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
        }
    }

    pub fn is_keyed(self) -> bool {
        matches!(self, Self::Fields | Self::PartialKey)
    }
}
