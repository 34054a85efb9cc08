//! Translates Storm's Flux files into Gale topologies.
//!
//! The translation is a tree whose nodes keep their spans in the Flux file. It is checked like any
//! topology before it is printed, so that diagnostics point into the Flux file.

mod classes;
mod components;
mod config;
mod cycles;
mod document;
mod folders;
mod kafka;
mod kafka_properties;
mod objects;
mod placeholders;
mod print;
mod properties;
mod secrets;
mod streams;

use std::cell::RefCell;
use std::path::Path;

use gale_operator::{Catalogue, Role};
pub use properties::read_properties;

use self::document::Document;
use self::objects::Objects;
use self::placeholders::Values;
use crate::diagnostic::{Files, Problems, Span};
use crate::yaml::{self, Node, Shape};
use crate::{Diagnostics, Modules, Source};

pub struct Translation {
    /// A topology file, whose paths are relative to the Flux file's folder.
    pub text: String,
    /// A note, with its file and line, for each setting that has no effect in Gale.
    pub notes: Vec<String>,
}

/// Collects the mistakes and the notes of each step.
#[derive(Default)]
struct Findings {
    problems: Problems,
    notes: RefCell<Vec<(Span, String)>>,
}

impl Findings {
    fn note(&self, span: &Span, note: String) {
        self.notes.borrow_mut().push((span.clone(), note));
    }
}

/// Tells the two formats apart: Flux has lists of components, where Gale has maps by id.
pub fn is_flux(text: &str) -> bool {
    let masked = placeholders::mask(text.trim_start_matches('\u{feff}')).text;
    let Some(root) = yaml::parse(&masked, &Problems::default()) else {
        return text.contains("className:");
    };
    let sections = ["spouts", "bolts"].map(|key| root.entry(key).map(|(_, node)| node));
    if sections.iter().flatten().any(|section| matches!(section.shape, Shape::Map(_))) {
        return false;
    }
    let mut items = sections.iter().flatten().flat_map(|section| section.items());
    items.any(|item| item.entry("className").is_some())
        || ["streams", "includes", "topologySource"].iter().any(|key| root.entry(key).is_some())
}

/// Translates a Flux file. This reads the files that `source` includes, and the environment.
pub fn translate(
    source: &Source,
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
) -> Result<Translation, Diagnostics> {
    let (findings, mut files) = (Findings::default(), Files::default());
    let mut values = Values::new(source);
    let document = Document::read_with_includes(source, &mut values, &mut files, &findings);
    let tree = document.map(|document| {
        values.report_unused(&document.span, &findings.problems);
        topology(&document, Path::new(&source.name), &findings)
    });
    // The checks of a Gale topology would report the same mistakes again, in other words.
    let tree = tree.filter(|_| findings.problems.is_empty());
    let plain = Source { variables: Default::default(), ..source.clone() };
    let tree = tree.filter(|tree| {
        let mut tree = tree.clone();
        crate::variables::substitute(&mut tree, Vec::new(), &plain.variables, &findings.problems);
        crate::check_tree(&tree, (&plain, &files), catalogue, modules, &findings.problems);
        findings.problems.is_empty()
    });
    let Some(tree) = tree else {
        return Err(findings.problems.into_diagnostics(&source.name, files));
    };
    let mut notes = findings.notes.into_inner();
    notes.sort_by_key(|(span, _)| span.start);
    notes.dedup();
    let notes = notes.iter().map(|(span, note)| format!("{}: {note}", files.place(span)));
    Ok(Translation { text: print::topology(&tree), notes: notes.collect() })
}

fn topology(document: &Document, file: &Path, findings: &Findings) -> Node {
    let (mut settings, shared) = config::of_topology(&document.config, findings);
    let resources = folders::resources(file);
    let objects = Objects::new(&document.objects);
    let read = |nodes: &[Node], role| -> Vec<_> {
        let read =
            |node| components::read(node, role, &shared, resources.as_deref(), &objects, findings);
        nodes.iter().filter_map(read).collect()
    };
    let mut all = read(&document.spouts, Role::Spout);
    all.extend(read(&document.bolts, Role::Bolt));
    objects.refuse_unused(&findings.problems);
    streams::connect(&document.streams, &mut all, &findings.problems);

    let mut entries: Vec<_> = document.name.iter().map(|name| name.clone().under("name")).collect();
    entries.append(&mut settings);
    for (section, role) in [("spouts", Role::Spout), ("bolts", Role::Bolt)] {
        let members = all.iter().filter(|it| it.role == role).map(components::Component::to_entry);
        entries.push(Node::map(members.collect(), &document.span).under(section));
    }
    let mut root = Node::map(entries, &document.span);
    secrets::make_templates(&mut root, false, findings);
    root
}
