//! Turns a cluster into entries of the store, and loads it from them.

use std::collections::BTreeMap;

use gale_proto::{DrainRecord, ProgressRecord, SupervisorRecord, TopologyRecord};
use gale_storage::record::{self, RecordError};

use super::{Cluster, STARTUP_GRACE, TopologyEntry};
use crate::lifecycle::{EntryId, History, Lifecycle};
use crate::store::{StoreError, Write};

/// The version of every kind of record in the store. Version 2 only adds checkpoints' lists, whose
/// blobs an earlier release would take for garbage.
const VERSION: u16 = 2;

const MAX_WRITES: usize = 100;

const TOPOLOGIES: &str = "topologies/";
const PROGRESS: &str = "progress/";
const KEPT: &str = "kept/";
const VERSIONS: &str = "versions/";
const DRAINED: &str = "drained/";
const SUPERVISORS: &str = "supervisors/";

impl Cluster {
    /// Rebuilds the cluster from the store's entries. A damaged record fails its own topology and
    /// no other. A record from a later release is an error, since to act without it would stop
    /// workers that are doing nothing wrong.
    pub fn load(entries: Vec<(String, Vec<u8>)>, wall: u64) -> Result<Self, StoreError> {
        let (mut cluster, entries) = (Self::default(), BTreeMap::from_iter(entries));
        cluster.now.wall = wall;
        for (key, value) in &entries {
            if let Some(name) = key.strip_prefix(DRAINED) {
                cluster.supervisors.set_drained(name, true);
            }
            if let Some(name) = key.strip_prefix(SUPERVISORS) {
                // A record that cannot be read is written again when its supervisor connects.
                cluster.registry.0.insert(name.into(), decode(key, value).unwrap_or_default());
            }
            let Some(name) = key.strip_prefix(TOPOLOGIES) else { continue };
            let progress_key = format!("{PROGRESS}{name}");
            let progress = entries.get(&progress_key).map_or(&[][..], |value| value);
            let records = decode::<TopologyRecord>(key, value).and_then(|record| {
                Ok((record, decode::<ProgressRecord>(&progress_key, progress)?))
            });
            let lifecycle = match records {
                Ok((record, progress)) => {
                    let history = History::load(
                        load_all(&entries, KEPT, name)?,
                        load_all(&entries, VERSIONS, name)?,
                    );
                    Lifecycle::load(record, progress, history, cluster.now)
                }
                Err((RecordError::Damaged, message)) => Lifecycle::damaged(name, message),
                Err((RecordError::TooNew { .. }, message)) => {
                    return Err(StoreError::Broken(message));
                }
            };
            if !lifecycle.has_ended() {
                cluster.startup_grace_until = STARTUP_GRACE;
            }
            cluster
                .topologies
                .insert(name.into(), TopologyEntry { lifecycle, ..TopologyEntry::default() });
        }
        Ok(cluster)
    }

