//! Asks the server, beside the replication connection, where its log ends and whether the tables are
//! still what they were.

use std::convert::Infallible;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gale_operator::Fault;
use tokio::sync::watch;

use super::catalog::{self, Table, cell};
use super::position::Lsn;
use super::reader::Shared;
use super::{Source, slot};

/// This is also how often the watermark of quiet tables moves.
pub const INTERVAL: Duration = Duration::from_millis(250);

/// The tables are looked up again at every so many probes. The log does not say that one was replaced.
const PROBES_PER_LOOKUP: u32 = 16;

const QUERY: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::int8, \
    (pg_current_wal_flush_lsn() - '0/0')::int8, \
    (SELECT (pg_current_wal_lsn() - restart_lsn)::int8 FROM pg_replication_slots WHERE slot_name::text = $1)";

/// All that was committed by `time` is in the log before `lsn`.
#[derive(Clone, Copy)]
pub struct Probe {
    pub time: i64,
    pub lsn: Lsn,
}

pub async fn run(
    mut source: Source,
    (slot, tables): (&str, &[Table]),
    probes: watch::Sender<Option<Probe>>,
    shared: &Shared,
) -> Result<Infallible, Fault> {
    let (session, mut count) = (source.server.connect().await?, 0);
    loop {
        for row in session.query(QUERY, &[slot.into()]).await? {
            probes.send_replace(Some(Probe { time: cell(&row, 0)?, lsn: cell(&row, 1)? }));
            shared.retained_bytes.store(cell::<Option<i64>>(&row, 2)?.unwrap_or(-1), Relaxed);
        }
        count = (count + 1) % PROBES_PER_LOOKUP;
        if count == 0 {
            let now = catalog::find_all(&session, &source.tables).await?;
            let unpublished =
                slot::unpublished(&session, slot::publication_of(&source, slot), &now).await?;
            let altered = now
                .iter()
                .zip(tables)
                .find(|(now, before)| now.layout != before.layout)
                .map(|it| it.0);
            if let Some(table) = altered.or(unpublished.first().copied()) {
                return Err(Fault::Retry(format!(
                    "{} has been altered or replaced, so it is looked up again",
                    table.name
                )));
            }
        }
        tokio::time::sleep(INTERVAL).await;
    }
}
