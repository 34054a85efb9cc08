//! Every topology and supervisor that Nimbus knows. A decision is stored before anyone sees it.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use gale_proto::{Assignment, Assignments, Epoch, Offer, Submission, Topology, TopologyRecord};
use gale_storage::record;

use crate::lifecycle::Lifecycle;
use crate::scheduler::{self, Vacancy};
use crate::store::{Revision, Store, StoreError};

/// The version of a stored [`TopologyRecord`].
const RECORD_VERSION: u16 = 1;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("there is no topology `{0}`")]
    NotFound(String),
    #[error("the topology `{0}` is already running")]
    AlreadyRunning(String),
    #[error("cannot read what is stored for `{0}`: {1}")]
    Record(String, record::RecordError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct Cluster {
    store: Box<dyn Store>,
    /// Each supervisor's number of slots.
    supervisors: BTreeMap<String, u32>,
    topologies: BTreeMap<String, Stored>,
}

struct Stored {
    lifecycle: Lifecycle,
    revision: Revision,
}

impl Cluster {
    pub fn new(store: Box<dyn Store>) -> Self {
        Self { store, supervisors: BTreeMap::new(), topologies: BTreeMap::new() }
    }

    pub fn topology(&self, name: &str) -> Option<&Lifecycle> {
        self.topologies.get(name).map(|stored| &stored.lifecycle)
    }

    pub async fn submit(
        &mut self,
        submission: Submission,
        topology: Topology,
    ) -> Result<(), ClusterError> {
        let name = topology.name.clone();
        let earlier = self.store.get(&key(&name)).await?;
        if let Some(entry) = &earlier {
            let earlier = record::decode::<TopologyRecord>(RECORD_VERSION, &entry.value);
            let has_ended = earlier
                .map_err(|error| ClusterError::Record(name.clone(), error))?
                .state()
                .has_ended();
            if !has_ended || self.topology(&name).is_some_and(|known| !known.is_over()) {
                return Err(ClusterError::AlreadyRunning(name));
            }
        }
        self.save(name, Lifecycle::new(submission, topology), earlier.map(|entry| entry.revision))
            .await?;
        self.schedule().await
    }

    pub async fn offer(&mut self, offer: Offer) -> Result<(), ClusterError> {
        self.supervisors.insert(offer.supervisor, offer.slots);
        self.schedule().await
    }

    /// Changes a topology, unless the change matters and cannot be stored.
    pub async fn update(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Lifecycle, Instant),
    ) -> Result<(), ClusterError> {
        self.apply(name, change).await?;
        self.schedule().await
    }

    pub fn assignments(&self, supervisor: &str) -> Assignments {
        let mut workers = Vec::new();
        for (name, stored) in &self.topologies {
            let Some(plan) = stored.lifecycle.live_plan() else { continue };
            let own =
                (0..).zip(&plan.workers).filter(|(_, planned)| planned.supervisor == supervisor);
            workers.extend(own.map(|(worker, _)| Assignment {
                topology: name.clone(),
                epoch: plan.epoch,
                worker,
            }));
        }
        Assignments { workers }
    }

    async fn apply(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Lifecycle, Instant),
    ) -> Result<(), ClusterError> {
        let stored =
            self.topologies.get_mut(name).ok_or_else(|| ClusterError::NotFound(name.into()))?;
        let mut changed = stored.lifecycle.clone();
        change(&mut changed, Instant::now());
        if changed.version() == stored.lifecycle.version() {
            stored.lifecycle = changed;
            return Ok(());
        }
        let revision = stored.revision;
        self.save(name.to_owned(), changed, Some(revision)).await
    }

    async fn save(
        &mut self,
        name: String,
        lifecycle: Lifecycle,
        replaces: Option<Revision>,
    ) -> Result<(), ClusterError> {
        let value = record::encode(RECORD_VERSION, &lifecycle.record());
        let revision = self.store.put(&key(&name), value, replaces).await?;
        self.topologies.insert(name, Stored { lifecycle, revision });
        Ok(())
    }

    /// Plans each topology that is waiting, while slots last.
    async fn schedule(&mut self) -> Result<(), ClusterError> {
        while let Some((name, stored)) =
            self.topologies.iter().find(|(_, stored)| stored.lifecycle.needs_plan())
        {
            // The record's revision only grows, even when a name is submitted again.
            let epoch = Epoch(stored.revision.0);
            let Some(plan) = scheduler::plan(stored.lifecycle.topology(), self.vacancies(), epoch)
            else {
                break;
            };
            self.apply(&name.clone(), |lifecycle, _| lifecycle.place(plan)).await?;
        }
        Ok(())
    }

    fn vacancies(&self) -> Vec<Vacancy> {
        let plans = self.topologies.values().filter_map(|stored| stored.lifecycle.live_plan());
        let used: HashSet<(&String, u32)> = plans
            .flat_map(|plan| &plan.workers)
            .map(|worker| (&worker.supervisor, worker.slot))
            .collect();
        let vacancy = |(supervisor, &slots): (&String, &u32)| Vacancy {
            supervisor: supervisor.clone(),
            slots: (0..slots).filter(|&slot| !used.contains(&(supervisor, slot))).collect(),
        };
        self.supervisors.iter().map(vacancy).collect()
    }
}

fn key(name: &str) -> String {
    format!("topologies/{name}")
}

#[cfg(test)]
mod tests {
    use gale_proto::{Component, State};

    use super::*;
    use crate::EmbeddedStore;

    async fn submit(cluster: &mut Cluster, name: &str) -> Result<(), ClusterError> {
        let components = vec![Component { parallelism: 2, ..Component::default() }];
        let topology =
            Topology { name: name.into(), workers: 1, components, ..Topology::default() };
        cluster.submit(Submission::default(), topology).await
    }

    #[tokio::test]
    async fn a_topology_waits_for_a_slot_and_each_plan_has_a_later_epoch() {
        let mut cluster = Cluster::new(Box::new(EmbeddedStore::in_memory().unwrap()));
        submit(&mut cluster, "a").await.unwrap();
        cluster.offer(Offer { supervisor: "one".into(), slots: 1 }).await.unwrap();
        submit(&mut cluster, "b").await.unwrap();
        assert!(matches!(submit(&mut cluster, "a").await, Err(ClusterError::AlreadyRunning(_))));

        let mut seen = Vec::new();
        for round in 0..3 {
            let [worker] = cluster.assignments("one").workers.try_into().unwrap();
            cluster
                .update(&worker.topology, |lifecycle, now| lifecycle.lose(&worker, now))
                .await
                .unwrap();
            if round == 0 {
                submit(&mut cluster, "a").await.unwrap();
            }
            seen.push(worker);
        }
        assert_eq!(seen.iter().map(|worker| &*worker.topology).collect::<String>(), "aba");
        assert!(seen[2].epoch > seen[0].epoch);

        let stored = cluster.store.get("topologies/a").await.unwrap().unwrap();
        let stored: TopologyRecord = record::decode(RECORD_VERSION, &stored.value).unwrap();
        assert_eq!((stored.state(), stored.plan.unwrap().epoch), (State::Failed, seen[2].epoch));
    }
}
