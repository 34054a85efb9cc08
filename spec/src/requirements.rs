//! Works out what each task needs from its machine: files, environment variables, hosts, and
//! permission to run `shell`. The scheduler places a task only where those are allowed.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use gale_operator::{Description, template};
use gale_proto::need::Kind;
use gale_proto::shell::Home;
use gale_proto::{Need, TaskNeed};
use glob::{MatchOptions, Pattern};

use crate::component::ComponentDraft;
use crate::diagnostic::Problems;

pub fn record(
    draft: &mut ComponentDraft<'_>,
    found: &Description,
    folder: &str,
    problems: &Problems,
) {
    if found.reads_stdin && !folder.is_empty() {
        let (span, help) =
            (draft.locate(&["with", "path"], false), "give a file, or use `gale run`");
        problems.add(&span, "a topology on a cluster has no standard input", help);
    }
    let need = |kind: Kind, name: &str, task| {
        let is_relative =
            matches!(kind, Kind::Read | Kind::Write | Kind::Folder) && !name.starts_with('/');
        let folder = if is_relative { folder.into() } else { String::new() };
        TaskNeed { need: Some(Need { kind: kind.into(), name: name.into(), folder }), task }
    };
    let variables: BTreeSet<&str> = draft.options.iter().flat_map(template::env_names).collect();
    let mut needs: Vec<_> = variables.into_iter().map(|name| need(Kind::Env, name, None)).collect();
    needs.extend(found.files.iter().map(|file| {
        need(if file.writes { Kind::Write } else { Kind::Read }, &file.path, Some(file.task))
    }));
    if let Some(code) = draft.component.code() {
        needs.extend(code.dirs.iter().map(|dir| need(Kind::Folder, &template::escape(dir), None)));
        needs.extend(code.env.iter().map(|name| need(Kind::OptionalEnv, name, None)));
        needs.extend(code.http.iter().map(|hosts| need(Kind::Net, hosts, None)));
    }
    if let Some(shell) = draft.component.shell() {
        let folder = match &shell.home {
            Some(Home::Folder(folder)) => folder.clone(),
            _ => String::new(),
        };
        let name = if shell.java.is_some() { "`java`" } else { "`shell`" };
        let permission = Need { kind: Kind::Shell.into(), name: name.into(), folder };
        // The permission for `shell` comes first, so that a refusal names `--allow-shell`, without
        // which no other flag would help.
        needs.insert(0, TaskNeed { need: Some(permission), task: None });
        needs.extend(shell.env.iter().map(|name| need(Kind::OptionalEnv, name, None)));
    }
    draft.component.needs = needs;
    let start = std::path::absolute(Path::new(".").join(folder)).unwrap_or_default();
    let start = PathBuf::from(Pattern::escape(&start.to_string_lossy()));
    let whole =
        |pattern| Pattern::new(PathBuf::from_iter(start.join(pattern).components()).to_str()?).ok();
    draft.patterns = found.patterns.iter().filter_map(whole).collect();
}

/// Refuses a component that would write a file that another component reads or writes.
pub fn check_files(drafts: &[ComponentDraft<'_>], order: &[usize], problems: &Problems) {
    let mut first_user = HashMap::new();
    for draft in order.iter().map(|&index| &drafts[index]) {
        let files =
            draft.component.needs().filter(|it| matches!(it.kind(), Kind::Read | Kind::Write));
        for file in files {
            let writes = file.kind() == Kind::Write;
            let (first, first_writes) =
                *first_user.entry(identity(file)).or_insert((draft.id(), writes));
            let reader = drafts.iter().find(|it| writes && is_read_by(it, file));
            let (first, first_writes) = reader.map_or((first, first_writes), |it| (it.id(), false));
            if first != draft.id() && (writes || first_writes) {
                let verb = if first_writes { "writes" } else { "reads" };
                let message =
                    format!("`{}` would write the file that `{first}` {verb}", draft.id());
                let span = draft.locate(&["with", "path"], false);
                problems.add(&span, message, "give it a file of its own");
            }
        }
    }
}

fn is_read_by(reader: &ComponentDraft<'_>, file: &Need) -> bool {
    let options = MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let path = std::path::absolute(Path::new(&file.folder).join(&file.name)).unwrap_or_default();
    reader.patterns.iter().any(|pattern| pattern.matches_path_with(&path, options))
}

/// The canonical path of a file, or its absolute path if it does not exist on this machine.
fn identity(file: &Need) -> PathBuf {
    let path = Path::new(&file.folder).join(&file.name);
    path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
}
