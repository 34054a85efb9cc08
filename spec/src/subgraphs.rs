//! Replaces each component that has `use: ./FILE.yaml` by the components in that file.
//!
//! A component `inner` of a sub-graph that is used as `outer` gets the id `outer-inner`. Whatever reads
//! `outer` is made to read the sub-graph's output.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use gale_operator::{dead_letter, suggest};
use gale_tuple::Value;

use crate::diagnostic::{Files, Problems};
use crate::keys::{Section, bolt, component, subgraph, topology};
use crate::yaml::{Key, Node, Shape};
use crate::{document, mapping, variables};

const MAX_DEPTH: usize = 16;
const MAX_COMPONENTS: usize = 4096;

/// What the bolts of a sub-graph call all its inputs, unless it names them.
const INPUT: &str = "input";

const SECTIONS: [&str; 2] = ["spouts", "bolts"];

pub struct Expansion<'a> {
    top_file: &'a str,
    read_file: &'a mut dyn FnMut(&str) -> Result<String, String>,
    files: &'a mut Files,
    problems: &'a Problems,
    /// Each file is parsed once, so that a mistake in it is reported once.
    parsed: BTreeMap<String, Option<Node>>,
    /// The paths of the sub-graphs that are being expanded, outermost first.
    open: Vec<String>,
    components: usize,
}

/// What stands for a sub-graph outside it.
struct Alias {
    output: String,
    streams: BTreeMap<String, String>,
    /// The first bolt that reads its inputs, which a test feeds.
    entry: Option<String>,
}

type Entries = Vec<(Key, Node)>;

impl<'a> Expansion<'a> {
    pub fn new(
        top_file: &'a str,
        read_file: &'a mut dyn FnMut(&str) -> Result<String, String>,
        files: &'a mut Files,
        problems: &'a Problems,
    ) -> Self {
        let own_name = Path::new(top_file).file_name().unwrap_or_default().to_string_lossy();
        Self {
            top_file,
            read_file,
            files,
            problems,
            parsed: BTreeMap::new(),
            open: vec![own_name.into()],
            components: 0,
        }
    }

    /// Returns false if a sub-graph could not be put in, which leaves the graph unknown.
    pub fn expand(&mut self, root: &mut Node) -> bool {
        let (mut aliases, mut added, mut is_whole) =
            (BTreeMap::new(), [Vec::new(), Vec::new()], true);
        for section in SECTIONS {
            let Some(Shape::Map(entries)) = root.get_mut(section).map(|it| &mut it.shape) else {
                continue;
            };
            for (key, node) in
                Vec::from_iter(entries.extract_if(.., |(_, node)| path_of(node).is_some()))
            {
                let found = self.instantiate(&key, &node, section == "spouts");
                is_whole &= found.is_some();
                let Some((alias, components)) = found else { continue };
                added.iter_mut().zip(components).for_each(|(all, more)| all.extend(more));
                aliases.insert(key.name, (alias, key.span));
            }
        }
        for (section, added) in SECTIONS.into_iter().zip(added) {
            added.into_iter().for_each(|entry| root.add_under(section, entry));
        }
        for (key, _) in components(root) {
            if let Some((_, span)) = aliases.get(&key.name) {
                self.problems.add(
                    span,
                    format!("duplicate `{}`", key.name),
                    "another component has this id; rename one",
                );
            }
        }
        if !aliases.is_empty() {
            rename_references(root, &|name, is_fed| {
                let (id, stream) =
                    name.split_once('.').map_or((name, None), |(id, it)| (id, Some(it)));
                let (Alias { output, streams, entry }, _) = aliases.get(id)?;
                Some(match (entry.as_ref().filter(|_| is_fed), stream) {
                    (Some(entry), _) => entry.clone(),
                    (None, None) => output.clone(),
                    (None, Some(it)) => {
                        streams.get(it).cloned().unwrap_or_else(|| format!("{output}.{it}"))
                    }
                })
            });
        }
        is_whole
    }

