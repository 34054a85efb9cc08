//! Reads each spout and bolt of a topology file into a draft.

use std::collections::BTreeMap;

use gale_operator::{Catalogue, Role, StreamKind, dead_letter};
use gale_proto::component::Source;
use gale_proto::{Component, Scale, TaskId};
use gale_tuple::abi::Stream;
use gale_tuple::{Field, Value};

use crate::diagnostic::{Problems, Span};
use crate::inputs::{self, InputDraft};
use crate::keys::{Section, bolt, component, spout, topology};
use crate::mapping;
use crate::yaml::{Key, Node};
use crate::{event_time, sandbox, scaling, shell, streams};

/// The most tasks of one component. It is bounded because each task has a link to every task of
/// each bolt that reads it.
pub const MAX_PARALLELISM: u32 = 4096;

/// A component that has been read from YAML, and that later steps check and complete.
#[derive(Debug)]
pub struct ComponentDraft<'a> {
    pub key: &'a Key,
    pub node: &'a Node,
    pub role: Role,
    /// The result so far. Its streams and inputs are filled in last.
    pub component: Component,
    /// The component's `with`. It is `None` if a mistake leaves the options or the output unknown.
    pub options: Option<Value>,
    pub emits: Option<Vec<Field>>,
    pub named_streams: Vec<Stream>,
    pub inputs: Vec<InputDraft<'a>>,
    /// The default stream and then the named ones, once known.
    pub streams: Option<Vec<Stream>>,
    /// For each of `streams`, whether it has event time.
    pub timed_streams: Vec<bool>,
    /// The kinds of the first of `streams`. The others only append.
    pub kinds: Vec<StreamKind>,
    pub changes: Option<crate::changes::Declared<'a>>,
    /// Whether the component may read one stream twice, as a join of a stream with itself does.
    pub tells_inputs_apart: bool,
    /// Absolute globs for the files that the component reads, beyond those in its `needs`.
    pub patterns: Vec<glob::Pattern>,
    pub java_files: crate::JavaFiles,
}

impl<'a> ComponentDraft<'a> {
    /// A component with one task and no source, whose mistakes are reported at `key` and `node`.
    pub fn new(key: &'a Key, node: &'a Node, role: Role) -> Self {
        let (id, is_spout) = (key.name.clone(), role == Role::Spout);
        Self {
            key,
            node,
            role,
            component: Component { id, is_spout, parallelism: 1, ..Component::default() },
            options: Some(Value::Map(Vec::new())),
            emits: None,
            named_streams: Vec::new(),
            inputs: Vec::new(),
            streams: None,
            timed_streams: Vec::new(),
            kinds: Vec::new(),
            changes: None,
            tells_inputs_apart: false,
            patterns: Vec::new(),
            java_files: crate::JavaFiles::default(),
        }
    }

    pub fn id(&self) -> &str {
        &self.component.id
    }

    pub fn kind_of(&self, stream: usize) -> StreamKind {
        self.kinds.get(stream).cloned().unwrap_or_default()
    }

    /// The span of the value at `path`, or of its key if `in_key`. If the path does not exist, the
    /// span of the nearest key above it.
    pub fn locate(&self, path: &[impl AsRef<str>], in_key: bool) -> Span {
        let (mut key, mut node) = (&self.key.span, self.node);
        for name in path {
            (key, node) = match (node.entry(name.as_ref()), node.item(name.as_ref())) {
                (Some((key, node)), _) => (&key.span, node),
                (None, Some(item)) => (&item.span, item),
                (None, None) => return key.clone(),
            };
        }
        if in_key { key.clone() } else { node.span.clone() }
    }
}

