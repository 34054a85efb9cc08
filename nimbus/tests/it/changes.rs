//! Users' requests: rebalances, updates, kills and dry runs.

use gale_nimbus::RequestError;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{ChangeRequest, Empty, State, Submit};

use crate::simulation::*;

fn tasks(simulation: &Simulation) -> Vec<u32> {
    simulation.status().components.iter().map(|component| component.tasks).collect()
}

#[test]
fn the_wait_is_an_upper_bound_on_draining() {
    let cases = [(false, false, 0..2), (true, false, 20..22), (true, true, 30..32)];
    for (is_stuck, cannot_make_dead_letters, expected) in cases {
        let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
        (simulation.is_stuck, simulation.cannot_make_dead_letters) =
            (is_stuck, cannot_make_dead_letters);
        let request = ChangeRequest {
            wait_micros: Some(20_000_000),
            ..simulation.request(rebalance(3, &[("source", 5)]))
        };
        simulation.send(&request).unwrap();
        let steps = (0..400)
            .take_while(|_| (simulation.step(), simulation.last_outcome()).1.is_none())
            .count();
        assert!(expected.contains(&(steps / 4)), "{steps}");
        assert_eq!(
            (simulation.status().state(), simulation.worker_supervisors(), tasks(&simulation)),
            (State::Active, "abc".into(), vec![5, 2])
        );
    }
}

#[test]
fn a_second_change_waits_its_turn_and_a_repeated_one_is_carried_out_once() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    let first = simulation.request(rebalance(1, &[]));
    simulation.send(&first).unwrap();
    assert!(matches!(simulation.ask(rebalance(2, &[])), Err(RequestError::Busy(_))));
    simulation.change_leader();
    simulation.run(4);
    simulation.ask(rebalance(2, &[])).unwrap();
    simulation.run(2);
    simulation.send(&first).unwrap();
    simulation.run(2);
    assert_eq!((simulation.worker_supervisors(), simulation.status().epoch), ("ab".into(), 3));
}

#[test]
fn a_change_whose_tasks_cannot_open_leaves_the_old_plan_running() {
    let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
    simulation.refusal = Some("no".into());
    simulation.ask(rebalance(3, &[("show", 9)])).unwrap();
    simulation.run(2);
    assert_eq!(simulation.last_outcome(), Some(Err("no".into())));
    assert_eq!(
        (simulation.status().state(), simulation.status().epoch, tasks(&simulation)),
        (State::Active, 1, vec![2, 2])
    );
    assert!(simulation.host("c").workers.is_empty());
}

#[test]
fn an_update_keeps_a_rebalance_unless_the_file_changed_that_number() {
    let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
    simulation.ask(rebalance(3, &[("source", 5), ("show", 6)])).unwrap();
    simulation.run(2);
    simulation
        .ask(submit(
            &PLAIN.replace("console, parallelism: 2", "console, parallelism: 1"),
            Mode::Update,
        ))
        .unwrap();
    simulation.run(2);
    assert_eq!((tasks(&simulation), simulation.worker_supervisors()), (vec![5, 1], "abc".into()));
}

#[test]
fn a_dry_run_says_what_would_move_and_stores_nothing() {
    let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
    let (stored, request) =
        (simulation.store.clone(), simulation.request(rebalance(3, &[("show", 4)])));
    let preview = simulation.send(&ChangeRequest { dry_run: true, ..request }).unwrap();
    assert_eq!((preview.staying, preview.moving, preview.added, preview.removed), (4, 0, 2, 0));
    assert_eq!((preview.workers.len(), preview.changed), (3, vec!["show".into()]));
    simulation.run(2);
    assert_eq!(simulation.store, stored);
}

