//! Keeps etcd from filling with history.
//!
//! A compaction takes the history of every key, whatever its prefix, and so breaks the watches of
//! etcd's other users. By default it is done only while there are none.

use std::time::Duration;

use etcd_client::{Client, Error, GetOptions};
use gale_operator::units::format_size;
use tokio::time::sleep;
use tonic::Code;

use super::Etcd;
use crate::store::StoreError;

/// How often to look at etcd's size when there is no compaction to set the pace.
const SIZE_CHECK: Duration = Duration::from_secs(60);

/// etcd's default quota, which is assumed for releases before 3.6 because they do not report
/// theirs.
const DEFAULT_QUOTA: u64 = 2 << 30;

/// Growth from less than this says nothing of a trend.
const SMALL: u64 = 4 << 20;

const PAGE_KEYS: i64 = 256;

const HELP: &str = "have etcd compact itself with `--auto-compaction-retention`, or give Nimbus \
                    `--etcd-history 1m` if no other user needs more history";

/// When the leader compacts etcd, and how much history it leaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compaction {
    #[default]
    Never,
    /// Only while every key in etcd belongs to some Gale cluster.
    IfUnshared(Duration),
    Always(Duration),
}

impl Etcd {
    /// At each interval, compacts the history up to the revision of the previous interval.
    /// `horizon` is a current revision.
    pub(super) async fn keep_compacting(&self, mut horizon: i64) -> StoreError {
        let compaction = self.settings.compaction;
        let interval = match compaction {
            Compaction::Never => SIZE_CHECK,
            Compaction::IfUnshared(history) | Compaction::Always(history) => history,
        };
        let (mut was_allowed, mut has_warned, mut growth) = (false, false, Growth::default());
        loop {
            let is_allowed = match compaction {
                Compaction::IfUnshared(_) => match self.reason_not_to_compact().await {
                    Ok(Some(why)) => {
                        if !std::mem::replace(&mut has_warned, true) {
                            tracing::warn!(
                                "Nimbus does not compact etcd, because {why}. Unless something else does, \
                                 etcd will fill and refuse writes; {HELP}"
                            );
                        }
                        false
                    }
                    found => found.is_ok(),
                },
                other => other != Compaction::Never,
            };
            has_warned &= !is_allowed;
            // Compaction must be allowed twice in a row, in case another user's keys come and go.
            let compacts = std::mem::replace(&mut was_allowed, is_allowed) && is_allowed;
            horizon = self.compact(compacts.then_some(horizon)).await.unwrap_or(horizon);
            if let Some((used, quota)) = self.usage().await
                && let Some(warning) = growth.review(used, quota, is_allowed)
            {
                tracing::warn!("{warning}; {HELP}");
            }
            sleep(interval).await;
        }
    }

    /// Compacts up to `horizon`, if that is set. Returns the revision that etcd had just before.
    async fn compact(&self, horizon: Option<i64>) -> Result<i64, StoreError> {
        let compact = async |mut client: Client| {
            let latest = client.get(self.key("writes"), None).await?;
            // etcd also refuses if someone else has compacted further, which serves just as well.
            if let Some(horizon) = horizon
                && client.compact(horizon, None).await.is_err_and(|error| is_denied(&error))
            {
                tracing::warn!(
                    "this user may not compact etcd; have etcd do so itself, and give `--etcd-history all`"
                );
            }
            Ok(latest.header().map_or(0, |header| header.revision()))
        };
        self.request(compact).await
    }

