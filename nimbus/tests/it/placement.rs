//! Labels, machines' own files, and draining.

use gale_proto::State;
use gale_proto::submit::Mode;

use crate::simulation::*;

const WITH_FILES: &str = "
name: job
spouts: { lines: { use: file, with: { path: in.txt } } }
bolts: { save: { use: file, with: { path: out.jsonl }, inputs: [lines] } }
";

#[test]
fn a_task_waits_for_a_supervisor_with_its_label() {
    let mut simulation = Simulation::running(
        &["a"],
        &PLAIN.replace("console,", "console, placement: { disk: ssd },"),
    );
    assert_eq!(simulation.status().state(), State::Starting);
    assert_eq!(
        simulation.status().waiting,
        ["no supervisor can take show[0]: a lacks the label disk=ssd"]
    );
    simulation.add("b", 1).offer.labels.insert("disk".into(), "ssd".into());
    simulation.run(2);
    let workers = simulation.status().workers;
    assert!(
        workers.len() == 2
            && workers.iter().all(|it| it.tasks.contains_key("show") == (it.supervisor == "b"))
    );
}

#[test]
fn a_file_that_no_supervisor_has_fails_the_submit() {
    let simulation = Simulation::running(&["a"], WITH_FILES);
    assert_eq!(
        simulation.last_outcome(),
        Some(Err("no supervisor can run lines[0]: a lacks /data/in.txt".into()))
    );
}

#[test]
fn a_task_follows_its_files_and_otherwise_waits_and_says_why() {
    let mut simulation = Simulation::default();
    simulation.add("a", 1);
    simulation.add("b", 1).files.insert("in.txt".into());
    simulation.run(1);
    simulation.ask(submit(WITH_FILES, Mode::New)).unwrap();
    simulation.run(2);
    assert_eq!(simulation.worker_supervisors(), "b");

    simulation.host("b").is_cut_off = true;
    simulation.run(10);
    assert_eq!(simulation.status().state(), State::Rebalancing);
    assert!(
        simulation.status().waiting[0].contains("a lacks /data/in.txt"),
        "{:?}",
        simulation.status().waiting
    );
    simulation.host("a").files.insert("in.txt".into());
    simulation.run(2);
    assert!(
        simulation.status().waiting[0]
            .contains("a lacks /data/out.jsonl, which the task has been writing")
    );
    simulation.host("a").files.insert("out.jsonl".into());
    simulation.run(2);
    assert_eq!(
        (simulation.status().state(), simulation.worker_supervisors()),
        (State::Active, "a".into())
    );
}

#[test]
fn a_drained_machine_is_emptied_when_there_is_room_and_stays_drained() {
    let mut simulation = Simulation::running(&["a"], PLAIN);
    simulation.cluster.drain("a", true).unwrap();
    simulation.run(3);
    assert_eq!(
        simulation.status().waiting,
        ["it cannot move: there is no slot for it: a is drained"]
    );
    simulation.change_leader();
    simulation.add("b", 1);
    simulation.run(5);
    assert_eq!(simulation.worker_supervisors(), "b");
    simulation.cluster.drain("a", false).unwrap();
    simulation.run(3);
    assert_eq!(simulation.worker_supervisors(), "ab");
}