pub fn read_all<'a>(
    file: &mut Section<'a>,
    parallelism: &BTreeMap<String, u32>,
    catalogue: &Catalogue,
) -> Vec<ComponentDraft<'a>> {
    let (problems, mut drafts, mut tasks) = (file.problems, Vec::<ComponentDraft<'a>>::new(), 0);
    for (key, role) in [(topology::SPOUTS, Role::Spout), (topology::BOLTS, Role::Bolt)] {
        let (section, node) = (key.name, file.get(key));
        let entries =
            node.map_or(&[][..], |node| mapping::entries(node, &format!("`{section}`"), problems));
        if file.lacks(key) {
            let help = format!("add at least one under `{section}`");
            problems.add(&file.node.span, format!("the topology has no {section}"), help);
        }
        for (key, node) in entries {
            mapping::check_id(&key.name, &key.span, "a component", problems);
            if key.name == dead_letter::SOURCE {
                problems.add(
                    &key.span,
                    "`dead-letters` is the name of Gale's own stream",
                    "rename this one",
                );
            } else if drafts.iter().any(|earlier| earlier.id() == key.name) {
                problems.add(
                    &key.span,
                    format!("duplicate `{}`", key.name),
                    "a spout has this id; rename one",
                );
            }
            let mut draft = read(key, node, role, catalogue, problems);
            if let Some(&tasks) = parallelism.get(&key.name) {
                let Scale { min, max } =
                    draft.component.scale.unwrap_or(Scale { min: 1, max: MAX_PARALLELISM });
                draft.component.parallelism = tasks.clamp(min, max);
            }
            let had_room = tasks <= TaskId::MAX_TASKS;
            tasks = draft.component.parallelism.saturating_add(tasks);
            if had_room && tasks > TaskId::MAX_TASKS {
                let message = format!("the topology has more than {} tasks", TaskId::MAX_TASKS);
                problems.add(&key.span, message, "lower some `parallelism`");
            }
            drafts.push(draft);
        }
    }
    drafts
}

fn read<'a>(
    key: &'a Key,
    node: &'a Node,
    role: Role,
    catalogue: &Catalogue,
    problems: &'a Problems,
) -> ComponentDraft<'a> {
    let (is_spout, mut draft) = (role == Role::Spout, ComponentDraft::new(key, node, role));
    let Some(mut keys) = Section::new(node, if is_spout { "a spout" } else { "a bolt" }, problems)
    else {
        return draft;
    };
    draft.component.source = source(&mut keys, key, &mut draft.java_files);
    match draft.component.shell() {
        Some(_) => {
            draft.component.ignores_unanchored = !keys.read_or_default(component::TRACK_UNANCHORED)
        }
        None => keys.forbid(
            component::TRACK_UNANCHORED,
            "`track_unanchored` is for components with `java` or `shell`",
            "remove it",
        ),
    }
    (draft.component.parallelism, draft.component.scale) = scaling::read(&mut keys, role);
    if let Some(node) = keys.get(component::PLACEMENT) {
        draft.component.placement = placement(node, problems);
    }
    if let Some(with) = keys.get(component::WITH) {
        draft.options = Section::new(with, "`with`", problems).and_then(|_| with.to_value());
    }
    draft.emits = keys.get(component::EMITS).map(|node| streams::fields(node, problems));
    draft.changes = crate::changes::read(&mut keys);
    if let Some(Source::BuiltIn(name)) = &draft.component.source {
        let has_streams = catalogue.built_in(role, name).is_some_and(|it| it.declares_streams());
        if let Some(node) = has_streams.then(|| keys.get(component::STREAMS)).flatten() {
            draft.named_streams = streams::named(node, problems);
        }
        for key in [component::STREAMS, component::LIMITS, component::ALLOW]
            .into_iter()
            .skip(has_streams.into())
        {
            keys.forbid(
                key,
                &format!("`{}` is for components with `code` or `shell`", key.name),
                "remove it",
            );
        }
    } else if let Some(node) = keys.get(component::STREAMS) {
        draft.named_streams = streams::named(node, problems);
    }
    if is_spout {
        read_spout(&mut draft, &mut keys)
    } else {
        read_bolt(&mut draft, &mut keys)
    }
    if [component::WITH, component::EMITS, component::STREAMS]
        .into_iter()
        .any(|key| keys.is_misspelt(key))
    {
        draft.options = None;
    }
    keys.finish();
    draft
}