    /// Returns the sub-graph's spouts and bolts, as they stand in the file that uses it.
    fn instantiate(
        &mut self,
        id: &Key,
        node: &Node,
        is_spout: bool,
    ) -> Option<(Alias, [Entries; 2])> {
        let (problems, mut keys) =
            (self.problems, Section::new(node, "a component that uses a file", self.problems)?);
        mapping::check_id(&id.name, &id.span, "a component", problems);
        let (written, with) = (keys.name(component::USE)?, keys.get(component::WITH));
        let inputs =
            if is_spout { None } else { keys.get(bolt::INPUTS) }.map_or(&[][..], Node::items);
        let former = keys.name(bolt::RENAMED_FROM);
        keys.finish();
        let with = with.map_or(&[][..], |with| mapping::entries(with, "`with`", problems));

        let folder = Path::new(self.open.last()?).parent().unwrap_or(Path::new(""));
        let path = normalized(&folder.join(written.text));
        let mut root = self.parse(&path, &written.span)?;
        variables::substitute(
            &mut root,
            with.iter().filter(|(_, it)| !it.is_null()).cloned().collect(),
            &BTreeMap::new(),
            problems,
        );
        let names = check_top_level(&mut root, problems)?;
        let folder = Path::new(&path).parent().unwrap_or(Path::new("")).to_owned();
        components_mut(&mut root).for_each(|component| move_paths(component, &folder));
        self.open.push(path);
        let is_whole = self.expand(&mut root);
        self.open.pop();
        let expected = match names.len() {
            _ if is_spout => None,
            0 => inputs.is_empty().then(|| "add `inputs: [component]`".into()),
            count => (count != inputs.len())
                .then(|| format!("list one for each of [{}], in that order", names.join(", "))),
        };
        if let Some(help) = expected {
            problems.add(
                &id.span,
                format!("`{}` does not have the inputs that its file reads", id.name),
                help,
            );
            return None;
        }

        let inputs_named = |name: &str| match names.iter().position(|it| it == name) {
            Some(index) => inputs.get(index..=index),
            None => (names.is_empty() && name == INPUT && !is_spout).then_some(inputs),
        };
        let prefixed = |name: &str| format!("{}-{name}", id.name);
        let reads_input =
            |(_, bolt): &&(Key, Node)| sources(bolt).any(|it| inputs_named(it).is_some());
        let entry = components(&root).find(reads_input).map(|(key, _)| prefixed(&key.name));
        let outside = |name: &str| {
            inputs_named(name).filter(|it| it.len() == 1).and_then(|it| source_of(&it[0]))
        };
        components_mut(&mut root).for_each(|component| {
            connect(component, &inputs_named, &prefixed);
            rename_steps(component, &mut |name| {
                Some(outside(name).map_or_else(|| prefixed(name), Into::into))
            });
        });
        let text = |node: &Node| Some(prefixed(node.as_text()?));
        let output = root.entry("output").and_then(|(_, it)| text(it))?;
        let streams = root
            .entry("streams")
            .map_or(&[][..], |(_, it)| mapping::entries(it, "`streams`", problems));
        let streams =
            streams.iter().filter_map(|(key, it)| Some((key.name.clone(), text(it)?))).collect();
        let sections = SECTIONS.map(|section| {
            let entries = root
                .entry(section)
                .map_or(&[][..], |(_, it)| mapping::entries(it, section, problems));
            let renamed = entries.iter().cloned().map(|(key, mut node)| {
                let own = node.remove("renamed_from").filter(|it| !it.is_null());
                let was = own.as_ref().and_then(Node::as_text).unwrap_or(&key.name);
                if section == "bolts" && (own.is_some() || former.is_some()) {
                    let was = format!("{}-{was}", former.as_ref().map_or(&*id.name, |it| it.text));
                    node.insert(Node::text(&was, &key.span).under("renamed_from"));
                }
                (Key { name: prefixed(&key.name), ..key }, node)
            });
            Vec::from_iter(renamed)
        });
        is_whole.then_some((Alias { output, streams, entry }, sections))
    }

