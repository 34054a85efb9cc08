//! The progress line of `gale run`.

use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;

use gale_proto::{Counters, Status, Topology};
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use crate::log::{self, PROGRESS};

/// A line on standard error with a run's counts. It is drawn only on a terminal.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(topology: &Topology) -> Self {
        let bar = ProgressBar::new_spinner();
        if bar.is_hidden() || log::is_json() || uses_terminal(topology) {
            return Self(ProgressBar::hidden());
        }
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
        bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
        bar.enable_steady_tick(Duration::from_millis(200));
        PROGRESS.set(bar.clone()).ok();
        Self(bar)
    }

    pub fn show(&self, status: &Status, before: &Status) {
        let (now, then) = (spout_totals(status), spout_totals(before));
        let micros = status.elapsed_micros.saturating_sub(before.elapsed_micros);
        // Workers report at different moments, and a rate over a sliver of time is noise.
        if micros < 50_000 && now.emitted > 0 {
            return;
        }
        let rate = now.emitted.saturating_sub(then.emitted) * 1_000_000 / micros.max(1);
        let mut line = format!(
            "{}: {} in, {}/s, {} pending",
            status.state().name(),
            HumanCount(now.emitted),
            HumanCount(rate),
            HumanCount(now.pending)
        );
        let all = status.components.iter().map(|component| component.counts());
        let troubles = [
            ("replayed", all.clone().map(|it| it.replayed).sum()),
            ("dead letters", all.map(|it| it.dead_letters).sum()),
        ];
        for (name, count) in troubles.into_iter().filter(|(_, count)| *count > 0) {
            line += &format!(", {} {name}", HumanCount(count));
        }
        self.0.set_message(line);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn spout_totals(status: &Status) -> Counters {
    let mut totals = Counters::default();
    status.components.iter().filter(|it| it.is_spout).for_each(|spout| totals += spout.counts());
    totals
}

/// Whether the topology reads or writes the terminal, where the progress line would overwrite text.
fn uses_terminal(topology: &Topology) -> bool {
    topology.components.iter().filter(|it| it.code().is_none()).any(|it| {
        let is_terminal = if it.is_spout { stdin().is_terminal() } else { stdout().is_terminal() };
        is_terminal && gale_file::uses_standard_stream(it.source_name(), &it.options)
    })
}