    /// Returns the transactions that store what has changed, and whether supervisors and workers
    /// must be notified. Progress alone is saved once a second, and at each checkpoint.
    pub fn take_writes(&mut self) -> (Vec<Vec<Write>>, bool) {
        let is_review_due = std::mem::take(&mut self.is_review_due);
        let mut must_notify = std::mem::take(&mut self.must_notify) || !self.writes.is_empty();
        // etcd refuses a transaction that has one key twice, or more than 128 of them.
        let writes = Vec::from_iter(BTreeMap::from_iter(self.writes.drain(..)));
        let (removals, others): (Vec<_>, Vec<_>) = writes
            .into_iter()
            .partition(|(key, _)| key.starts_with(TOPOLOGIES) || key.starts_with(PROGRESS));
        let mut transactions = Vec::from_iter(others.chunks(MAX_WRITES).map(<[_]>::to_vec));
        transactions.push(removals);
        let mut last = Vec::new();
        for (name, TopologyEntry { lifecycle, log, monitor, stored_version, announced_version }) in
            &mut self.topologies
        {
            for event in lifecycle.events.drain(..) {
                tracing::info!(task = &**name, "{event}");
                log.note(event);
            }
            for warning in lifecycle.warnings.drain(..) {
                tracing::warn!(task = &**name, "{warning}");
                log.note(format!("warning: {warning}"));
            }
            let has_changed =
                std::mem::replace(stored_version, lifecycle.version()) != lifecycle.version();
            let (has_checkpoint_changes, must_store) = lifecycle.take_checkpoint_changes();
            let has_probe_changes =
                std::mem::replace(announced_version, monitor.probing.version) != *announced_version;
            must_notify |= has_changed || has_checkpoint_changes || has_probe_changes;
            // The records may name an entry of the history, so it is stored before them and deleted after.
            let (puts, deletions): (Vec<_>, Vec<_>) = history_writes(name, &mut lifecycle.history)
                .partition(|(_, value)| value.is_some());
            transactions.extend(puts.into_iter().map(|put| vec![put]));
            last.extend(deletions.chunks(MAX_WRITES).map(<[_]>::to_vec));
            if lifecycle.is_damaged() || !(has_changed || is_review_due || must_store) {
                continue;
            }
            let decisions = has_changed.then(|| record::encode(VERSION, lifecycle.record()));
            let progress = lifecycle.take_progress().map(|it| record::encode(VERSION, it));
            let writes = [(TOPOLOGIES, decisions), (PROGRESS, progress)].into_iter();
            let writes = writes.filter(|(_, value)| value.is_some());
            transactions
                .push(writes.map(|(kind, value)| (format!("{kind}{name}"), value)).collect());
        }
        transactions.append(&mut last);
        transactions.retain(|writes| !writes.is_empty());
        (transactions, must_notify)
    }

    pub(super) fn delete_topology(&mut self, name: &str) {
        for TopologyEntry { lifecycle, .. } in self.topologies.remove(name).iter() {
            self.writes.extend(lifecycle.history.ids().map(|id| (history_key(name, id), None)));
        }
        self.writes.extend([TOPOLOGIES, PROGRESS].map(|kind| (format!("{kind}{name}"), None)));
    }

    pub(super) fn store_supervisor(&mut self, name: &str, known: Option<&SupervisorRecord>) {
        let value = known.map(|it| record::encode(VERSION, it));
        self.writes.push((format!("{SUPERVISORS}{name}"), value));
    }

    pub(super) fn store_drained(&mut self, supervisor: &str, is_drained: bool) {
        let value = is_drained.then(|| record::encode(VERSION, &DrainRecord {}));
        self.writes.push((format!("{DRAINED}{supervisor}"), value));
    }
}

fn history_key(name: &str, id: EntryId) -> String {
    match id {
        EntryId::Checkpoint(id) => format!("{KEPT}{name}/{id}"),
        EntryId::Version(number) => format!("{VERSIONS}{name}/{number}"),
    }
}

fn history_writes(name: &str, history: &mut History) -> impl Iterator<Item = Write> {
    history.take_changed().into_iter().map(move |id| {
        let value = match id {
            EntryId::Checkpoint(id) => history.checkpoint(id).map(|it| record::encode(VERSION, it)),
            EntryId::Version(number) => {
                history.version(number).map(|it| record::encode(VERSION, it))
            }
        };
        (history_key(name, id), value)
    })
}

/// The entries of one kind in a topology's history. The topology can do without one that is damaged.
fn load_all<M: prost::Message + Default>(
    entries: &BTreeMap<String, Vec<u8>>,
    kind: &str,
    name: &str,
) -> Result<Vec<M>, StoreError> {
    let (prefix, mut all) = (format!("{kind}{name}/"), Vec::new());
    for (key, value) in
        entries.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix))
    {
        match decode(key, value) {
            Ok(entry) => all.push(entry),
            Err((RecordError::Damaged, message)) => tracing::warn!("{message}"),
            Err((RecordError::TooNew { .. }, message)) => return Err(StoreError::Broken(message)),
        }
    }
    Ok(all)
}

fn decode<M: prost::Message + Default>(
    key: &str,
    value: &[u8],
) -> Result<M, (RecordError, String)> {
    record::decode(VERSION, value).map_err(|error| {
        let message = format!("cannot read `{key}` in Nimbus's store: {error}");
        (error, message)
    })
}