    fn parse(&mut self, path: &str, span: &crate::diagnostic::Span) -> Option<Node> {
        if let Some(first) = self.open.iter().position(|open| open == path) {
            let cycle = [&self.open[first..], &[path.into()]].concat().join(" -> ");
            self.problems.add(
                span,
                format!("a file includes itself: {cycle}"),
                "remove one of these uses",
            );
            return None;
        }
        if self.open.len() > MAX_DEPTH || self.components > MAX_COMPONENTS {
            let help = format!("at most {MAX_COMPONENTS} components, in files {MAX_DEPTH} deep");
            self.problems.add(span, "the sub-graphs are too many or too deep", help);
            return None;
        }
        if !self.parsed.contains_key(path) {
            let name = document::beside(self.top_file, path);
            let text = (self.read_file)(path).map_err(|cause| {
                self.problems.add(
                    span,
                    format!("cannot read {name}: {cause}"),
                    "a path here starts from this file's folder",
                )
            });
            let root =
                text.ok().and_then(|text| document::parse(&name, &text, self.files, self.problems));
            self.parsed.insert(path.into(), root);
        }
        let root = self.parsed[path].clone()?;
        self.components += components(&root).count().max(1);
        Some(root)
    }
}

/// Checks a sub-graph's own keys, and fills in its `output`. Returns the names of its inputs.
fn check_top_level(root: &mut Node, problems: &Problems) -> Option<Vec<String>> {
    let mut keys = Section::new(root, "a sub-graph", problems)?;
    for key in [topology::VARIABLES, topology::SPOUTS, topology::BOLTS, subgraph::STREAMS] {
        keys.get(key);
    }
    let names = Vec::from_iter(keys.names(subgraph::INPUTS).iter().map(|it| it.text.to_owned()));
    let (ids, output) =
        (Vec::from_iter(components(root).map(|(key, _)| &*key.name)), keys.name(subgraph::OUTPUT));
    keys.finish();
    for (key, _) in
        components(root).filter(|(key, _)| names.contains(&key.name) || key.name == INPUT)
    {
        problems.add(
            &key.span,
            format!("`{}` is the name of the sub-graph's input", key.name),
            "rename this one",
        );
    }
    let is_read =
        |id: &str| components(root).flat_map(|(_, it)| sources(it)).any(|it| id_of(it) == id);
    match (output, ids.iter().rfind(|id| !is_read(id)).or(ids.last())) {
        (_, None) => {
            problems.add(&root.span, "the sub-graph has no components", "add some under `bolts`");
            return None;
        }
        (Some(output), _) if !ids.contains(&id_of(output.text)) => {
            problems.add(
                &output.span,
                format!("there is no component `{}`", output.text),
                suggest(output.text, &ids),
            );
            return None;
        }
        (Some(_), _) => {}
        (None, Some(last)) => {
            let output = Node::text(last, &root.span).under("output");
            root.remove("output");
            root.insert(output);
        }
    }
    Some(names)
}

/// Makes a component of a sub-graph read its neighbours by their new ids, and what feeds the sub-graph in
/// place of its inputs. A grouping inside the sub-graph wins over one outside.
fn connect<'n>(
    component: &mut Node,
    inputs_named: &impl Fn(&str) -> Option<&'n [Node]>,
    prefixed: &impl Fn(&str) -> String,
) {
    let Some(inputs) = component.get_mut("inputs") else { return };
    let connected = inputs.items().iter().flat_map(|input| {
        let reading = |name: &str| {
            let mut input = input.clone();
            rename_input(&mut input, &mut |_| Some(name.into()));
            input
        };
        match source_of(input).map(|name| (name, inputs_named(name))) {
            Some((_, Some(outer))) if input.entry("grouping").is_none() => outer.to_vec(),
            Some((_, Some(outer))) => outer.iter().filter_map(source_of).map(reading).collect(),
            Some((name, None)) if name != dead_letter::SOURCE => vec![reading(&prefixed(name))],
            _ => vec![input.clone()],
        }
    });
    *inputs = Node::list(connected.collect(), &inputs.span);
}

