//! What the leader measures of its topologies, and the scaling that follows from it.

use gale_operator::{Catalogue, suggest};
use gale_proto::change_request::Action;
use gale_proto::{ChangeRequest, ProbeAnswer, ProbeQuery, ProbeResults, Rebalance, TaskStatus};

use super::{Cluster, TopologyEntry};
use crate::error::RequestError;
use crate::monitor::{Monitor, Resizing};

impl Cluster {
    /// Resizes the bolts that the last `tick` found to need it, by an ordinary rebalance.
    pub fn autoscale(&mut self, catalogue: &Catalogue) {
        for (name, Resizing { tasks, mut text }) in std::mem::take(&mut self.resizings) {
            let action = Some(Action::Rebalance(Rebalance { workers: None, parallelism: tasks }));
            let request = ChangeRequest {
                name: name.clone(),
                id: fastrand::u64(..),
                action,
                ..ChangeRequest::default()
            };
            if let Err(error) = self.change(request, catalogue) {
                text = format!("{text}; but it cannot, because {error}");
            }
            // This line has a target of its own, since `gale run` hides the rest of Nimbus's log.
            tracing::info!(target: "gale::scaling", task = &*name, "{text}");
            if let Some(TopologyEntry { log, monitor, .. }) = self.topologies.get_mut(&name) {
                log.note(text.clone());
                monitor.note_decision(text, self.now);
            }
        }
    }

    pub fn monitor(&mut self, name: &str) -> Result<&mut Monitor, RequestError> {
        Ok(&mut self.entry_mut(name)?.monitor)
    }

    pub fn tasks(&mut self, name: &str) -> Result<Vec<TaskStatus>, RequestError> {
        let TopologyEntry { lifecycle, monitor, .. } = self.entry_mut(name)?;
        Ok(monitor.tasks(lifecycle))
    }

    pub fn tap(&mut self, query: &ProbeQuery) -> Result<ProbeAnswer, RequestError> {
        let (now, TopologyEntry { lifecycle, monitor, .. }) =
            (self.now, self.entry_mut(&query.name)?);
        let ids = Vec::from_iter(lifecycle.topology().components.iter().map(|it| &*it.id));
        let ProbeQuery { component, per_second, after, .. } = query;
        if !ids.contains(&&**component) {
            let help = suggest(component, &ids);
            return Err(RequestError::NotFound(format!(
                "there is no component `{component}`; {help}"
            )));
        }
        let (cursor, samples) = monitor.probing.tap(component, *per_second, *after, now);
        Ok(ProbeAnswer {
            cursor,
            samples,
            has_ended: lifecycle.record().is_over,
            ..ProbeAnswer::default()
        })
    }

    pub fn trace(&mut self, query: &ProbeQuery) -> Result<ProbeAnswer, RequestError> {
        let (now, TopologyEntry { lifecycle, monitor, .. }) =
            (self.now, self.entry_mut(&query.name)?);
        monitor.probing.advance(lifecycle, now);
        let (cursor, traces) = monitor.probing.trace(query.per_second, query.after, now);
        Ok(ProbeAnswer {
            cursor,
            traces,
            has_ended: lifecycle.record().is_over,
            ..ProbeAnswer::default()
        })
    }

    pub fn handle_findings(&mut self, mut findings: ProbeResults) {
        if let Some(TopologyEntry { lifecycle, monitor, .. }) =
            self.topologies.get_mut(&findings.topology)
        {
            findings.errors.drain(..).for_each(|group| monitor.errors.add(group));
            monitor.probing.add(findings, lifecycle, self.now);
        }
    }

    pub(super) fn review_monitors(&mut self) {
        for (name, TopologyEntry { lifecycle, monitor, .. }) in &mut self.topologies {
            monitor.probing.advance(lifecycle, self.now);
            if lifecycle.has_ended() {
                monitor.reset();
            } else if let Some(resizing) =
                monitor.review(lifecycle, &lifecycle.status(self.now, |_| None), self.now)
            {
                self.resizings.insert(name.clone(), resizing);
            }
        }
    }
}
