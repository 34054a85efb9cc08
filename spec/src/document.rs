//! Reads a topology file, its values files and its sub-graphs into one tree, in which every node has its
//! span in one of those files.

use std::collections::BTreeMap;
use std::path::Path;

use crate::diagnostic::{Diagnostics, Files, Problems};
use crate::subgraphs::Expansion;
use crate::yaml::{self, Key, Node, Shape};
use crate::{Source, mapping, variables};

/// The keys that start with this are free for anchors.
pub const EXTENSION: &str = "x-";

pub fn read(source: &Source, files: &mut Files, problems: &Problems) -> Option<Node> {
    let mut sent =
        |path: &str| source.subgraphs.get(path).cloned().ok_or_else(|| "it was not sent".into());
    read_with(source, &mut sent, files, problems)
}

/// Fills in `source.subgraphs`, which has schema files too.
/// `read_file` gets a path as the command line would give it. Fails only if a
/// file cannot be read, and leaves other mistakes to [`check`](crate::check).
pub fn gather_subgraphs(
    source: &mut Source,
    read_file: impl Fn(&Path) -> Result<String, String>,
) -> Result<(), Diagnostics> {
    let (problems, mut files) = (Problems::default(), Files::default());
    let (mut found, mut has_failed) = (BTreeMap::new(), false);
    let mut read = |path: &str| {
        let text = read_file(Path::new(&beside(&source.name, path)));
        has_failed |= text.is_err();
        found.extend(text.clone().map(|text| (path.to_owned(), text)));
        text
    };
    read_with(source, &mut read, &mut files, &problems);
    source.subgraphs = found;
    if has_failed { Err(problems.into_diagnostics(&source.name, files)) } else { Ok(()) }
}

/// A path that is relative to the folder of `file`.
pub fn beside(file: &str, path: &str) -> String {
    Path::new(file).parent().unwrap_or(Path::new("")).join(path).display().to_string()
}

fn read_with(
    source: &Source,
    read_file: &mut dyn FnMut(&str) -> Result<String, String>,
    files: &mut Files,
    problems: &Problems,
) -> Option<Node> {
    let mut root = read_top_file(source, files, problems)?;
    let is_whole = Expansion::new(&source.name, read_file, files, problems).expand(&mut root);
    (is_whole && crate::schema_files::inline(&mut root, read_file, problems)).then_some(root)
}

/// The topology file with its variables filled in, and its sub-graphs still left out.
pub fn read_top_file(source: &Source, files: &mut Files, problems: &Problems) -> Option<Node> {
    let mut root = parse(&source.name, &source.text, files, problems)?;
    let values = values(source, files, problems);
    variables::substitute(&mut root, values, &source.variables, problems);
    Some(root)
}

/// The entries of the values files, in order.
pub fn values(source: &Source, files: &mut Files, problems: &Problems) -> Vec<(Key, Node)> {
    let mut all = Vec::new();
    for file in &source.values {
        let text = file.text.trim_start_matches('\u{feff}');
        if let Some(root) = yaml::parse_any(files.add(&file.name, text), text, problems).flatten() {
            let entries = mapping::entries(&root, "a values file", problems).iter();
            all.extend(entries.filter(|(key, _)| !key.name.starts_with(EXTENSION)).cloned());
        }
    }
    all
}

/// Parses a topology or a sub-graph, and leaves out the extension keys of its top level and of its
/// components. Their aliases have been copied by then.
pub fn parse(name: &str, text: &str, files: &mut Files, problems: &Problems) -> Option<Node> {
    let text = text.trim_start_matches('\u{feff}');
    let mut root = yaml::parse_from(files.add(name, text), text, problems)?;
    remove_extensions(&mut root);
    for section in ["spouts", "bolts"] {
        root.get_mut(section).into_iter().flat_map(Node::values_mut).for_each(remove_extensions);
    }
    Some(root)
}

fn remove_extensions(node: &mut Node) {
    if let Shape::Map(entries) = &mut node.shape {
        entries.retain(|(key, _)| !key.name.starts_with(EXTENSION));
    }
}
