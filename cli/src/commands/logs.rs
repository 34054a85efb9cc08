//! `gale logs`: prints or follows the log of a topology's workers.

use gale_formats::printable;
use gale_proto::{LogLine, LogQuery};

use super::TopologyArgs;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    topology: TopologyArgs,
    /// Keep printing new lines as they arrive
    #[arg(short, long)]
    follow: bool,
    /// Begin with only the last N lines
    #[arg(short = 'n', long, value_name = "N")]
    tail: Option<u32>,
}

pub fn execute(Args { topology, follow, tail }: &Args) -> anyhow::Result<()> {
    let mut query =
        LogQuery { name: topology.name.clone(), follow: *follow, after: 0, tail: *tail };
    topology.nimbus.run(async |client| {
        loop {
            let sent = query.clone();
            let mut batches =
                client.call(async |mut nimbus| nimbus.get_logs(sent.clone()).await).await?;
            let status = loop {
                let lines = match batches.message().await {
                    Ok(Some(batch)) => batch.lines,
                    Ok(None) => return Ok(()),
                    Err(status) => break status,
                };
                // A new leader has these lines too, so a retry must ask only for later lines.
                query.after = lines.iter().map(|line| line.time).fold(query.after, i64::max);
                query.tail = None;
                let text: String = lines.iter().map(|line| show(line, topology.json)).collect();
                if !report::print_if_read(text.as_bytes())? {
                    return Ok(());
                }
            };
            client.recover(&status, false)?;
        }
    })
}

fn show(line: &LogLine, json: bool) -> String {
    let LogLine { time, source, text } = line;
    let time = jiff::Timestamp::from_microsecond(*time).unwrap_or_default();
    match json {
        true => format!("{}\n", gale_nimbus::json::log_line(line)),
        false => printable(&format!("{time:.3} {source} {text}")) + "\n",
    }
}
