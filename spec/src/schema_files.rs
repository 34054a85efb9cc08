//! Replaces the path under a built-in's `schema` by a map from files' names to their text. So the
//! schema is stored with the topology, and no worker needs the file.

use std::path::Path;

use gale_operator::template;

use crate::diagnostic::Problems;
use crate::subgraphs::{components_mut, normalized};
use crate::yaml::Node;

const OPTIONS: [&str; 2] = ["schema", "key_schema"];
const KINDS: [&str; 3] = ["file", "kafka", "mqtt"];

/// A topology is one record in etcd, so its schemas must leave room for the rest.
const MAX_BYTES: usize = 512 << 10;
const MAX_FILES: usize = 100;

type ReadFile<'a> = dyn FnMut(&str) -> Result<String, String> + 'a;

/// The options of this component that name schema files.
pub fn paths(component: &mut Node) -> Vec<&mut Node> {
    let has_schemas = component
        .entry("use")
        .and_then(|(_, it)| it.as_text())
        .is_some_and(|it| KINDS.contains(&it));
    let Some(crate::yaml::Shape::Map(options)) =
        component.get_mut("with").filter(|_| has_schemas).map(|it| &mut it.shape)
    else {
        return Vec::new();
    };
    let named =
        options.iter_mut().filter(|(key, it)| OPTIONS.contains(&&*key.name) && !it.is_null());
    named.map(|(_, node)| node).collect()
}

/// Returns false if a file cannot be read.
pub fn inline(root: &mut Node, read_file: &mut ReadFile<'_>, problems: &Problems) -> bool {
    let mut is_whole = true;
    for node in components_mut(root).flat_map(paths) {
        let Some(path) = node.as_text().map(Path::new) else { continue };
        match gather(path, read_file) {
            Ok(files) => {
                let entry = |(name, text): (String, String)| {
                    Node::text(&template::escape(&text), &node.span).under(&name)
                };
                *node = Node::map(files.into_iter().map(entry).collect(), &node.span);
            }
            Err(message) => {
                let help = "a schema is UTF-8 text; its path starts from the topology file's folder, and an import's from the schema's";
                problems.add(&node.span, message, help);
                is_whole = false;
            }
        }
    }
    is_whole
}

/// The name and text of each file that the schema needs, each after those that it imports.
fn gather(path: &Path, read_file: &mut ReadFile<'_>) -> Result<Vec<(String, String)>, String> {
    let mut read = |path: &Path| {
        let path = normalized(path);
        let text = read_file(&path).map_err(|cause| format!("cannot read {path:.200}: {cause}"))?;
        // Protobuf ends a comment only at a line feed, so it would run on past a carriage return.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok::<_, String>(text)
    };
    let (text, folder) = (read(path)?, path.parent().unwrap_or(Path::new("")));
    // Imports start from the file's folder, or from above the folders that spell its package.
    let package = statements(&text, "package").next().unwrap_or_default().replace('.', "/");
    let levels =
        if folder.ends_with(&package) { Path::new(&package).components().count() } else { 0 };
    let root = folder.ancestors().nth(levels).unwrap_or(folder);
    let name = path.strip_prefix(root).unwrap_or(path).display().to_string();
    let (mut open, mut done) = (vec![(name, text)], Vec::new());
    while let Some((importer, text)) = open.last() {
        let is_new = |name: &&str| {
            !name.starts_with("google/protobuf/")
                && open.iter().chain(&done).all(|it| it.0 != *name)
        };
        let import =
            statements(text, "import").filter_map(|it| it.split(['"', '\'']).nth(1)).find(is_new);
        match import.map(String::from) {
            Some(name) => {
                let text = read(&root.join(&name))
                    .map_err(|why| format!("{importer} imports {name:.200}, and Gale {why}"))?;
                open.push((name, text));
            }
            None => done.extend(open.pop()),
        }
        let bytes: usize = open.iter().chain(&done).map(|it| it.1.len()).sum();
        if open.len() + done.len() > MAX_FILES || bytes > MAX_BYTES {
            return Err(format!("a schema has at most {MAX_FILES} files, and 512KiB in all"));
        }
    }
    Ok(done)
}

/// What follows the keyword in each of Protobuf's statements that begins with it.
fn statements<'a>(text: &'a str, keyword: &'a str) -> impl Iterator<Item = &'a str> {
    let code = text.lines().filter_map(|line| line.split("//").next());
    let statements = code
        .flat_map(|line| line.split_inclusive(';'))
        .filter_map(|it| it.trim().strip_suffix(';'));
    statements
        .filter_map(move |it| {
            it.strip_prefix(keyword).filter(|it| it.starts_with([' ', '\t', '"']))
        })
        .map(str::trim)
}

#[test]
fn line_ends_and_a_byte_order_mark_do_not_change_a_schema() {
    let files = [("b.proto", "message B {}\n"), ("a.proto", "// Why.\nimport \"b.proto\";\n")];
    for end in ["\n", "\r\n", "\r"] {
        let mut read = |path: &str| {
            let (_, text) = files.iter().find(|it| it.0 == path).unwrap();
            Ok(format!("\u{feff}{}", text.replace('\n', end)))
        };
        let expected = files.map(|(name, text)| (name.to_owned(), text.to_owned()));
        assert_eq!(gather(Path::new("a.proto"), &mut read).unwrap(), expected, "{end:?}");
    }
}