/// Guards against the problem that Storm reports in apache/storm#7298.
#[test]
fn a_change_is_refused_unless_it_would_still_do_what_was_previewed() {
    let mut simulation = Simulation::running(&["a", "b", "c"], PLAIN);
    let wanted = || rebalance(3, &[("show", 4)]);
    let preview = |simulation: &mut Simulation| {
        let request = simulation.request(wanted());
        Some(simulation.send(&ChangeRequest { dry_run: true, ..request }).unwrap().id)
    };
    let previewed = preview(&mut simulation);
    simulation.ask(rebalance(2, &[("source", 5)])).unwrap();
    simulation.run(3);
    let request = ChangeRequest { previewed, ..simulation.request(wanted()) };
    assert!(
        simulation.send(&request).unwrap_err().to_string().contains("changed since the preview")
    );

    let previewed = preview(&mut simulation);
    simulation.run(3);
    simulation.send(&ChangeRequest { previewed, ..request }).unwrap();
    simulation.run(3);
    assert_eq!(simulation.status().workers.len(), 3);
}

#[test]
fn a_delayed_kill_survives_a_change_of_leader_and_keeps_its_deadline() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    simulation.is_stuck = true;
    let kill = ChangeRequest {
        wait_micros: Some(20_000_000),
        ..simulation.request(Action::Kill(Empty {}))
    };
    simulation.send(&kill).unwrap();
    simulation.run(10);
    simulation.change_leader();
    simulation.run(9);
    assert_eq!(simulation.status().state(), State::Killing);
    simulation.run(2);
    assert_eq!(simulation.status().state(), State::Killed);
    assert!(simulation.hosts.values().all(|host| host.workers.is_empty()));
}

#[test]
fn a_name_that_has_run_needs_resume_or_fresh_until_it_is_removed() {
    let mut simulation = Simulation::running(&["a"], PLAIN);
    for refused in [submit(PLAIN, Mode::Fresh), Action::Remove(Default::default())] {
        assert!(matches!(simulation.ask(refused), Err(RequestError::Conflict(_))));
    }
    simulation.ask(Action::Kill(Empty {})).unwrap();
    simulation.run(2);
    assert!(
        simulation.ask(submit(PLAIN, Mode::New)).unwrap_err().to_string().contains("`--resume`")
    );
    simulation.ask(Action::Remove(Default::default())).unwrap();
    assert!(simulation.store.keys().all(|key| key.starts_with("supervisors/")));
    simulation.ask(submit(PLAIN, Mode::New)).unwrap();
}

#[test]
fn a_change_whose_tasks_never_open_is_given_up() {
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    simulation.run(200);
    simulation.never_opens = true;
    simulation.ask(rebalance(1, &[])).unwrap();
    simulation.run(110);
    assert_eq!(simulation.last_outcome(), None);
    simulation.run(20);
    assert!(simulation.last_outcome().unwrap().unwrap_err().contains("did not open"));
    assert_eq!((simulation.status().state(), simulation.status().epoch), (State::Active, 1));
}

#[test]
fn the_resources_of_the_wanted_topology_and_of_the_last_twenty_versions_are_kept() {
    let with_archive = |hash: &str, mode| {
        let mut action = submit(&PLAIN.replace("use: console", "shell: a, resources: b"), mode);
        let Action::Submit(Submit { submission: Some(submission), .. }) = &mut action else {
            panic!()
        };
        submission.resources.insert("show".into(), hash.into());
        action
    };
    let mut simulation = Simulation::running(&["a", "b"], PLAIN);
    simulation.hosts.values_mut().for_each(|host| host.files.extend(["`shell`".into()]));
    simulation.ask(with_archive("old", Mode::Update)).unwrap();
    simulation.run(5);
    simulation.never_opens = true;
    simulation.ask(with_archive("new", Mode::Update)).unwrap();
    simulation.run(5);
    assert_eq!(Vec::from_iter(simulation.cluster.modules_in_use().unwrap()), ["new", "old"]);
    simulation.never_opens = false;
    simulation.run(5);
    for version in 1..20 {
        assert!(simulation.cluster.modules_in_use().unwrap().contains("old"));
        simulation.ask(with_archive(["new", "newer"][version % 2], Mode::Update)).unwrap();
        simulation.run(5);
    }
    assert_eq!(Vec::from_iter(simulation.cluster.modules_in_use().unwrap()), ["new", "newer"]);
}