fn source(keys: &mut Section<'_>, id: &Key, java_files: &mut crate::JavaFiles) -> Option<Source> {
    let (code, built_in) = (keys.name(component::CODE), keys.name(component::USE));
    if let Some(class) = keys.name(component::JAVA) {
        let others = [
            ("code", code.is_some()),
            ("use", built_in.is_some()),
            ("shell", keys.get(component::SHELL).is_some()),
        ];
        for (key, _) in others.into_iter().filter(|(_, is_written)| *is_written) {
            keys.problems.add(
                &class.span,
                format!("`{}` has both `java` and `{key}`", id.name),
                "keep one",
            );
        }
        let (shell, files) = crate::java::read(keys, &class);
        *java_files = files;
        return Some(Source::Shell(shell));
    }
    if keys.is_misspelt(component::JAVA) {
        _ = (keys.get(component::JAR), keys.get(component::ARGS));
        return None;
    }
    keys.forbid(component::JAR, "`jar` is for components with `java`", "remove it");
    keys.forbid(
        component::ARGS,
        "`args` is for components with `java`",
        "give options under `with`",
    );
    keys.forbid(component::CAPTURED, "`captured` is for components with `java`", "remove it");
    if let Some(command) = keys.get(component::SHELL) {
        for (key, other) in [("code", code), ("use", built_in)] {
            let message = format!("`{}` has both `shell` and `{key}`", id.name);
            other.inspect(|other| keys.problems.add(&other.span, message, "keep one"));
        }
        return Some(Source::Shell(shell::read(keys, command)));
    }
    if keys.is_misspelt(component::SHELL) {
        keys.get(component::RESOURCES);
    } else {
        keys.forbid(
            component::RESOURCES,
            "`resources` is for components with `shell`",
            "remove it",
        );
    }
    let source = match (&code, &built_in) {
        (None, Some(built_in)) => return Some(Source::BuiltIn(built_in.text.to_owned())),
        (Some(code), None) => Some(code.text),
        (Some(_), Some(built_in)) => {
            keys.problems.add(
                &built_in.span,
                format!("`{}` has both `code` and `use`", id.name),
                "keep one",
            );
            None
        }
        (None, None) => {
            if keys.lacks(component::CODE)
                && keys.lacks(component::USE)
                && keys.lacks(component::SHELL)
            {
                let help =
                    "add `code: path` for your own code, `use: name` for a built-in, or `shell`";
                keys.problems.add(
                    &id.span,
                    format!("`{}` does not say what to run", id.name),
                    help,
                );
            }
            None
        }
    };
    let code = sandbox::read(keys, source.unwrap_or_default());
    source.map(|_| Source::Code(code))
}

fn placement(node: &Node, problems: &Problems) -> BTreeMap<String, String> {
    let label = |(key, value): &(Key, Node)| {
        Some((key.name.clone(), mapping::name(value, "a label", problems)?.text.to_owned()))
    };
    mapping::entries(node, "`placement`", problems).iter().filter_map(label).collect()
}

fn read_spout(draft: &mut ComponentDraft<'_>, keys: &mut Section<'_>) {
    keys.forbid(bolt::INPUTS, "a spout has no `inputs`", "move this component under `bolts`");
    keys.forbid(bolt::TICK, "a spout has no `tick`", "remove it; the spout's `next` can wait");
    draft.component.event_time = event_time::read(keys);
    draft.component.shed_micros = scaling::read_shed(keys);
    let replays_itself = keys.read(spout::REPLAY);
    draft.component.replays_itself = replays_itself.unwrap_or(draft.component.shell().is_some());
    if draft.component.replays_itself && matches!(draft.component.source, Some(Source::BuiltIn(_)))
    {
        let span = draft.locate(&["replay"], false);
        keys.problems.add(&span, "a built-in spout does not replay for itself", "remove `replay`");
    }
}

fn read_bolt<'a>(draft: &mut ComponentDraft<'a>, keys: &mut Section<'a>) {
    keys.forbid(spout::REPLAY, "`replay` is for spouts", "remove it");
    keys.forbid(
        spout::EVENT_TIME,
        "`event_time` is for spouts",
        "move it to the spout; what a bolt emits has the time of its input",
    );
    keys.forbid(
        spout::SHED,
        "`shed` is for spouts",
        "move it to the spout, where a tuple costs least to drop",
    );
    draft.component.tick_micros = keys.read(bolt::TICK);
    if draft.component.is_users_own() && draft.component.code().is_none() {
        keys.forbid(
            bolt::STATEFUL,
            &format!(
                "{} has no way to reach Gale's state",
                if draft.component.java().is_some() { "a Storm bolt" } else { "multilang" }
            ),
            "use `code`, or remove it",
        );
    } else if matches!(draft.component.source, Some(Source::BuiltIn(_))) {
        keys.forbid(bolt::STATEFUL, "`stateful` is for components with `code`", "remove it");
    } else {
        draft.component.is_stateful = keys.read_or_default(bolt::STATEFUL);
    }
    draft.component.renamed_from = keys.name(bolt::RENAMED_FROM).map(|name| name.text.to_owned());
    draft.component.set_commit(keys.read(bolt::COMMIT).unwrap_or_default());
    let items = keys.get(bolt::INPUTS).map_or(&[][..], Node::items);
    if keys.lacks(bolt::INPUTS) {
        let message = format!("the bolt `{}` has no input", draft.id());
        keys.problems.add(&draft.key.span, message, "add `inputs: [component]`");
    }
    draft.inputs = items.iter().filter_map(|item| inputs::read(item, keys.problems)).collect();
}
