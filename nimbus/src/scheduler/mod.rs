//! Places tasks on workers, and workers on machines. Everything here is named by its index.

mod spread;
#[cfg(test)]
mod tests;
mod workers;

#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// How many to use if there are slots. More are used only if the tasks cannot share fewer.
    pub workers: usize,
    pub machines: Vec<Machine>,
    /// The machine of each worker that the topology has now, and may keep.
    pub current_workers: Vec<usize>,
    /// For each class of task, and each machine, whether it may run there.
    pub classes: Vec<Vec<bool>>,
    /// Those of one component are next to each other.
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub slots: usize,
    /// How many of them can take a new worker.
    pub free: usize,
    /// Whether a worker was lately lost there. It is then the last choice.
    pub is_suspect: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub component: usize,
    pub class: usize,
    /// Where it runs now.
    pub current_worker: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    pub machine: usize,
    /// `None` for a new one.
    pub current_worker: Option<usize>,
    pub tasks: Vec<u32>,
}

/// Gives workers that each have a task, or else a class that has nowhere to run.
///
/// Each component, and the whole, is spread as evenly as the classes allow, and a task moves only
/// for the sake of that.
pub fn plan(problem: &Problem) -> Result<Vec<Worker>, usize> {
    let mut workers = workers::choose(problem)?;
    for (task, worker) in spread::assign(problem, &workers).into_iter().enumerate() {
        workers[worker].tasks.push(task as u32);
    }
    workers.retain(|worker| !worker.tasks.is_empty());
    Ok(workers)
}
