//! What users ask for.

use gale_nimbus::Refusal;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{ChangeRequest, Empty, State, Submit};

use crate::world::*;

fn tasks(world: &World) -> Vec<u32> {
    world.status().components.iter().map(|component| component.tasks).collect()
}

#[test]
fn the_wait_is_an_upper_bound_on_draining() {
    let cases = [(false, false, 0..2), (true, false, 20..22), (true, true, 30..32)];
    for (is_stuck, cannot_park, expected) in cases {
        let mut world = World::running(&["a", "b", "c"], PLAIN);
        (world.is_stuck, world.cannot_park) = (is_stuck, cannot_park);
        let request = ChangeRequest {
            wait_micros: Some(20_000_000),
            ..world.request(rebalance(3, &[("source", 5)]))
        };
        world.send(&request).unwrap();
        let steps =
            (0..400).take_while(|_| (world.step(), world.last_outcome()).1.is_none()).count();
        assert!(expected.contains(&(steps / 4)), "{steps}");
        assert_eq!(
            (world.status().state(), world.places(), tasks(&world)),
            (State::Active, "abc".into(), vec![5, 2])
        );
    }
}

#[test]
fn a_second_change_waits_its_turn_and_a_repeated_one_is_carried_out_once() {
    let mut world = World::running(&["a", "b"], PLAIN);
    let first = world.request(rebalance(1, &[]));
    world.send(&first).unwrap();
    assert!(matches!(world.ask(rebalance(2, &[])), Err(Refusal::Busy(_))));
    world.change_leader();
    world.run(4);
    world.ask(rebalance(2, &[])).unwrap();
    world.run(2);
    world.send(&first).unwrap();
    world.run(2);
    assert_eq!((world.places(), world.status().epoch), ("ab".into(), 3));
}

#[test]
fn a_change_whose_tasks_cannot_open_leaves_the_old_plan_running() {
    let mut world = World::running(&["a", "b", "c"], PLAIN);
    world.refusal = Some("no".into());
    world.ask(rebalance(3, &[("show", 9)])).unwrap();
    world.run(2);
    assert_eq!(world.last_outcome(), Some(Err("no".into())));
    assert_eq!(
        (world.status().state(), world.status().epoch, tasks(&world)),
        (State::Active, 1, vec![2, 2])
    );
    assert!(world.host("c").workers.is_empty());
}

#[test]
fn an_update_keeps_a_rebalance_unless_the_file_changed_that_number() {
    let mut world = World::running(&["a", "b", "c"], PLAIN);
    world.ask(rebalance(3, &[("source", 5), ("show", 6)])).unwrap();
    world.run(2);
    world
        .ask(submit(
            &PLAIN.replace("console, parallelism: 2", "console, parallelism: 1"),
            Mode::Update,
        ))
        .unwrap();
    world.run(2);
    assert_eq!((tasks(&world), world.places()), (vec![5, 1], "abc".into()));
}

#[test]
fn a_dry_run_says_what_would_move_and_stores_nothing() {
    let mut world = World::running(&["a", "b", "c"], PLAIN);
    let (stored, request) = (world.store.clone(), world.request(rebalance(3, &[("show", 4)])));
    let preview = world.send(&ChangeRequest { dry_run: true, ..request }).unwrap();
    assert_eq!((preview.staying, preview.moving, preview.added, preview.removed), (4, 0, 2, 0));
    assert_eq!((preview.workers.len(), preview.changed), (3, vec!["show".into()]));
    world.run(2);
    assert_eq!(world.store, stored);
}

/// apache/storm 7298
#[test]
fn a_change_is_refused_unless_it_would_still_do_what_was_previewed() {
    let mut world = World::running(&["a", "b", "c"], PLAIN);
    let wanted = || rebalance(3, &[("show", 4)]);
    let preview = |world: &mut World| {
        let request = world.request(wanted());
        Some(world.send(&ChangeRequest { dry_run: true, ..request }).unwrap().id)
    };
    let previewed = preview(&mut world);
    world.ask(rebalance(2, &[("source", 5)])).unwrap();
    world.run(3);
    let request = ChangeRequest { previewed, ..world.request(wanted()) };
    assert!(world.send(&request).unwrap_err().to_string().contains("changed since the preview"));

    let previewed = preview(&mut world);
    world.run(3);
    world.send(&ChangeRequest { previewed, ..request }).unwrap();
    world.run(3);
    assert_eq!(world.status().workers.len(), 3);
}

#[test]
fn a_delayed_kill_survives_a_change_of_leader_and_keeps_its_deadline() {
    let mut world = World::running(&["a", "b"], PLAIN);
    world.is_stuck = true;
    let kill =
        ChangeRequest { wait_micros: Some(20_000_000), ..world.request(Action::Kill(Empty {})) };
    world.send(&kill).unwrap();
    world.run(10);
    world.change_leader();
    world.run(9);
    assert_eq!(world.status().state(), State::Killing);
    world.run(2);
    assert_eq!(world.status().state(), State::Killed);
    assert!(world.hosts.values().all(|host| host.workers.is_empty()));
}

#[test]
fn a_name_that_has_run_needs_resume_or_fresh_until_it_is_removed() {
    let mut world = World::running(&["a"], PLAIN);
    for refused in [submit(PLAIN, Mode::Fresh), Action::Remove(Empty {})] {
        assert!(matches!(world.ask(refused), Err(Refusal::Conflict(_))));
    }
    world.ask(Action::Kill(Empty {})).unwrap();
    world.run(2);
    assert!(world.ask(submit(PLAIN, Mode::New)).unwrap_err().to_string().contains("`--resume`"));
    world.ask(Action::Remove(Empty {})).unwrap();
    assert!(world.store.keys().all(|key| key.starts_with("supervisors/")));
    world.ask(submit(PLAIN, Mode::New)).unwrap();
}

#[test]
fn a_change_whose_tasks_never_open_is_given_up() {
    let mut world = World::running(&["a", "b"], PLAIN);
    world.run(200);
    world.never_opens = true;
    world.ask(rebalance(1, &[])).unwrap();
    world.run(110);
    assert_eq!(world.last_outcome(), None);
    world.run(20);
    assert!(world.last_outcome().unwrap().unwrap_err().contains("did not open"));
    assert_eq!((world.status().state(), world.status().epoch), (State::Active, 1));
}

#[test]
fn the_resources_of_the_running_and_of_the_wanted_topology_are_kept() {
    let with_archive = |hash: &str, mode| {
        let mut action = submit(&PLAIN.replace("use: console", "shell: a, resources: b"), mode);
        let Action::Submit(Submit { submission: Some(submission), .. }) = &mut action else {
            panic!()
        };
        submission.resources.insert("show".into(), hash.into());
        action
    };
    let mut world = World::running(&["a", "b"], PLAIN);
    world.hosts.values_mut().for_each(|host| host.files.extend(["`shell`".into()]));
    world.ask(with_archive("old", Mode::Update)).unwrap();
    world.run(5);
    world.never_opens = true;
    world.ask(with_archive("new", Mode::Update)).unwrap();
    world.run(5);
    assert_eq!(Vec::from_iter(world.cluster.modules_in_use().unwrap()), ["new", "old"]);
    world.never_opens = false;
    world.run(5);
    assert_eq!(Vec::from_iter(world.cluster.modules_in_use().unwrap()), ["new"]);
}
