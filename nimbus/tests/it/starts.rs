//! Starts that are slow, and starts that fail.

use gale_proto::State;
use gale_proto::submit::Mode;

use crate::world::*;

fn kill_workers(world: &mut World) {
    world.hosts.values_mut().for_each(|host| host.workers.clear());
}

#[test]
fn a_long_restore_is_waited_for_and_shows_in_the_status() {
    let mut world = World::running(&["a"], EXACT);
    world.restore_steps = 4 * 300;
    kill_workers(&mut world);
    world.run(290);
    let status = world.status();
    assert_eq!((status.state(), status.epoch), (State::Rebalancing, 2));
    assert!(status.waiting.contains(&"the worker a:0 is restoring its tasks".into()), "{status:?}");
    world.run(20);
    assert_eq!((world.status().state(), world.status().epoch), (State::Active, 2));
}

#[test]
fn a_start_that_fails_again_and_again_ends_in_failed_with_the_cause() {
    for (bad_start, cause) in [
        (BadStart::DiesOpening, "(SIGKILL)) while it was opening its tasks"),
        (BadStart::DiesRestoring, "(SIGKILL)) while its tasks were restoring their state"),
    ] {
        let mut world = World::running(&["a", "b"], EXACT);
        (world.bad_start, world.restore_steps) = (Some(bad_start), 4);
        kill_workers(&mut world);
        world.run(25);
        assert_eq!(world.status().state(), State::Rebalancing);
        world.run(10);
        let status = world.status();
        assert!(status.state() == State::Failed && status.error().contains(cause), "{status:?}");

        world.bad_start = None;
        world.ask(submit(EXACT, Mode::Resume)).unwrap();
        world.run(5);
        assert!(world.status().checkpoint > status.checkpoint);
    }
}

#[test]
fn so_does_one_whose_workers_never_come_up() {
    let mut world = World::default();
    world.add("a", 2).cannot_start_workers = true;
    world.run(1);
    world.ask(submit(PLAIN, Mode::New)).unwrap();
    world.run(45);
    assert!(world.last_outcome().unwrap().unwrap_err().contains("before it had reached Nimbus"));
}

#[test]
fn workers_may_die_any_number_of_times_if_the_topology_gets_on_in_between() {
    for (source, has_input, seconds) in [(EXACT, true, 2), (PLAIN, true, 2), (PLAIN, false, 12)] {
        let mut world = World::running(&["a", "b"], source);
        world.has_input = has_input;
        for _ in 0..30 {
            kill_workers(&mut world);
            world.run(seconds);
        }
        assert_eq!((world.status().state(), world.status().epoch), (State::Active, 31));
    }
}

#[test]
fn compiling_does_not_count_against_the_time_for_opening() {
    let mut world = World::running(&["a", "b"], PLAIN);
    (world.is_compiling, world.never_opens) = (true, true);
    world.ask(rebalance(1, &[])).unwrap();
    world.run(300);
    assert!(world.status().waiting[0].contains("is compiling"));
    world.is_compiling = false;
    world.run(110);
    world.never_opens = false;
    world.run(2);
    assert_eq!(world.last_outcome(), Some(Ok(())));
}

#[test]
fn a_worker_that_cannot_stop_its_tasks_does_not_keep_the_topology_from_ending() {
    let mut world = World::running(&["a", "b"], PLAIN);
    world.never_stops = true;
    world.kill();
    world.step();
    assert!(world.hosts.values().all(|host| host.workers.is_empty()));
}
