//! `gale top`: shows live rates and the bottleneck, redrawn each second.

use std::io::{IsTerminal, stdout};
use std::time::Duration;

use gale_nimbus::json;
use gale_proto::{Name, State};
use serde_json::Value;

use crate::client::{Client, NimbusArgs};
use crate::report;

const REFRESH: Duration = Duration::from_secs(1);

/// When printing only once, how many refreshes to wait for the first rates.
const MAX_REFRESHES: usize = 6;

#[derive(clap::Args)]
pub struct Args {
    /// The topology's name [default: every topology, one on each line]
    name: Option<String>,
    /// Show a line for each task instead of each component
    #[arg(long, requires = "name")]
    tasks: bool,
    /// Print once and exit. This is the default when the output is not a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// Print JSON, once
    #[arg(long)]
    json: bool,
}

struct Screen {
    text: String,
    json: Value,
    is_measured: bool,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let is_live = !args.once && !args.json && stdout().is_terminal();
    args.nimbus.run(async |client| {
        for refresh in 0.. {
            let Screen { text, json, is_measured } = look(client, args).await?;
            if is_live {
                draw(&text)?;
            } else if is_measured || refresh >= MAX_REFRESHES {
                return if args.json { report::print_json(&json) } else { report::print(&text) };
            }
            tokio::time::sleep(REFRESH).await;
        }
        Ok(())
    })
}

async fn look(client: &Client, args: &Args) -> anyhow::Result<Screen> {
    let Some(name) = &args.name else {
        let all = client.cluster().await?.topologies;
        let json = all.iter().map(json::listing).collect();
        return Ok(Screen { text: report::overview(&all), json, is_measured: true });
    };
    let status = super::status::fetch(client, name).await?;
    let is_measured = status.diagnosis.is_some() || status.state() != State::Active;
    if !args.tasks {
        return Ok(Screen {
            text: report::top(&status, None),
            json: json::status(&status),
            is_measured,
        });
    }
    let name = Name { name: name.clone() };
    let tasks = client.call(async |mut nimbus| nimbus.get_tasks(name.clone()).await).await?.tasks;
    let json = tasks.iter().map(json::task).collect();
    Ok(Screen { text: report::top(&status, Some(&tasks)), json, is_measured })
}

/// Draws over the previous screen. No terminal mode is changed, so Ctrl-C needs no cleanup.
fn draw(text: &str) -> anyhow::Result<()> {
    const HOME: &str = "\x1b[H";
    const CLEAR_LINE: &str = "\x1b[K";
    const CLEAR_BELOW: &str = "\x1b[J";
    let (height, width) = console::Term::stdout().size();
    let (mut screen, mut room) = (HOME.to_owned(), usize::from(height).saturating_sub(2));
    let notes = text.lines().position(str::is_empty).unwrap_or(0);
    for (shown, line) in text.lines().enumerate() {
        // The notes above the table wrap, and the table's rows are cut.
        let line = &*console::truncate_str(
            line,
            if shown < notes { usize::MAX } else { usize::from(width).saturating_sub(1) },
            "…",
        );
        let rows = console::measure_text_width(line) / usize::from(width.max(1)) + 1;
        let Some(left) = room.checked_sub(rows) else {
            screen += &format!("and {} more lines{CLEAR_LINE}\n", text.lines().count() - shown);
            break;
        };
        (screen, room) = (screen + line + CLEAR_LINE + "\n", left);
    }
    report::print(&(screen + CLEAR_BELOW))
}
