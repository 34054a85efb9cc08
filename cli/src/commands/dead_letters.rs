use anyhow::anyhow;
use gale_connectors::{JsonLines, Writer};
use gale_operator::dead_letter;
use gale_proto::{Name, transport};
use gale_tuple::{Reader, Row};

use super::TopologyArgs;
use crate::{log, report};

/// Prints JSON Lines, with or without `--json`.
pub fn execute(args: &TopologyArgs) -> anyhow::Result<()> {
    let (name, mut writer) =
        (Name { name: args.name.clone() }, JsonLines::new(&[dead_letter::input()]));
    args.nimbus.run(async |client| {
        let mut batches =
            client.call(async |mut it| it.get_dead_letters(name.clone()).await).await?;
        let mut count = 0;
        while let Some(batch) =
            batches.message().await.map_err(|it| anyhow!(transport::cause(&it)))?
        {
            let (mut rows, mut text) = (Reader::new(&batch.rows), Vec::new());
            while !rows.rest().is_empty() {
                writer.write(0, Row(rows.skip()?), &mut text).map_err(|error| anyhow!(error))?;
                count += 1;
            }
            if !report::print_if_read(&text)? {
                return Ok(());
            }
        }
        if !args.json {
            log::say(&format!(
                "{} has {} parked",
                args.name,
                report::counted(count, "dead letter")
            ));
        }
        Ok(())
    })
}
