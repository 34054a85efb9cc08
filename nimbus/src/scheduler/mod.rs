//! Places tasks on workers, and workers on machines. Machines, workers, classes and tasks are all
//! named by their index in the [`Problem`].

mod spread;
#[cfg(test)]
mod tests;
mod workers;

#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// How many workers to use, if there are worker slots for them. More are used only if the tasks
    /// cannot share fewer.
    pub workers: usize,
    pub machines: Vec<Machine>,
    /// The machine of each worker that the topology has now, and may keep.
    pub current_workers: Vec<usize>,
    /// For each class of task, and each machine, whether tasks of the class may run on the machine.
    pub classes: Vec<Vec<bool>>,
    /// The tasks of one component are next to each other.
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub slots: usize,
    /// How many of the worker slots can take a new worker.
    pub free: usize,
    /// Whether a worker was recently lost on the machine, which makes the machine the last choice.
    pub is_suspect: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Task {
    pub component: usize,
    pub class: usize,
    /// Where the task runs now, as an index into [`Problem::current_workers`].
    pub current_worker: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Worker {
    pub machine: usize,
    /// An index into [`Problem::current_workers`], or `None` for a new worker.
    pub current_worker: Option<usize>,
    pub tasks: Vec<u32>,
}

/// Returns workers that each have at least one task. The error is a class that has nowhere to run.
///
/// The tasks of each component, and all tasks together, are spread as evenly as the classes allow.
/// A task moves only to make the spread more even.
pub fn plan(problem: &Problem) -> Result<Vec<Worker>, usize> {
    let mut workers = workers::choose(problem)?;
    for (task, worker) in spread::assign(problem, &workers).into_iter().enumerate() {
        workers[worker].tasks.push(task as u32);
    }
    workers.retain(|worker| !worker.tasks.is_empty());
    Ok(workers)
}