/// Makes the paths of a component's code and schemas start from the top file's folder.
fn move_paths(component: &mut Node, folder: &Path) {
    let mut move_path =
        |node: &mut Node| rename(node, &mut |path| Some(normalized(&folder.join(path))));
    for key in ["code", "resources", "jar", "captured"] {
        component.get_mut(key).into_iter().flat_map(Node::items_mut).for_each(&mut move_path);
    }
    crate::schema_files::paths(component).into_iter().for_each(move_path);
}

/// Calls `new_name` on each name of a stream or a component, with whether a test feeds it.
fn rename_references(root: &mut Node, new_name: &impl Fn(&str, bool) -> Option<String>) {
    let read = &mut |name: &str| new_name(name, false);
    for component in components_mut(root) {
        component
            .get_mut("inputs")
            .into_iter()
            .flat_map(Node::items_mut)
            .for_each(|it| rename_input(it, read));
        rename_steps(component, read);
    }
    root.get_mut("output").into_iter().for_each(|it| rename(it, read));
    root.get_mut("streams").into_iter().flat_map(Node::values_mut).for_each(|it| rename(it, read));
    let mut in_part = |part: &mut Node| {
        for key in ["feed", "expect"] {
            for entry in part.get_mut(key).into_iter().flat_map(Node::items_mut) {
                entry.get_mut("from").into_iter().for_each(|it| rename(it, read));
                entry
                    .get_mut("into")
                    .into_iter()
                    .for_each(|it| rename(it, &mut |name| new_name(name, true)));
            }
        }
    };
    for test in root.get_mut("tests").into_iter().flat_map(Node::values_mut) {
        in_part(test);
        test.get_mut("steps").into_iter().flat_map(Node::items_mut).for_each(&mut in_part);
    }
}

type Renaming<'r> = dyn FnMut(&str) -> Option<String> + 'r;

/// The steps of a `pattern` name the inputs that they take tuples from.
fn rename_steps(component: &mut Node, new_name: &mut Renaming<'_>) {
    if component.entry("use").and_then(|(_, it)| it.as_text()) == Some("pattern")
        && let Some(steps) = component.get_mut("with").and_then(|with| with.get_mut("steps"))
    {
        steps.visit(&mut |step| {
            step.get_mut("from").into_iter().for_each(|it| rename(it, new_name))
        });
    }
}

fn rename_input(input: &mut Node, new_name: &mut Renaming<'_>) {
    match input.get_mut("from") {
        Some(from) => rename(from, new_name),
        None => rename(input, new_name),
    }
}

fn rename(node: &mut Node, new_name: &mut Renaming<'_>) {
    if let Some(name) = node.as_text().and_then(new_name) {
        *node = Node::text(&name, &node.span);
    }
}

fn path_of(component: &Node) -> Option<&str> {
    let Shape::Scalar(Value::String(name), _) = &component.entry("use")?.1.shape else {
        return None;
    };
    (name.contains('/') || name.ends_with(".yaml") || name.ends_with(".yml")).then_some(name)
}

fn source_of(input: &Node) -> Option<&str> {
    input.entry("from").map_or(input, |(_, from)| from).as_text()
}

fn sources(component: &Node) -> impl Iterator<Item = &str> {
    component
        .entry("inputs")
        .into_iter()
        .flat_map(|(_, inputs)| inputs.items())
        .filter_map(source_of)
}

fn id_of(stream: &str) -> &str {
    stream.split_once('.').map_or(stream, |(id, _)| id)
}

fn components(root: &Node) -> impl Iterator<Item = &(Key, Node)> {
    SECTIONS
        .into_iter()
        .filter_map(|section| root.entry(section))
        .flat_map(|(_, section)| section.entries())
}

pub fn components_mut(root: &mut Node) -> impl Iterator<Item = &mut Node> {
    let entries =
        if let Shape::Map(entries) = &mut root.shape { &mut entries[..] } else { &mut [] };
    let sections = entries.iter_mut().filter(|(key, _)| SECTIONS.contains(&&*key.name));
    sections.flat_map(|(_, section)| section.values_mut())
}

/// Removes `.` and `..` from a path, so that one file has one name.
pub fn normalized(path: &Path) -> String {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    if plain.as_os_str().is_empty() { ".".into() } else { plain.display().to_string() }
}