    /// Why etcd may have other users, if it may. Other Gale clusters do not count, because they
    /// need no history.
    async fn reason_not_to_compact(&self) -> Result<Option<String>, StoreError> {
        let (mut from, mut prefix) = (vec![0], self.settings.prefix.clone());
        loop {
            let options = GetOptions::new().with_from_key().with_keys_only().with_limit(PAGE_KEYS);
            let list =
                async |mut client: Client| match client.get(from.clone(), Some(options)).await {
                    Err(error) if is_denied(&error) => Ok(None),
                    page => page.map(Some),
                };
            let Some(page) = self.request(list).await? else {
                return Ok(Some("its user may not see whether others have keys there".into()));
            };
            for entry in page.kvs() {
                let key = String::from_utf8_lossy(entry.key());
                match prefix_of(&key) {
                    Some(own) if own == prefix || self.has_cluster_at(own).await? => {
                        prefix = own.into()
                    }
                    _ => return Ok(Some(format!("it has keys of others, such as {key:.100}"))),
                }
                from = [entry.key(), &[0]].concat();
            }
            if !page.more() {
                return Ok(None);
            }
        }
    }

    async fn has_cluster_at(&self, prefix: &str) -> Result<bool, StoreError> {
        let found =
            self.request(async |mut it| it.get(format!("{prefix}writes"), None).await).await?;
        let name = found.kvs().first().and_then(|it| it.value_str().ok()?.split_once(':'));
        Ok(name.is_some_and(|(lease, count)| {
            u64::from_str_radix(lease, 16).is_ok() && count.parse::<u64>().is_ok()
        }))
    }

    /// The bytes that etcd uses, and its quota if it reports one.
    async fn usage(&self) -> Option<(u64, Option<u64>)> {
        // A user without permission to ask for the status must not lose its connection for asking.
        let status = self.request(async |mut it| Ok(it.status().await.ok())).await.ok()??;
        let quota = Some(status.db_size_quota() as u64).filter(|quota| *quota > 0);
        Some((status.raft_used_db_size() as u64, quota))
    }
}

/// Follows etcd's size, to warn before it is full.
#[derive(Default)]
struct Growth {
    /// etcd's size at the first check, or at the last warning.
    noted: Option<u64>,
}

impl Growth {
    /// Returns a warning once etcd is half full. A quota that etcd does not report may be small, so
    /// each doubling of the size is then warned of too.
    fn review(&mut self, used: u64, quota: Option<u64>, is_compacting: bool) -> Option<String> {
        let noted = *self.noted.get_or_insert(used.max(SMALL));
        let has_doubled = quota.is_none() && !is_compacting && used >= 2 * noted;
        if !has_doubled && used < quota.unwrap_or(DEFAULT_QUOTA) / 2 {
            return None;
        }
        self.noted = Some(used);
        let quota = match quota {
            Some(quota) => format_size(quota),
            None => format!("{} by default", format_size(DEFAULT_QUOTA)),
        };
        Some(format!(
            "etcd has grown to {} MiB, and refuses writes at its quota of {quota}",
            used >> 20
        ))
    }
}

/// The prefix of the Gale cluster that would own `key`, if the key looks like one of Gale's.
fn prefix_of(key: &str) -> Option<&str> {
    let entries = ["data/topologies/", "data/progress/", "data/drained/"];
    let entry = entries.iter().find_map(|kind| Some(key.rsplit_once(kind)?.0));
    entry.or(key.strip_suffix("leader")).or(key.strip_suffix("writes"))
}

fn is_denied(error: &Error) -> bool {
    matches!(error, Error::GRpcStatus(status) if status.code() == Code::PermissionDenied)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_is_told_from_half_the_quota_and_at_each_doubling_if_that_is_unknown() {
        let told = |quota: Option<u64>, is_compacting| {
            let mut growth = Growth::default();
            let sizes = [1, 7, 8, 15, 16, 1024, 1025].into_iter();
            Vec::from_iter(
                sizes.filter(|mib| growth.review(mib << 20, quota, is_compacting).is_some()),
            )
        };
        assert_eq!(told(None, false), [8, 16, 1024, 1025]);
        assert_eq!(told(None, true), [1024, 1025]);
        assert_eq!(told(Some(30 << 20), false), [15, 16, 1024, 1025]);
    }
}
