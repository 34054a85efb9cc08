//! Chooses which workers a topology has.

use std::cmp::Reverse;

use super::{Problem, Worker};

/// First enough workers that every class has one, and then as many more as are wanted.
pub fn choose(problem: &Problem) -> Result<Vec<Worker>, usize> {
    let mut demand = vec![0; problem.classes.len()];
    problem.tasks.iter().for_each(|task| demand[task.class] += 1);
    let mut choice = Choice::new(problem, &demand);

    let mut uncovered: Vec<usize> = (0..demand.len()).filter(|&class| demand[class] > 0).collect();
    uncovered.sort_by_key(|&class| problem.classes[class].iter().filter(|&&may| may).count());
    while let Some(&hardest) = uncovered.first() {
        let covers = |machine: usize| match problem.classes[hardest][machine] {
            true => uncovered.iter().filter(|&&class| problem.classes[class][machine]).count(),
            false => 0,
        };
        let machine = choice.take_best(covers).ok_or(hardest)?;
        uncovered.retain(|&class| !problem.classes[class][machine]);
    }
    while choice.workers.len() < problem.workers.min(problem.tasks.len())
        && choice.take_best(|_| 1).is_some()
    {}
    Ok(choice.workers)
}

struct Choice<'a> {
    problem: &'a Problem,
    workers: Vec<Worker>,
    rooms: Vec<Room>,
}

/// What is left to choose from on one machine.
#[derive(Clone, Default)]
struct Room {
    /// The workers there that have not been chosen, with how many tasks each has. The best is last.
    slots: Vec<(usize, usize)>,
    free: usize,
    chosen: usize,
    /// How many tasks may run there: more workers than that would be idle.
    demand: usize,
}

impl<'a> Choice<'a> {
    fn new(problem: &'a Problem, demand: &[usize]) -> Self {
        let room = |(index, machine): (usize, &super::Machine)| {
            let allowed = problem.classes.iter().zip(demand).filter(|(class, _)| class[index]);
            Room {
                free: machine.free,
                demand: allowed.map(|(_, tasks)| tasks).sum(),
                ..Room::default()
            }
        };
        let mut rooms: Vec<Room> = problem.machines.iter().enumerate().map(room).collect();
        let mut loads = vec![0; problem.slots.len()];
        problem.tasks.iter().filter_map(|task| task.slot).for_each(|slot| loads[slot] += 1);
        for (slot, &machine) in problem.slots.iter().enumerate() {
            rooms[machine].slots.push((loads[slot], slot));
        }
        rooms
            .iter_mut()
            .for_each(|room| room.slots.sort_by_key(|&(load, slot)| (load, Reverse(slot))));
        Self { problem, workers: Vec::new(), rooms }
    }

    /// Of the machines whose `worth` is greatest, and not 0, takes a worker that is there already.
    /// Failing that it takes a slot where the topology has least, so that a lost machine costs
    /// least, and then where the most is free.
    fn take_best(&mut self, worth: impl Fn(usize) -> usize) -> Option<usize> {
        let ranked = self.rooms.iter().zip(&self.problem.machines).enumerate();
        let open = ranked.filter(|(_, (room, _))| {
            room.chosen < room.demand && (room.free > 0 || !room.slots.is_empty())
        });
        let ranks = open.map(|(index, (room, machine))| {
            let kept_tasks = room.slots.last().map(|(load, _)| *load);
            let free_share = room.free * 1000 / machine.slots.max(1);
            (
                worth(index),
                kept_tasks,
                !machine.is_suspect,
                Reverse(room.chosen),
                free_share,
                Reverse(index),
            )
        });
        let (.., Reverse(machine)) = ranks.max().filter(|(worth, ..)| *worth > 0)?;
        let room = &mut self.rooms[machine];
        let slot = room.slots.pop().map(|(_, slot)| slot);
        room.free -= usize::from(slot.is_none());
        room.chosen += 1;
        self.workers.push(Worker { machine, slot, tasks: Vec::new() });
        Some(machine)
    }
}
