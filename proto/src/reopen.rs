//! Which tasks an update of a topology opens again.
//!
//! A task that stays on its worker keeps running, with its memory, unless its [`OpenSettings`]
//! change. The worker acts on this rule, and Nimbus uses it to warn of lost memory.

use std::path::PathBuf;

use crate::{
    Code, Commit, Component, EventTime, Field, Grouping, Guarantee, Input, Shell, Topology,
};

/// All that an operator is told of its topology when a task opens the operator.
///
/// Whatever the worker applies from outside the operator, such as routing, placement and retries,
/// is left out, because a running task takes that up at the next epoch. `O` is the form of the
/// component's options: only a worker can expand the environment variables in them.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenSettings<O> {
    program: Program,
    options: O,
    parallelism: u32,
    /// `None` stands for the input of dead letters.
    inputs: Vec<Option<InputStream>>,
    outputs: Vec<OutputStream>,
    folder: PathBuf,
    guarantee: Guarantee,
    stages_output: bool,
    event_time: Option<EventTime>,
    state: Option<StateSettings>,
}

#[derive(Clone, Debug, PartialEq)]
enum Program {
    BuiltIn(String),
    /// A module is known by its hash, so the path is left empty.
    Code(Code),
    Shell {
        shell: Shell,
        tick_micros: Option<u64>,
        layout: ShellLayout,
    },
}

#[derive(Clone, Debug, PartialEq)]
struct InputStream {
    source: String,
    stream: String,
    fields: Vec<Field>,
    kind: (String, Vec<u32>),
}

#[derive(Clone, Debug, PartialEq)]
struct OutputStream {
    name: String,
    fields: Vec<Field>,
    is_read: bool,
    /// The fewest tasks among the stream's readers with `direct` grouping.
    direct_tasks: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
struct StateSettings {
    key_names: Vec<String>,
    /// For each input, the state that its tuples reach, and whether its tuples have event time.
    inputs: Vec<(StateScope, bool)>,
    shape: String,
    budget_bytes: u64,
    key_groups: u32,
}

#[derive(Clone, Debug, PartialEq)]
enum StateScope {
    Keyed(Vec<u32>),
    Shared,
    Unkeyed,
}

/// What multilang's handshake tells a `shell` component of the whole topology.
#[derive(Clone, Debug, PartialEq)]
struct ShellLayout {
    /// Each component's id, its parallelism, whether it is Java, and its inputs.
    components: Vec<(String, u32, bool, Vec<ShellEdge>)>,
    message_timeout_micros: u64,
    max_pending: Option<u32>,
    key_groups: u32,
}

#[derive(Clone, Debug, PartialEq)]
struct ShellEdge {
    stream: Option<InputStream>,
    is_chosen_by_sender: bool,
    java: Option<String>,
    grouping: Grouping,
    by: Vec<u32>,
}

impl Topology {
    /// Whether an update to `new` opens the tasks of component `id` again, even where the tasks
    /// stay on their workers. This is false for a component that either topology lacks.
    pub fn update_reopens(&self, new: &Self, id: &str) -> bool {
        let settings = |topology: &Self| {
            let component = topology.components.iter().find(|it| it.id == id)?;
            Some(topology.open_settings(component, component.options.clone()))
        };
        settings(self).zip(settings(new)).is_some_and(|(old, new)| old != new)
    }

    /// The settings of `component`, which must be one of this topology's components.
    pub fn open_settings<O>(&self, component: &Component, options: O) -> OpenSettings<O> {
        let is_staged = matches!(component.commit(), Commit::Staged | Commit::StagedOnce);
        OpenSettings {
            program: self.program(component),
            options,
            parallelism: component.parallelism,
            inputs: component.inputs.iter().map(|input| self.input_stream(input)).collect(),
            outputs: self.output_streams(component),
            folder: self.folder.clone().into(),
            guarantee: self.guarantee(),
            stages_output: is_staged && self.guarantee() == Guarantee::ExactlyOnce,
            event_time: component.event_time.clone(),
            state: component.is_stateful.then(|| self.state_settings(component)),
        }
    }

    fn program(&self, component: &Component) -> Program {
        match (component.code(), component.shell()) {
            (Some(code), _) => Program::Code(Code { path: String::new(), ..code.clone() }),
            (_, Some(shell)) => Program::Shell {
                shell: shell.clone(),
                tick_micros: component.tick_micros,
                layout: self.shell_layout(shell.java.is_some()),
            },
            _ => Program::BuiltIn(component.source_name().into()),
        }
    }

    fn input_stream(&self, input: &Input) -> Option<InputStream> {
        let source = &self.components[input.component? as usize];
        let (stream, (kind, key)) = (&source.streams[input.stream as usize], self.kind_of(input));
        Some(InputStream {
            kind: (kind.into(), key.into()),
            source: source.id.clone(),
            stream: stream.name.clone(),
            fields: stream.fields.clone(),
        })
    }

