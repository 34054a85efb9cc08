//! Shares tasks among workers that have been chosen.

use std::ops::Range;

use super::{Problem, Worker};

/// Returns each task's worker. Every task starts where it runs now, or else on the worker with the
/// fewest tasks. Then tasks move from the fullest workers to the emptiest: first within each
/// component, and then over all.
pub fn assign(problem: &Problem, workers: &[Worker]) -> Vec<usize> {
    let mut worker_in = vec![None; problem.current_workers.len()];
    for (index, worker) in workers.iter().enumerate() {
        worker
            .current_worker
            .into_iter()
            .for_each(|current_worker| worker_in[current_worker] = Some(index));
    }
    let homes = problem.tasks.iter().map(|task| worker_in[task.current_worker?]).collect();
    let mut spread = Spread { problem, workers, homes, held: vec![Vec::new(); workers.len()] };
    for task in 0..problem.tasks.len() {
        spread.homes[task] = spread.homes[task].filter(|&home| spread.may_run(task, home));
        spread.homes[task].into_iter().for_each(|home| spread.held[home].push(task));
    }
    let mut start = 0;
    for component in problem.tasks.chunk_by(|a, b| a.component == b.component) {
        spread.place_component(start..start + component.len());
        start += component.len();
    }
    spread.level(0..start, &mut spread.held.iter().map(Vec::len).collect::<Vec<_>>());

    let mut assigned = vec![0; start];
    for (worker, tasks) in spread.held.iter().enumerate() {
        tasks.iter().for_each(|&task| assigned[task] = worker);
    }
    assigned
}

struct Spread<'a> {
    problem: &'a Problem,
    workers: &'a [Worker],
    /// For each task, the worker that it would stay on if nothing moved it.
    homes: Vec<Option<usize>>,
    /// Each worker's tasks.
    held: Vec<Vec<usize>>,
}

impl Spread<'_> {
    fn may_run(&self, task: usize, worker: usize) -> bool {
        self.problem.classes[self.problem.tasks[task].class][self.workers[worker].machine]
    }

    /// Places and levels the tasks of one component.
    fn place_component(&mut self, tasks: Range<usize>) {
        let mut counts = vec![0; self.workers.len()];
        self.homes[tasks.clone()].iter().flatten().for_each(|&home| counts[home] += 1);
        for task in tasks.clone().filter(|&task| self.homes[task].is_none()) {
            let allowed = (0..counts.len()).filter(|&worker| self.may_run(task, worker));
            let least = allowed.min_by_key(|&worker| (counts[worker], self.held[worker].len()));
            // The workers were chosen so that every task may run on at least one.
            let worker = least.unwrap_or_default();
            counts[worker] += 1;
            self.held[worker].push(task);
        }
        self.level(tasks, &mut counts);
    }

    /// Moves some of `tasks` until the workers' `counts` of those tasks differ by one at most, or
    /// no task can move.
    fn level(&mut self, tasks: Range<usize>, counts: &mut [usize]) {
        let mut is_stuck = vec![false; counts.len()];
        loop {
            let load = |worker: &usize| (counts[*worker], self.held[*worker].len());
            let Some(from) = (0..counts.len()).filter(|&it| !is_stuck[it]).max_by_key(load) else {
                return;
            };
            let mut emptier: Vec<usize> =
                (0..counts.len()).filter(|&to| counts[to] + 1 < counts[from]).collect();
            if emptier.is_empty() {
                return;
            }
            emptier.sort_by_key(load);
            match emptier.into_iter().find_map(|to| Some((to, self.movable(&tasks, from, to)?))) {
                Some((to, place)) => {
                    let task = self.held[from].remove(place);
                    self.held[to].push(task);
                    (counts[from], counts[to]) = (counts[from] - 1, counts[to] + 1);
                }
                None => is_stuck[from] = true,
            }
        }
    }

    /// Picks a task to move from the worker `from` to the worker `to`, and returns its index in
    /// `held[from]`. The move must leave the task's component no less even. The best task is one
    /// that runs on `to` now, and the next best is one that is moving anyway.
    fn movable(&self, tasks: &Range<usize>, from: usize, to: usize) -> Option<usize> {
        let component = |task: usize| self.problem.tasks[task].component;
        let count = |worker: usize, like: usize| {
            self.held[worker].iter().filter(|&&task| component(task) == component(like)).count()
        };
        // The surplus is counted once for each run of one component's tasks, since a worker may
        // have thousands of tasks.
        let mut known = None;
        let mut has_surplus = |task: usize| {
            known.take_if(|(last, _)| *last != component(task));
            known.get_or_insert_with(|| (component(task), count(from, task) > count(to, task))).1
        };
        let candidates = self.held[from].iter().enumerate().filter(|&(_, &task)| {
            tasks.contains(&task) && self.may_run(task, to) && has_surplus(task)
        });
        let best = candidates.max_by_key(|&(_, &task)| {
            (self.homes[task] == Some(to), self.homes[task] != Some(from), task)
        });
        best.map(|(place, _)| place)
    }
}
