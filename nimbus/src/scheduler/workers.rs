//! Chooses which workers a topology has.

use std::cmp::Reverse;

use super::{Problem, Worker};

/// Chooses enough workers that every class can run somewhere, and then as many more as are wanted.
/// The error is a class that has nowhere to run.
pub fn choose(problem: &Problem) -> Result<Vec<Worker>, usize> {
    let mut eligible_tasks = vec![0; problem.classes.len()];
    problem.tasks.iter().for_each(|task| eligible_tasks[task.class] += 1);
    let mut selection = Selection::new(problem, &eligible_tasks);

    let mut uncovered: Vec<usize> =
        (0..eligible_tasks.len()).filter(|&class| eligible_tasks[class] > 0).collect();
    uncovered.sort_by_key(|&class| problem.classes[class].iter().filter(|&&may| may).count());
    while let Some(&hardest) = uncovered.first() {
        let covers = |machine: usize| match problem.classes[hardest][machine] {
            true => uncovered.iter().filter(|&&class| problem.classes[class][machine]).count(),
            false => 0,
        };
        let machine = selection.take_best(covers).ok_or(hardest)?;
        uncovered.retain(|&class| !problem.classes[class][machine]);
    }
    while selection.workers.len() < problem.workers.min(problem.tasks.len())
        && selection.take_best(|_| 1).is_some()
    {}
    Ok(selection.workers)
}

struct Selection<'a> {
    problem: &'a Problem,
    workers: Vec<Worker>,
    capacities: Vec<Capacity>,
}

/// What is left to choose from on one machine.
#[derive(Clone, Default)]
struct Capacity {
    /// The current workers on the machine that have not been chosen, each as its number of tasks
    /// and its index. The best is last.
    current_workers: Vec<(usize, usize)>,
    free: usize,
    chosen: usize,
    /// How many tasks may run on the machine. Any workers beyond that number would be idle.
    eligible_tasks: usize,
}

impl<'a> Selection<'a> {
    fn new(problem: &'a Problem, eligible_tasks: &[usize]) -> Self {
        let capacity = |(index, machine): (usize, &super::Machine)| {
            let allowed =
                problem.classes.iter().zip(eligible_tasks).filter(|(class, _)| class[index]);
            Capacity {
                free: machine.free,
                eligible_tasks: allowed.map(|(_, tasks)| tasks).sum(),
                ..Capacity::default()
            }
        };
        let mut capacities: Vec<Capacity> =
            problem.machines.iter().enumerate().map(capacity).collect();
        let mut loads = vec![0; problem.current_workers.len()];
        problem
            .tasks
            .iter()
            .filter_map(|task| task.current_worker)
            .for_each(|current_worker| loads[current_worker] += 1);
        for (current_worker, &machine) in problem.current_workers.iter().enumerate() {
            capacities[machine].current_workers.push((loads[current_worker], current_worker));
        }
        capacities.iter_mut().for_each(|capacity| {
            capacity
                .current_workers
                .sort_by_key(|&(load, current_worker)| (load, Reverse(current_worker)))
        });
        Self { problem, workers: Vec::new(), capacities }
    }

    /// Chooses one more worker, among the machines whose `worth` is greatest and not 0, and returns
    /// its machine. A worker that is already running is best. Failing that, a free worker slot is
    /// taken on the machine where the topology has the fewest workers, so that losing a machine
    /// costs least, and then on the machine with the most free slots.
    fn take_best(&mut self, worth: impl Fn(usize) -> usize) -> Option<usize> {
        let ranked = self.capacities.iter().zip(&self.problem.machines).enumerate();
        let open = ranked.filter(|(_, (capacity, _))| {
            capacity.chosen < capacity.eligible_tasks
                && (capacity.free > 0 || !capacity.current_workers.is_empty())
        });
        let ranks = open.map(|(index, (capacity, machine))| {
            let kept_tasks = capacity.current_workers.last().map(|(load, _)| *load);
            let free_share = capacity.free * 1000 / machine.slots.max(1);
            (
                worth(index),
                kept_tasks,
                !machine.is_suspect,
                Reverse(capacity.chosen),
                free_share,
                Reverse(index),
            )
        });
        let (.., Reverse(machine)) = ranks.max().filter(|(worth, ..)| *worth > 0)?;
        let capacity = &mut self.capacities[machine];
        let current_worker =
            capacity.current_workers.pop().map(|(_, current_worker)| current_worker);
        capacity.free -= usize::from(current_worker.is_none());
        capacity.chosen += 1;
        self.workers.push(Worker { machine, current_worker, tasks: Vec::new() });
        Some(machine)
    }
}
