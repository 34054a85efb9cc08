//! The text that `gale trace` prints for one tuple tree.

use gale_formats::printable;
use gale_operator::units::format_micros;
use gale_proto::Trace;
use gale_proto::span::Outcome;

use super::counted;
use super::table::table;

const TUPLE_CHARS: usize = 60;
const ROWS: usize = 40;

/// One row for each span, indented under its parent, and then the errors.
pub fn trace(trace: &Trace) -> String {
    let (mut depths, mut errors) = (Vec::new(), String::new());
    let is_shown = choose(trace);
    let rows = trace.spans.iter().zip(&is_shown).filter_map(|(span, is_shown)| {
        let depth = span.parent.and_then(|it| depths.get(it as usize)).map_or(0, |above| above + 1);
        depths.push(depth);
        is_shown.then_some(())?;
        let task = format!("{}[{}]", span.component, span.task);
        let error = span.error.iter().flat_map(|it| it.lines()).map(printable).collect::<Vec<_>>();
        if !error.is_empty() {
            errors += &format!("stopped at {task}: {}\n", error.join("\n    "));
        }
        let time =
            |text: String| if span.outcome() == Outcome::Emitted { String::new() } else { text };
        let unseen =
            (span.unseen > 0).then(|| format!(", {} not seen", counted(span.unseen, "descendant")));
        Some(vec![
            "  ".repeat(depth) + &task,
            span.worker.clone(),
            time(format_micros(trace.wait_of(span) as f64)),
            time(format_micros(span.spent() as f64)),
            time(span.batch.to_string()),
            span.outcome().name().to_owned() + &unseen.unwrap_or_default(),
            match span.tuple.chars().count() {
                ..=TUPLE_CHARS => span.tuple.clone(),
                _ => format!("{:.TUPLE_CHARS$}…", span.tuple),
            },
        ])
    });
    let rows = table(&["task", "worker", "waited", "spent", "batch", "outcome", "tuple"], rows);
    let hidden = is_shown.iter().filter(|is_shown| !**is_shown).count() as u64;
    let more = if hidden > 0 {
        format!("and {}; `--json` has all\n", counted(hidden, "other"))
    } else {
        String::new()
    };
    let began = super::time(trace.began());
    let replay = if trace.spans.iter().any(|span| span.is_replay) { ", a replay" } else { "" };
    let (id, state, time) =
        (trace.id, trace.state().name(), format_micros(trace.duration() as f64));
    format!("trace {id:012x} at {began:.3}{replay}: {state} after {time}\n{rows}{more}{errors}\n")
}

/// Which spans to show: the first [`ROWS`], and the first [`ROWS`] that failed or are still open,
/// with their ancestors.
fn choose(trace: &Trace) -> Vec<bool> {
    let mut is_shown = Vec::from_iter((0..trace.spans.len()).map(|index| index < ROWS));
    let all = trace.spans.iter().enumerate();
    for (index, _) in
        all.filter(|(_, it)| it.outcome().is_failure() || it.outcome().is_open()).take(ROWS)
    {
        let parent =
            |at: &usize| trace.spans.get(*at)?.parent.map(|it| it as usize).filter(|it| it < at);
        std::iter::successors(Some(index), parent).for_each(|at| is_shown[at] = true);
    }
    is_shown
}
