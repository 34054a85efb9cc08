//! One task of `lookup`. It matches each tuple at once if the table is in memory, or else after a
//! scan of the table on disk.

use std::future::pending;
use std::sync::Arc;

use gale_operator::{Bolt, Fault, Inputs, Output, async_trait, key};
use gale_tuple::abi::Action;
use tokio::sync::watch::Receiver;

use super::disk_join::DiskJoin;
use super::matches::{Candidates, Matches};
use super::settings::{Duplicates, Settings};
use super::table::Table;

/// The most memory for waiting tuples, as [`DiskJoin`] counts it. This is just under what the
/// engine lets a bolt hold without tracking.
const MAX_WAITING_BYTES: usize = 60 << 20;

pub struct LookupBolt {
    settings: Arc<Settings>,
    table: Arc<Table>,
    tables: Receiver<Arc<Table>>,
    disk_join: DiskJoin,
    /// A tuple whose matches did not fit in one call. The tuple is older than all those in
    /// `disk_join`.
    unfinished: Option<Matches<'static>>,
    /// Whether a flush stopped early because its output was full.
    is_flushing: bool,
    key: Vec<u8>,
    block: Vec<u8>,
}

fn lost(error: impl std::fmt::Display) -> Fault {
    Fault::Fatal(format!("cannot read its copy of the table: {error}"))
}

/// Reads the block with this index into `bytes`, on a thread that may wait for the disk.
async fn read(table: &Arc<Table>, block: usize, bytes: &mut Vec<u8>) -> Result<(), Fault> {
    let (table, mut buffer) = (table.clone(), std::mem::take(bytes));
    let read = move || table.read(table.blocks[block].clone(), &mut buffer).map(|()| buffer);
    *bytes = tokio::task::spawn_blocking(read).await.map_err(lost)?.map_err(lost)?;
    Ok(())
}

impl LookupBolt {
    pub fn new(settings: Arc<Settings>, tables: Receiver<Arc<Table>>) -> Self {
        let table = tables.borrow().clone();
        let disk_join = DiskJoin::new(settings.memory / 8, settings.duplicates == Duplicates::All);
        let (unfinished, is_flushing, key, block) = Default::default();
        Self { settings, table, tables, disk_join, unfinished, is_flushing, key, block }
    }

    fn is_over(&self, most: usize) -> bool {
        self.unfinished.is_some() || self.disk_join.bytes > most
    }

    fn is_outdated(&self) -> bool {
        !Arc::ptr_eq(&self.tables.borrow(), &self.table)
    }

    /// Emits the matches of the tuples that have met every block, or if there are none scans one
    /// block.
    async fn step(&mut self, out: &mut Output) -> Result<(), Fault> {
        let (blocks, mut has_emitted) = (self.table.blocks.len(), false);
        while !out.is_full()
            && let Some(mut matches) =
                self.unfinished.take().or_else(|| self.disk_join.pop_finished(blocks))
        {
            has_emitted = true;
            if let Some((block, bytes)) = matches.next_block() {
                read(&self.table, block, bytes).await?;
            }
            if !matches.proceed((&self.settings, &self.table), &mut self.key, out).map_err(lost)? {
                self.unfinished = Some(matches);
                break;
            }
        }
        if !has_emitted && !out.is_full() && self.disk_join.bytes > 0 {
            read(&self.table, self.disk_join.next_block(blocks), &mut self.block).await?;
            self.disk_join.scan(&self.block, blocks);
        }
        Ok(())
    }

    /// Works until the waiting tuples take at most `most` bytes or `out` is full. Returns whether
    /// they now fit.
    async fn make_room(&mut self, most: usize, out: &mut Output) -> Result<bool, Fault> {
        while self.is_over(most) && !out.is_full() {
            self.step(out).await?;
        }
        Ok(!self.is_over(most))
    }
}

#[async_trait]
impl Bolt for LookupBolt {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        if self.is_outdated() {
            // Waiting tuples finish with the version of the table that they began with.
            if !self.make_room(0, out).await? {
                out.taken = Some(0);
                return Ok(());
            }
            self.table = self.tables.borrow().clone();
        }
        let room = MAX_WAITING_BYTES.min(self.settings.memory / 4);
        for (index, (id, _, row)) in inputs.iter().enumerate() {
            if (self.is_over(room) && !self.make_room(room, out).await?) || out.is_full() {
                out.taken = Some(index);
                break;
            }
            let hash = key::hash(row.0, &self.settings.by);
            if self.table.is_in_memory() {
                let mut matches =
                    Matches::at_once(id, row.0, Candidates::Indexed(self.table.find(hash)));
                if !matches
                    .proceed((&self.settings, &self.table), &mut self.key, out)
                    .map_err(lost)?
                {
                    self.unfinished = Some(matches.hold(out));
                }
            } else {
                self.disk_join.admit(id, row.0, hash);
                out.actions.push(Action::Hold(id));
            }
        }
        Ok(())
    }

    /// Also returns when the table has a new version, so that an idle task releases the old one.
    async fn ready(&mut self) {
        while !self.is_over(0) && !self.is_outdated() {
            if self.tables.changed().await.is_err() {
                pending().await
            }
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.is_flushing { self.flush(out).await } else { self.step(out).await }?;
        if !self.is_over(0) {
            self.table = self.tables.borrow().clone();
        }
        Ok(())
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.is_flushing = !self.make_room(0, out).await?;
        out.has_more = self.is_flushing;
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        !self.table.is_in_memory()
    }
}
