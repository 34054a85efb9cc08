//! The text that `history` prints, and what a change says of state, of a rewind and of a rollback.

use gale_formats::printable;
use gale_proto::{History, Preview};

use super::table::table;
use super::{size, time};

pub fn history(History { versions, checkpoints, bytes }: &History) -> String {
    let when = |micros: u64| format!("{:.0}", time(micros));
    let versions =
        versions.iter().map(|it| vec![it.number.to_string(), when(it.time), it.changes.join("; ")]);
    let kept = checkpoints.iter().map(|it| {
        let before =
            if it.before.is_empty() { String::new() } else { format!("before {}", it.before) };
        vec![it.id.to_string(), when(it.time), it.version.to_string(), before]
    });
    let kept = match checkpoints.len() {
        0 => "no older checkpoint is kept\n".into(),
        _ => format!(
            "{}\nthese checkpoints add {} to storage\n",
            table(&["checkpoint", "time", "version", ""], kept),
            size(*bytes)
        ),
    };
    format!("{}\n{kept}", table(&["version", "time", "changes"], versions))
}

/// Where a change would go back to, and what it would do to each bolt's state and to each sink.
pub fn effects(preview: &Preview) -> String {
    let rewind = preview
        .rewinds_to
        .iter()
        .map(|it| format!("it goes back to checkpoint {}, of {:.0}", it.id, time(it.time)));
    let rollback =
        preview.rolls_back_to.iter().map(|number| format!("it goes back to version {number}"));
    let sinks = preview.sinks.iter().map(|(id, fate)| format!("`{id}` {fate}"));
    let lines =
        rewind.chain(rollback).chain(gale_nimbus::state_report(&preview.state)).chain(sinks);
    lines.map(|line| printable(&line) + "\n").collect()
}

/// What is worth saying of a change that has been made without a dry run.
pub fn notes(preview: &Preview) -> impl Iterator<Item = String> {
    let migrated =
        preview.state.iter().filter(|it| !it.kept.is_empty() && preview.rewinds_to.is_none());
    let empty = migrated.flat_map(|it| {
        it.empty.iter().map(|what| format!("note: `{}` starts empty: {what}", it.bolt))
    });
    preview
        .rolls_back_to
        .map(|number| format!("it is back at version {number}"))
        .into_iter()
        .chain(empty)
}
