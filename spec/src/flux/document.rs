//! The sections of a Flux file, merged with those of the files that it includes.

use std::path::Path;

use super::placeholders::Values;
use super::{Findings, folders};
use crate::Source;
use crate::diagnostic::{Files, Problems, Span};
use crate::mapping::{self, Mapping};
use crate::yaml::{Key, Node, Shape};

/// The sections that can hold only Java, with the advice for each.
const JAVA: [(&str, &str); 2] = [
    ("topologySource", "list the topology's `spouts`, `bolts` and `streams` here instead"),
    ("workerHooks", "remove it; a shell component can do such work as it starts"),
];

#[derive(Default)]
pub struct Document {
    /// The start of the file.
    pub span: Span,
    pub name: Option<Node>,
    pub config: Vec<(Key, Node)>,
    pub objects: Vec<Node>,
    pub spouts: Vec<Node>,
    pub bolts: Vec<Node>,
    pub streams: Vec<Node>,
    includes: Vec<Node>,
}

impl Document {
    /// Returns `None` if any file cannot be read, since the topology would then be incomplete.
    pub fn read_with_includes(
        source: &Source,
        values: &mut Values<'_>,
        files: &mut Files,
        findings: &Findings,
    ) -> Option<Self> {
        let problems = &findings.problems;
        let mut read = |name: &str, text: &str| {
            let text = text.strip_prefix('\u{feff}').unwrap_or(text);
            Self::read(&values.parse(files.add(name, text), text, problems)?, problems)
        };
        let (mut document, mut is_whole) = (read(&source.name, &source.text)?, true);
        for include in std::mem::take(&mut document.includes) {
            let found = find(&include, Path::new(&source.name), problems);
            match found.and_then(|(name, text, overrides)| Some((read(&name, &text)?, overrides))) {
                Some((included, overrides)) => document.merge(included, overrides, findings),
                None => is_whole = false,
            }
        }
        is_whole.then_some(document)
    }

    fn read(root: &Node, problems: &Problems) -> Option<Self> {
        let mut file = Mapping::new(root, "a Flux file", problems)?;
        let mut list = |key| file.get(key).map_or(&[][..], Node::items).to_vec();
        let [objects, spouts, bolts, streams, includes] =
            ["components", "spouts", "bolts", "streams", "includes"].map(&mut list);
        for (section, help) in JAVA {
            list(section).iter().for_each(|object| refuse_java(object, help, problems));
        }
        let name = file.name("name").map(|name| Node::text(name.text, &name.span));
        let config = file.get("config").map(|node| mapping::entries(node, "`config`", problems));
        file.finish();
        let (span, config) = (root.span.clone(), config.unwrap_or_default().to_vec());
        Some(Self { span, name, config, objects, spouts, bolts, streams, includes })
    }

    fn merge(&mut self, other: Self, overrides: bool, findings: &Findings) {
        for include in &other.includes {
            findings.note(
                &include.span,
                "as in Flux, an included file's `includes` are not read".into(),
            );
        }
        if overrides || self.name.is_none() {
            self.name = other.name.or(self.name.take());
        }
        merge(&mut self.config, other.config, overrides, |(key, _)| Some(&key.name));
        merge(&mut self.objects, other.objects, overrides, id_of);
        merge(&mut self.spouts, other.spouts, overrides, id_of);
        merge(&mut self.bolts, other.bolts, overrides, id_of);
        self.streams.extend(other.streams);
    }
}

/// Reads an included file. Returns its name, its text, and whether it overrides the including file.
fn find(include: &Node, from: &Path, problems: &Problems) -> Option<(String, String, bool)> {
    let mut keys = Mapping::new(include, "an include", problems)?;
    let [is_resource, overrides] = ["resource", "override"].map(|key| keys.flag(key) == Some(true));
    let file = keys.name("file");
    if keys.lacks("file") {
        problems.add(&include.span, "this include has no `file`", "add `file: path`");
    }
    keys.finish();
    let file = file?;
    let Some(path) = folders::included(from, file.text, is_resource) else {
        let help = match is_resource {
            true => "it is looked for in the project's `src/main/resources`, and beside this file",
            false => "it is looked for from the current folder, and beside this file",
        };
        problems.add(&file.span, format!("there is no file `{}`", file.text), help);
        return None;
    };
    let text = std::fs::read_to_string(&path).inspect_err(|error| {
        problems.add(&file.span, format!("cannot read `{}`: {error}", file.text), "check the file");
    });
    Some((path.display().to_string(), text.ok()?, overrides))
}

fn merge<T>(own: &mut Vec<T>, others: Vec<T>, overrides: bool, name: fn(&T) -> Option<&str>) {
    for other in others {
        match own.iter().position(|it| name(it).is_some() && name(it) == name(&other)) {
            Some(index) if overrides => own[index] = other,
            Some(_) => {}
            None => own.push(other),
        }
    }
}

pub fn id_of(component: &Node) -> Option<&str> {
    let Shape::Scalar(_, id) = &component.entry("id")?.1.shape else { return None };
    Some(id)
}

/// Reports an object that only Java could make, by the name of its class.
pub fn refuse_java(object: &Node, help: &str, problems: &Problems) {
    let help = format!("add `--jar APP.jar`, or {help}");
    match object.entry("className").map(|(_, class)| class) {
        Some(Node { span, shape: Shape::Scalar(_, class) }) => {
            problems.add(span, format!("the Java class `{class}` needs its jar"), help);
        }
        _ => problems.add(&object.span, "this is Java, which needs its jar", help),
    }
}
