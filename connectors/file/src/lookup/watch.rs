//! Loads a table again when its file has changed.

use std::sync::Arc;

use gale_operator::{Fault, Gate};
use tokio::sync::oneshot;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::task::spawn_blocking;
use tracing::{Instrument, Span};

use super::load::load;
use super::settings::Settings;
use super::table::Table;

use crate::spout::position::entry::FileId;

/// A file that has the same version at two checks is taken to be complete.
type Version = (FileId, u64);

struct Watch {
    settings: Arc<Settings>,
    gate: Gate,
}

/// Loads the table, and then each later version for as long as the receiver lives.
pub async fn open(settings: Arc<Settings>, gate: Gate) -> Result<Receiver<Arc<Table>>, Fault> {
    let watch = Arc::new(Watch { settings, gate });
    let version = watch.poll_version().await?;
    let (sender, tables) = channel(Arc::new(watch.load().await?));
    tokio::spawn(watch.follow(version, sender).in_current_span());
    Ok(tables)
}

impl Watch {
    async fn poll_version(self: &Arc<Self>) -> Result<Version, Fault> {
        let watch = self.clone();
        crate::store::off_thread(move || watch.settings.file.version(&watch.gate)).await
    }

    /// Loading stops if the future is dropped, because a process cannot exit while a blocking task
    /// runs.
    async fn load(self: &Arc<Self>) -> Result<Table, Fault> {
        let (watch, span, (sender, table)) = (self.clone(), Span::current(), oneshot::channel());
        spawn_blocking(move || {
            let table =
                span.in_scope(|| load(&watch.settings, &watch.gate, &|| !sender.is_closed()));
            sender.send(table).ok();
        });
        table.await.map_err(|_| Fault::Fatal("the thread that loads its table has died".into()))?
    }

    async fn follow(self: Arc<Self>, loaded: Version, sender: Sender<Arc<Table>>) {
        let (mut tried, mut seen) = (Ok(loaded), Ok(loaded));
        while tokio::time::timeout(self.settings.file.poll_interval(), sender.closed())
            .await
            .is_err()
        {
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
            // A version that an outage kept from loading is tried again.
            if now.is_err() || !matches!(table, Err(Fault::Retry(_))) {
                tried = now;
            }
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
