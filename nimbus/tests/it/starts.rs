//! Starts that are slow, and starts that fail.

use gale_proto::State;
use gale_proto::submit::Mode;

use crate::simulation::*;

fn kill_workers(simulation: &mut Simulation) {
    simulation.hosts.values_mut().for_each(|host| host.workers.clear());
}

#[test]
fn a_long_restore_is_waited_for_and_shows_in_the_status() {
    let mut simulation = Simulation::running(&["a"], EXACTLY_ONCE);
    simulation.restore_steps = 4 * 300;
    kill_workers(&mut simulation);
    simulation.run(290);
    let status = simulation.status();
    assert_eq!((status.state(), status.epoch), (State::Rebalancing, 2));
    assert!(status.waiting.contains(&"the worker a:0 is restoring its tasks".into()), "{status:?}");
    simulation.run(20);
    assert_eq!((simulation.status().state(), simulation.status().epoch), (State::Active, 2));
}

#[test]
fn a_start_that_fails_again_and_again_ends_in_failed_with_the_cause() {
    for (bad_start, cause) in [
        (BadStart::DiesOpening, "(SIGKILL)) while it was opening its tasks"),
        (BadStart::DiesRestoring, "(SIGKILL)) while its tasks were restoring their state"),
    ] {
        let mut simulation = Simulation::running(&["a", "b"], EXACTLY_ONCE);
        (simulation.bad_start, simulation.restore_steps) = (Some(bad_start), 4);
        kill_workers(&mut simulation);
        simulation.run(25);
        assert_eq!(simulation.status().state(), State::Rebalancing);
        simulation.run(10);
        let status = simulation.status();
        assert!(status.state() == State::Failed && status.error().contains(cause), "{status:?}");

        simulation.bad_start = None;
        simulation.ask(submit(EXACTLY_ONCE, Mode::Resume)).unwrap();
        simulation.run(5);
        assert!(simulation.status().checkpoint > status.checkpoint);
    }
}

#[test]
fn a_start_whose_workers_never_come_up_ends_in_failed() {
    let mut simulation = Simulation::default();
    simulation.add("a", 2).cannot_start_workers = true;
    simulation.run(1);
    simulation.ask(submit(PLAIN, Mode::New)).unwrap();
    simulation.run(45);
    assert!(
        simulation.last_outcome().unwrap().unwrap_err().contains("before it had reached Nimbus")
    );
}

#[test]
fn workers_may_die_any_number_of_times_if_the_topology_progresses_in_between() {
    for (source, has_input, seconds) in
        [(EXACTLY_ONCE, true, 2), (PLAIN, true, 2), (PLAIN, false, 12)]
    {
        let mut simulation = Simulation::running(&["a", "b"], source);
        simulation.has_input = has_input;
        for _ in 0..30 {
            kill_workers(&mut simulation);
            simulation.run(seconds);
        }
        assert_eq!((simulation.status().state(), simulation.status().epoch), (State::Active, 31));
    }
}

#[test]
fn compiling_does_not_count_against_the_time_for_opening() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    (simulation.is_compiling, simulation.never_opens) = (true, true);
    simulation.ask(rebalance(1, &[])).unwrap();
    simulation.run(300);
    assert!(simulation.status().waiting[0].contains("is compiling"));
    simulation.is_compiling = false;
    simulation.run(110);
    simulation.never_opens = false;
    simulation.run(2);
    assert_eq!(simulation.last_outcome(), Some(Ok(())));
}

#[test]
fn a_worker_that_cannot_stop_its_tasks_does_not_keep_the_topology_from_ending() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    simulation.never_stops = true;
    simulation.kill();
    simulation.step();
    assert!(simulation.hosts.values().all(|host| host.workers.is_empty()));
}
