//! Reads a multilang component's `shell`, with its `resources`, `limits` and `allow`.

use std::path::Path;

use gale_proto::Shell;
use gale_proto::shell::Home;
use gale_tuple::Value;

use crate::Source;
use crate::diagnostic::Problems;
use crate::keys::{Section, allow, component, limits};
use crate::yaml::{Node, Shape};

/// The default of Storm's `topology.subprocess.timeout.secs`, in microseconds.
const SUBPROCESS_TIMEOUT: u64 = 30_000_000;

const OPERATORS: [&str; 10] = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"];

/// Splits a command that is written as one string into a list of words. Variables are substituted
/// afterwards, so that a variable's value is always one word.
pub fn split_words(command: &mut Node, problems: &Problems) {
    let Shape::Scalar(Value::String(_), line) = &command.shape else { return };
    let (span, words) = (command.span.clone(), shlex::split(line));
    let operator = words.iter().flatten().find(|word| OPERATORS.contains(&word.as_str()));
    if let Some(operator) = operator {
        let message = format!("no shell reads this command, so `{operator}` would mean nothing");
        problems.add(&span, message, "write `[sh, -c, \"the whole line\"]`");
    } else if words.is_none() {
        problems.add(&span, "a quote in this command is never closed", "close it, or write a list");
    }
    let word = |word: String| Node::text(&word, &span);
    command.shape =
        words.map_or(Shape::Invalid, |words| Shape::List(words.into_iter().map(word).collect()));
}

/// In the result, `resources` is still a path. It becomes a hash once the folder is packed.
pub fn read(component: &mut Section<'_>, command: &Node) -> Shell {
    let mut shell = Shell {
        command: words(command, component.problems),
        time_micros: SUBPROCESS_TIMEOUT,
        ..Shell::default()
    };
    shell.line = shlex::try_join(shell.command.iter().map(String::as_str)).unwrap_or_default();
    shell.home =
        component.name(component::RESOURCES).map(|folder| Home::Resources(folder.text.into()));
    let help = "a `shell` command is not sandboxed; remove it";
    if let Some(mut limits) = component.section(component::LIMITS, "`limits`") {
        shell.time_micros = limits.read(limits::TUPLE).unwrap_or(SUBPROCESS_TIMEOUT);
        limits.forbid(limits::MEMORY, "`memory` is for components with `code`", help);
        limits.finish();
    }
    if let Some(mut allow) = component.section(component::ALLOW, "`allow`") {
        shell.env = allow.names(allow::ENV).iter().map(|name| name.text.to_owned()).collect();
        for key in [allow::DIRS, allow::HTTP] {
            allow.forbid(key, &format!("`{}` is for components with `code`", key.name), help);
        }
        allow.finish();
    }
    shell
}

/// Where a command with no `resources` runs: beside the file that declares it.
pub fn default_folder(source: &Source, file: &str) -> String {
    let file = Path::new(&source.folder).join(file);
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
    folder.unwrap_or(Path::new(".")).display().to_string()
}

fn words(command: &Node, problems: &Problems) -> Vec<String> {
    let words = command.items().iter().map(|item| match &item.shape {
        Shape::Scalar(value, text) if *value != Value::Null && !text.contains('\0') => {
            Some(text.clone())
        }
        Shape::Invalid => None,
        _ => {
            problems.add(&item.span, "a word of `shell` has the wrong value", "expected text");
            None
        }
    });
    let words: Vec<Option<String>> = words.collect();
    if words.first().is_none_or(|program| program.as_deref() == Some("")) {
        problems.add(&command.span, "`shell` names no program", "write `[python3, bolt.py]`");
    }
    words.into_iter().flatten().collect()
}
