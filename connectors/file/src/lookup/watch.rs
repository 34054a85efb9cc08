//! Loads a table again when its file has changed.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

use gale_operator::Gate;
use tokio::sync::oneshot;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::task::spawn_blocking;
use tracing::{Instrument, Span};

use super::load::load;
use super::settings::Settings;
use super::table::Table;

/// How often the file is checked. A file that is the same at two checks is taken to be complete.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A file's inode, size, modification time and change time. The change time is needed because `cp
/// -p` keeps the modification time.
type Version = (u64, u64, [i64; 4]);

struct Watch {
    settings: Arc<Settings>,
    gate: Gate,
}

/// Loads the table, and then each later version for as long as the receiver lives.
pub async fn open(settings: Arc<Settings>, gate: Gate) -> Result<Receiver<Arc<Table>>, String> {
    let watch = Arc::new(Watch { settings, gate });
    let version = watch.poll_version().await?;
    let (sender, tables) = channel(Arc::new(watch.load().await?));
    tokio::spawn(watch.follow(version, sender).in_current_span());
    Ok(tables)
}

impl Watch {
    fn version(&self) -> Result<Version, String> {
        let file = &self.settings.file;
        let metadata = file
            .metadata(&self.gate)
            .map_err(|error| format!("cannot read {}: {error}", file.path))?;
        Ok((
            metadata.ino(),
            metadata.size(),
            [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()],
        ))
    }

    async fn poll_version(self: &Arc<Self>) -> Result<Version, String> {
        let watch = self.clone();
        spawn_blocking(move || watch.version()).await.map_err(|error| error.to_string())?
    }

    /// Loading stops if the future is dropped, because a process cannot exit while a blocking task
    /// runs.
    async fn load(self: &Arc<Self>) -> Result<Table, String> {
        let (watch, span, (sender, table)) = (self.clone(), Span::current(), oneshot::channel());
        spawn_blocking(move || {
            let table =
                span.in_scope(|| load(&watch.settings, &watch.gate, &|| !sender.is_closed()));
            sender.send(table).ok();
        });
        table.await.map_err(|_| "the thread that loads its table has died")?
    }

    async fn follow(self: Arc<Self>, loaded: Version, sender: Sender<Arc<Table>>) {
        let (mut tried, mut seen) = (Ok(loaded), Ok(loaded));
        while tokio::time::timeout(POLL_INTERVAL, sender.closed()).await.is_err() {
            let now = self.poll_version().await;
            if std::mem::replace(&mut seen, now.clone()) != now || now == tried {
                continue;
            }
            let table = match &now {
                Ok(_) => tokio::select! {
                    table = self.load() => table,
                    () = sender.closed() => return,
                },
                Err(error) => Err(error.clone()),
            };
            if self.poll_version().await != now {
                continue;
            }
            tried = now;
            match table {
                Ok(table) => {
                    sender.send_replace(table.into());
                    tracing::info!("{} has changed, and is loaded again", self.settings.file.path);
                }
                Err(error) => {
                    tracing::warn!("`lookup` goes on with the table that it has: {error}")
                }
            }
        }
    }
}