    fn output_streams(&self, component: &Component) -> Vec<OutputStream> {
        let output = |stream: &crate::Stream| OutputStream {
            name: stream.name.clone(),
            fields: stream.fields.clone(),
            is_read: false,
            direct_tasks: None,
        };
        let mut outputs = Vec::from_iter(component.streams.iter().map(output));
        let is_from_component = |input: &&Input| {
            input.component.is_some_and(|it| self.components[it as usize].id == component.id)
        };
        for reader in &self.components {
            for input in reader.inputs.iter().filter(is_from_component) {
                let output = &mut outputs[input.stream as usize];
                output.is_read = true;
                if input.grouping() == Grouping::Direct {
                    let tasks = reader.parallelism;
                    output.direct_tasks = Some(output.direct_tasks.unwrap_or(tasks).min(tasks));
                }
            }
        }
        outputs
    }

    fn state_settings(&self, bolt: &Component) -> StateSettings {
        let scope = |input: &Input| match input.grouping() {
            Grouping::Fields | Grouping::Global => StateScope::Keyed(input.by.clone()),
            Grouping::All => StateScope::Shared,
            _ => StateScope::Unkeyed,
        };
        StateSettings {
            key_names: self.key_of(bolt).into_iter().map(|field| field.name).collect(),
            inputs: bolt.inputs.iter().map(|it| (scope(it), self.has_event_time(it))).collect(),
            shape: bolt.state_shape.clone(),
            budget_bytes: self.state_bytes,
            key_groups: self.key_groups,
        }
    }

    fn shell_layout(&self, is_java: bool) -> ShellLayout {
        // Only Java is told the fields of streams that it does not read.
        let as_told =
            |it: InputStream| if is_java { it } else { InputStream { fields: Vec::new(), ..it } };
        let edge = |reader: &Component, input: &Input| ShellEdge {
            stream: self.input_stream(input).map(as_told),
            is_chosen_by_sender: self.is_chosen_by_sender(reader, input),
            java: input.java.clone(),
            grouping: input.grouping(),
            by: input.by.clone(),
        };
        let component = |it: &Component| {
            let edges = it.inputs.iter().map(|input| edge(it, input));
            (it.id.clone(), it.parallelism, it.java().is_some(), edges.collect())
        };
        ShellLayout {
            components: self.components.iter().map(component).collect(),
            message_timeout_micros: self.message_timeout_micros,
            max_pending: self.max_pending,
            key_groups: self.key_groups,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::Source;
    use crate::{Module, Stream};

    const IDS: [&str; 3] = ["lines", "split", "count"];

    /// A built-in spout, a bolt with `code` and a bolt with `shell`, in a chain.
    fn chain() -> Topology {
        let code = Code { module: Some(Module::default()), ..Code::default() };
        let sources =
            [Source::BuiltIn("file".into()), Source::Code(code), Source::Shell(Shell::default())];
        let components = (0u32..).zip(IDS).zip(sources).map(|((index, id), source)| {
            let input = |from| Input { component: Some(from), ..Input::default() };
            Component {
                id: id.into(),
                source: Some(source),
                parallelism: 1,
                streams: vec![Stream::default()],
                inputs: index.checked_sub(1).map(input).into_iter().collect(),
                ..Component::default()
            }
        });
        Topology { components: components.collect(), ..Topology::default() }
    }

    fn reopened(change: impl Fn(&mut Topology)) -> Vec<&'static str> {
        let mut new = chain();
        change(&mut new);
        IDS.into_iter().filter(|id| chain().update_reopens(&new, id)).collect()
    }

    #[test]
    fn a_change_reopens_the_operators_that_are_told_of_it() {
        assert_eq!(reopened(|it| it.set_guarantee(Guarantee::AtMostOnce)), IDS);
        assert_eq!(reopened(|it| it.components[1].options = vec![0x80].into()), ["split"]);
        assert_eq!(reopened(|it| it.components[1].parallelism = 2), ["split", "count"]);
        assert_eq!(reopened(|it| it.components[2].tick_micros = Some(1)), ["count"]);
        assert_eq!(reopened(|it| it.max_pending = Some(5)), ["count"]);
        let add_field =
            |it: &mut Topology| it.components[0].streams[0].fields.push(Field::default());
        assert_eq!(reopened(add_field), ["lines", "split"]);
        let remove_reader = |it: &mut Topology| it.components.truncate(2);
        assert_eq!(reopened(remove_reader), ["split"]);
    }

    #[test]
    fn a_change_that_only_the_worker_applies_reopens_nothing() {
        assert!(reopened(|it| it.max_retries = 9).is_empty());
        assert!(reopened(|it| it.components[1].tick_micros = Some(1)).is_empty());
        let regroup = |it: &mut Topology| it.components[1].inputs[0].set_grouping(Grouping::Global);
        assert_eq!(reopened(regroup), ["count"], "only a shell is told of groupings");
    }
}
