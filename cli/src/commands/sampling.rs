//! `gale tap` and `gale trace`: print live samples of tuples and of tuple trees.

use std::time::{Duration, Instant};

use gale_formats::printable;
use gale_nimbus::json;
use gale_proto::trace::State;
use gale_proto::{ProbeAnswer, ProbeQuery, Sample, Trace};

use super::TopologyArgs;
use crate::{log, report};

const POLL: Duration = Duration::from_millis(200);
const HINT_AFTER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct TapArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    /// The spout or bolt whose tuples to show
    component: String,
    /// Sample at most about this many tuples a second
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// Stop after this many tuples
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<usize>,
}

#[derive(clap::Args)]
pub struct TraceArgs {
    #[command(flatten)]
    topology: TopologyArgs,
    /// Trace at most about this many tuple trees a second from each spout [default: 1, or 100 with
    /// `--failed`]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    rate: Option<u32>,
    /// Show only the trees in which a tuple failed or is stuck
    #[arg(long)]
    failed: bool,
    /// Stop after this many tuple trees
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<usize>,
}

pub fn tap(TapArgs { topology, component, rate, count }: &TapArgs) -> anyhow::Result<()> {
    let show = |sample: &Sample| {
        if topology.json {
            return format!("{}\n", json::sample(sample));
        }
        let Sample { time, component, task, stream, tuple } = sample;
        let stream = if stream == "default" { String::new() } else { format!(".{stream}") };
        printable(&format!("{:.3} {component}[{task}]{stream} {tuple}", report::time(*time))) + "\n"
    };
    follow(topology, Some(component), *rate, *count, |answer| {
        answer.samples.iter().map(show).collect()
    })
}

pub fn trace(TraceArgs { topology, rate, failed, count }: &TraceArgs) -> anyhow::Result<()> {
    let show = |it: &Trace| {
        if topology.json { format!("{}\n", json::trace(it)) } else { report::trace(it) }
    };
    let went_wrong = |it: &Trace| {
        it.state() == State::Failed || it.spans.iter().any(|it| it.outcome().is_open())
    };
    follow(topology, None, rate.unwrap_or(if *failed { 100 } else { 1 }), *count, |answer| {
        answer.traces.iter().filter(|it| !failed || went_wrong(it)).map(show).collect()
    })
}

/// Polls Nimbus for samples of `component`, or for traces if it is `None`. Tasks sample only while
/// the polling goes on.
fn follow(
    topology: &TopologyArgs,
    component: Option<&String>,
    per_second: u32,
    count: Option<usize>,
    show: impl Fn(&ProbeAnswer) -> Vec<String>,
) -> anyhow::Result<()> {
    let (name, mut left) = (&topology.name, count.unwrap_or(usize::MAX));
    let mut query = ProbeQuery {
        name: name.clone(),
        component: component.cloned().unwrap_or_default(),
        per_second,
        after: None,
    };
    let mut hint_at = Some(Instant::now() + HINT_AFTER);
    topology.nimbus.run(async |client| {
        while left > 0 {
            let answer = client.call(async |mut nimbus| match component {
                Some(_) => nimbus.tap(query.clone()).await,
                None => nimbus.get_traces(query.clone()).await,
            });
            let answer = answer.await?;
            let mut shown = show(&answer);
            hint_at.take_if(|_| !answer.samples.is_empty() || !answer.traces.is_empty());
            if hint_at.take_if(|at| *at <= Instant::now()).is_some() {
                log::say(&format!(
                    "waiting: nothing is being emitted; `gale status {name}` may say why"
                ));
            }
            shown.truncate(left);
            left -= shown.len();
            if !report::print_if_read(shown.concat().as_bytes())? {
                break;
            }
            if answer.has_ended {
                log::say(&format!("{name} has ended"));
                break;
            }
            query.after = Some(answer.cursor);
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    })
}
