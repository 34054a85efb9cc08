//! Finds a bolt that gives no results although no task is busy: its watermark stands still, or its
//! inputs are late.

use gale_operator::units::format_micros;
use gale_proto::diagnosis::Cause;
use gale_proto::{Diagnosis, EventTime, SplitStatus, Status, Topology, component};

use super::bottleneck::HELD_BACK;
use super::percent;
use crate::monitor::rates::{ComponentRates, TopologyRates};

/// A split must be silent for this many microseconds, beyond any `idle`, to be diagnosed.
const SILENCE: u64 = 10_000_000;

/// A bolt is diagnosed once this share of its inputs is late.
const LATE: f64 = 0.2;

/// A watermark this many microseconds ahead of the clock has been pushed there by bad data.
const FAR_AHEAD: i64 = 60_000_000;

/// A split, with what is known of its spout.
#[derive(Clone, Copy)]
struct Source<'a> {
    spout: &'a str,
    /// A built-in spout tells its splits apart by itself.
    is_built_in: bool,
    rule: &'a EventTime,
    measured: &'a ComponentRates,
    split: &'a SplitStatus,
}

pub fn find(topology: &Topology, status: &Status, rates: &TopologyRates) -> Option<Diagnosis> {
    let all = || topology.components.iter().zip(&status.components).zip(&rates.components);
    let mut spouts = Vec::new();
    for ((spout, status), measured) in all() {
        let Some(rule) = spout.event_time.as_ref().filter(|it| it.lag_micros.is_some()) else {
            continue;
        };
        let is_built_in = matches!(spout.source, Some(component::Source::BuiltIn(_)));
        let source = |split| Source { spout: &spout.id, is_built_in, rule, measured, split };
        let readers = topology.downstream_of(std::slice::from_ref(&spout.id));
        spouts.push((readers, Vec::from_iter(status.splits().iter().map(source))));
    }
    all().filter(|((it, _), _)| it.is_stateful).find_map(|((bolt, own), measured)| {
        let upstream = spouts.iter().filter(|(readers, _)| readers.contains(&*bolt.id));
        let sources = Vec::from_iter(upstream.flat_map(|(_, sources)| sources.iter().copied()));
        let has_watermark = own.activity.as_ref()?.watermark.as_ref()?.time.is_some();
        let waits = !has_watermark || measured.tasks.iter().any(|it| it.totals.awaits_watermark);
        late(&status.name, &bolt.id, measured, &sources, rates.wall)
            .or_else(|| silent(&bolt.id, &sources).filter(|_| waits))
    })
}

fn silent(bolt: &str, sources: &[Source<'_>]) -> Option<Diagnosis> {
    let Source { spout, rule, measured, split, .. } =
        *sources.iter().min_by_key(|it| (it.split.is_idle, it.split.watermark))?;
    // If the split that is furthest behind is idle then all splits are, and any of them may move
    // the watermark.
    let silence = match split.is_idle {
        true if sources.iter().any(|it| it.rule.advances_on_idle) => return None,
        true => sources.iter().map(|it| it.split.silent_micros).min()?,
        false => split.silent_micros,
    };
    let is_held_back = measured.tasks.iter().any(|task| task.load.blocked > HELD_BACK);
    if is_held_back || silence < SILENCE.saturating_add(rule.idle_micros.unwrap_or(0)) {
        return None;
    }
    let help = match (split.is_idle, split.is_caught_up) {
        (true, _) => format!(
            "Every split is idle. To close its last windows by the clock, set `on_idle: advance` \
             under the `event_time` of `{spout}`."
        ),
        (false, true) => format!(
            "Look at what writes to it. To go on without a silent split, set `idle` under the \
             `event_time` of `{spout}`."
        ),
        (false, false) => "Its source does not say that it has nothing more, so look at the \
                           server and at the spout's last error."
            .into(),
    };
    let (name, seconds) = (&split.name, silence / 1_000_000);
    let since =
        if split.watermark.is_some() { "has been silent for" } else { "has had no tuple in" };
    let text =
        format!("`{bolt}` waits for its watermark, because {name} {since} {seconds} s. {help}");
    Some(named(Cause::SilentSplit, bolt, Some(split), text))
}

fn late(
    topology: &str,
    bolt: &str,
    measured: &ComponentRates,
    sources: &[Source<'_>],
    wall: u64,
) -> Option<Diagnosis> {
    let load = measured.load()?;
    let share = Some(load.late / load.received).filter(|share| *share >= LATE)?.min(1.0);
    let worst =
        sources.iter().max_by_key(|it| (it.split.late_by_micros, -it.split.watermark.unwrap_or(0)));
    let mut commands = Vec::new();
    let why = match worst.map(|it| (it, &it.split.name, it.spout, it.split.late_by_micros)) {
        None => String::new(),
        Some((source, name, spout, Some(_)))
            if source.split.watermark > Some(wall as i64 + FAR_AHEAD) =>
        {
            commands.push(format!("gale reset-watermark {topology} {spout}"));
            format!(" The watermark of {name} is ahead of the clock, so it needs a reset.")
        }
        Some((source, name, spout, Some(micros))) => format!(
            " Tuples of {name} come {} behind its latest time, and `lag` allows {}. Raise `lag` \
             under the `event_time` of `{spout}`{}.",
            format_micros(micros as f64),
            format_micros(source.rule.lag_micros.unwrap_or(0) as f64),
            match source.is_built_in {
                true => "",
                false => ", or name the field that tells its sources apart under `split`",
            }
        ),
        Some((_, name, spout, None)) => format!(
            " The watermark has gone on without {name}, as it does while a split is idle. Raise \
             `idle` or `lag` under the `event_time` of `{spout}`."
        ),
    };
    let text = format!(
        "{} of the inputs of `{bolt}` are late, and count in no result.{why}",
        percent(share)
    );
    Some(Diagnosis { commands, ..named(Cause::Late, bolt, worst.map(|it| it.split), text) })
}

fn named(cause: Cause, bolt: &str, split: Option<&SplitStatus>, text: String) -> Diagnosis {
    let (component, split) = (Some(bolt.into()), split.map(|it| it.name.clone()));
    Diagnosis { cause: cause.into(), component, split, text, ..Diagnosis::default() }
}
