//! The JSON of a cluster and its supervisors.

use std::collections::BTreeMap;

use gale_proto as proto;
use serde::Serialize;

use super::Time;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cluster {
    /// The address of the Nimbus that leads.
    leader: String,
    supervisors: Vec<Supervisor>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Supervisor {
    name: String,
    #[cfg_attr(test, schemars(extend("enum" = ["ready", "draining", "drained", "away"])))]
    state: &'static str,
    /// The release of Gale that the supervisor runs.
    version: String,
    pid: u32,
    /// How many workers the supervisor may run.
    slots: u32,
    /// How many of its worker slots are in use.
    used: u32,
    labels: BTreeMap<String, String>,
    /// When the supervisor was last heard from, if it is not connected.
    away_since: Option<Time>,
}

impl From<&proto::ClusterStatus> for Cluster {
    fn from(cluster: &proto::ClusterStatus) -> Self {
        let supervisors = cluster.supervisors.iter().map(|it| Supervisor {
            name: it.name.clone(),
            state: it.state_name(),
            version: it.version.clone(),
            pid: it.pid,
            slots: it.slots,
            used: it.used,
            labels: it.labels.clone(),
            away_since: it.away_since.map(Time::from_micros),
        });
        Self { leader: cluster.leader.clone(), supervisors: supervisors.collect() }
    }
}
