//! Places tasks on workers, and workers in supervisors' slots.

use gale_proto::{Epoch, Plan, PlannedWorker, Topology};

/// The slots of one supervisor that no plan uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vacancy {
    pub supervisor: String,
    pub slots: Vec<u32>,
}

/// `None` if no slot is free. With fewer slots than `workers`, it uses those that there are.
///
/// Tasks are dealt out in turn, so each component, and the whole, is as even as it can be.
pub fn plan(topology: &Topology, mut vacancies: Vec<Vacancy>, epoch: Epoch) -> Option<Plan> {
    let tasks = topology.task_ranges().last()?.end;
    // One slot from each supervisor in turn, the emptiest first, so that a lost machine costs least.
    vacancies.sort_by_key(|vacancy| std::cmp::Reverse(vacancy.slots.len()));
    let rounds = 0..vacancies.first()?.slots.len();
    let slots = rounds.flat_map(|round| {
        vacancies
            .iter()
            .map_while(move |vacancy| Some((&vacancy.supervisor, *vacancy.slots.get(round)?)))
    });
    let slots: Vec<_> = slots.take(topology.workers.min(tasks) as usize).collect();
    let workers = slots.iter().enumerate().map(|(index, &(supervisor, slot))| PlannedWorker {
        supervisor: supervisor.clone(),
        slot,
        tasks: (index as u32..tasks).step_by(slots.len()).collect(),
    });
    Some(Plan { epoch: epoch.0, workers: workers.collect() })
        .filter(|plan| !plan.workers.is_empty())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use gale_proto::Component;

    use super::*;

    fn spread(counts: impl Iterator<Item = usize> + Clone) -> usize {
        counts.clone().max().unwrap() - counts.min().unwrap()
    }

    #[test]
    fn every_task_is_placed_once_and_evenly_on_free_slots() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let component = |_| Component { parallelism: rng.u32(1..9), ..Component::default() };
            let components = (0..=seed % 5).map(component).collect();
            let topology = Topology { components, workers: rng.u32(1..9), ..Topology::default() };
            let vacancy = |name: u64| Vacancy {
                supervisor: name.to_string(),
                slots: (3..rng.u32(3..7)).collect(),
            };
            let vacancies: Vec<Vacancy> = (0..seed % 4).map(vacancy).collect();
            let free: usize = vacancies.iter().map(|vacancy| vacancy.slots.len()).sum();
            let tasks = topology.task_ranges().last().unwrap().end;

            let Some(plan) = plan(&topology, vacancies.clone(), Epoch(7)) else {
                assert_eq!(free, 0, "seed {seed}");
                continue;
            };
            assert_eq!(plan.workers.len(), free.min(topology.workers.min(tasks) as usize));
            let mut placed: Vec<u32> = plan.workers.iter().flat_map(|w| w.tasks.clone()).collect();
            placed.sort_unstable();
            assert_eq!(placed, (0..tasks).collect::<Vec<_>>());
            for range in topology.task_ranges().into_iter().chain(std::iter::once(0..tasks)) {
                let shares = plan
                    .workers
                    .iter()
                    .map(|w| w.tasks.iter().filter(|t| range.contains(t)).count());
                assert!(spread(shares) <= 1, "seed {seed}");
            }
            let slots: BTreeSet<_> = plan.workers.iter().map(|w| (&w.supervisor, w.slot)).collect();
            assert_eq!(slots.len(), plan.workers.len());
            assert!(slots.iter().all(|(name, slot)| {
                vacancies.iter().any(|v| v.supervisor == **name && v.slots.contains(slot))
            }));
            let machines: BTreeSet<_> = slots.iter().map(|(name, _)| name).collect();
            let available = vacancies.iter().filter(|vacancy| !vacancy.slots.is_empty()).count();
            assert_eq!(machines.len(), available.min(plan.workers.len()), "seed {seed}");
        }
    }
}
