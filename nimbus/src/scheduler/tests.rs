//! Checks that plans are valid and even, and move few tasks, on seeded random problems.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

fn machine(slots: usize) -> Machine {
    Machine { slots, free: slots, is_suspect: false }
}

/// A problem in which any task may run anywhere.
fn problem(workers: usize, slots: &[usize], parallelism: &[usize]) -> Problem {
    let tasks = parallelism
        .iter()
        .enumerate()
        .flat_map(|(component, &count)| vec![Task { component, ..Task::default() }; count]);
    Problem {
        workers,
        machines: slots.iter().copied().map(machine).collect(),
        current_workers: Vec::new(),
        classes: vec![vec![true; slots.len()]],
        tasks: tasks.collect(),
    }
}

fn random_problem(rng: &mut Rng) -> Problem {
    let slots: Vec<usize> = (0..rng.usize(1..6)).map(|_| rng.usize(1..4)).collect();
    let parallelism: Vec<usize> = (0..rng.usize(1..6)).map(|_| rng.usize(1..12)).collect();
    problem(rng.usize(1..9), &slots, &parallelism)
}

/// Makes `workers` the ones that the topology has now.
fn run(problem: &mut Problem, workers: &[Worker]) {
    problem.current_workers = workers.iter().map(|worker| worker.machine).collect();
    problem.tasks.iter_mut().for_each(|task| task.current_worker = None);
    for (current_worker, worker) in workers.iter().enumerate() {
        problem.machines[worker.machine].free -= usize::from(worker.current_worker.is_none());
        worker
            .tasks
            .iter()
            .for_each(|&task| problem.tasks[task as usize].current_worker = Some(current_worker));
    }
}

fn moves(problem: &Problem, workers: &[Worker]) -> usize {
    let moved = |worker: &Worker| {
        let slots = worker.tasks.iter().map(|&task| problem.tasks[task as usize].current_worker);
        slots
            .filter(|current_worker| {
                current_worker.is_some() && *current_worker != worker.current_worker
            })
            .count()
    };
    workers.iter().map(moved).sum()
}

fn assert_sound(problem: &Problem, workers: &[Worker]) {
    let mut placed: Vec<u32> = workers.iter().flat_map(|worker| worker.tasks.clone()).collect();
    placed.sort_unstable();
    assert_eq!(placed, Vec::from_iter(0..problem.tasks.len() as u32));
    for worker in workers {
        let mut classes = worker.tasks.iter().map(|&task| problem.tasks[task as usize].class);
        assert!(classes.all(|class| problem.classes[class][worker.machine]));
    }
    for (index, machine) in problem.machines.iter().enumerate() {
        let new = workers
            .iter()
            .filter(|worker| worker.machine == index && worker.current_worker.is_none());
        assert!(new.count() <= machine.free);
    }
}

fn assert_even(problem: &Problem, workers: &[Worker]) {
    let components: BTreeSet<usize> = problem.tasks.iter().map(|task| task.component).collect();
    for wanted in components.into_iter().map(Some).chain([None]) {
        let is_wanted =
            |task: &&u32| wanted.is_none_or(|it| problem.tasks[**task as usize].component == it);
        let counts = workers.iter().map(|worker| worker.tasks.iter().filter(is_wanted).count());
        assert!(counts.clone().max().unwrap() - counts.min().unwrap() <= 1, "{workers:?}");
    }
}

#[test]
fn a_first_plan_is_even_and_uses_as_many_machines_as_it_can() {
    for seed in 0..500 {
        let problem = random_problem(&mut Rng::with_seed(seed));
        let workers = plan(&problem).unwrap();
        let slots: usize = problem.machines.iter().map(|machine| machine.slots).sum();
        assert_eq!(workers.len(), problem.workers.min(slots).min(problem.tasks.len()));
        assert_sound(&problem, &workers);
        assert_even(&problem, &workers);
        let machines: BTreeSet<usize> = workers.iter().map(|worker| worker.machine).collect();
        assert_eq!(machines.len(), workers.len().min(problem.machines.len()), "seed {seed}");
    }
}

#[test]
fn planning_again_moves_nothing_and_a_lost_workers_tasks_alone_are_placed_again() {
    for seed in 0..500 {
        let mut problem = random_problem(&mut Rng::with_seed(seed));
        let mut workers = plan(&problem).unwrap();
        run(&mut problem, &workers);
        workers = plan(&problem).unwrap();
        assert_eq!(moves(&problem, &workers), 0, "seed {seed}");

        let lost = workers.remove(seed as usize % workers.len());
        problem.machines[lost.machine].free += 1;
        run(&mut problem, &workers);
        let after = plan(&problem).unwrap();
        assert_eq!((after.len(), moves(&problem, &after)), (workers.len() + 1, 0), "seed {seed}");
    }
}

#[test]
fn growing_and_shrinking_stay_even_and_move_close_to_the_fewest_tasks() {
    let (mut moved, mut fewest) = (0, 0);
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let mut problem = random_problem(&mut rng);
        let before = plan(&problem).unwrap();
        run(&mut problem, &before);
        problem.workers = rng.usize(1..9);
        let after = plan(&problem).unwrap();
        assert_sound(&problem, &after);
        assert_even(&problem, &after);

        // No even plan keeps more than this many of a worker's tasks, whatever their components.
        let (share, extra) = (problem.tasks.len() / after.len(), problem.tasks.len() % after.len());
        let mut loads: Vec<usize> = before.iter().map(|worker| worker.tasks.len()).collect();
        loads.sort_unstable_by(|a, b| b.cmp(a));
        let limit = (0..after.len()).map(|worker| share + usize::from(worker < extra));
        let kept: usize = loads.iter().zip(limit).map(|(load, limit)| limit.min(*load)).sum();
        (moved, fewest) = (moved + moves(&problem, &after), fewest + problem.tasks.len() - kept);
    }
    assert!(fewest > 2000 && moved * 100 <= fewest * 103, "{moved} moves, against {fewest}");
}

#[test]
fn classes_are_honoured_even_if_that_takes_more_workers() {
    let mut refused = 0;
    for seed in 0..1000 {
        let mut rng = Rng::with_seed(seed);
        let mut problem = random_problem(&mut rng);
        let class = |_| problem.machines.iter().map(|_| rng.bool()).collect();
        problem.classes = (0..5).map(class).collect();
        problem.tasks.iter_mut().for_each(|task| task.class = task.component);
        let has_no_place = |class: usize| !problem.classes[class].contains(&true);
        match plan(&problem) {
            Ok(workers) => assert_sound(&problem, &workers),
            Err(class) => {
                assert!(has_no_place(class), "seed {seed}");
                refused += 1;
            }
        }
    }
    assert!((100..900).contains(&refused), "{refused}");
}

#[test]
fn one_machine_that_suits_every_class_is_preferred_to_two() {
    let mut problem = problem(1, &[4, 4, 1], &[1, 1]);
    problem.classes = vec![vec![true, false, true], vec![false, true, true]];
    problem.tasks[1].class = 1;
    assert_eq!(
        plan(&problem),
        Ok(vec![Worker { machine: 2, current_worker: None, tasks: vec![0, 1] }])
    );
}

#[test]
fn a_new_worker_goes_to_the_emptiest_machine_that_is_not_suspect() {
    let mut problem = problem(1, &[4, 4, 4], &[1]);
    (problem.machines[0].free, problem.machines[2].free) = (1, 2);
    assert_eq!(plan(&problem).unwrap()[0].machine, 1);
    problem.machines[1].is_suspect = true;
    assert_eq!(plan(&problem).unwrap()[0].machine, 2);
}
