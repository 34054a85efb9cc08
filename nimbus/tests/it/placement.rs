//! Labels, machines' own files, and draining.

use gale_proto::State;
use gale_proto::submit::Mode;

use crate::world::*;

const WITH_FILES: &str = "
name: job
spouts: { lines: { use: file, with: { path: in.txt } } }
bolts: { save: { use: file, with: { path: out.jsonl }, inputs: [lines] } }
";

#[test]
fn a_task_waits_for_a_supervisor_with_its_label() {
    let mut world =
        World::running(&["a"], &PLAIN.replace("console,", "console, placement: { disk: ssd },"));
    assert_eq!(world.status().state(), State::Starting);
    assert_eq!(
        world.status().waiting,
        ["no supervisor can take show[0]: a lacks the label disk=ssd"]
    );
    world.add("b", 1).offer.labels.insert("disk".into(), "ssd".into());
    world.run(2);
    let workers = world.status().workers;
    assert!(
        workers.len() == 2
            && workers.iter().all(|it| it.tasks.contains_key("show") == (it.supervisor == "b"))
    );
}

#[test]
fn a_file_that_no_supervisor_has_fails_the_submit() {
    let world = World::running(&["a"], WITH_FILES);
    assert_eq!(
        world.last_outcome(),
        Some(Err("no supervisor can run lines[0]: a lacks /data/in.txt".into()))
    );
}

#[test]
fn a_task_follows_its_files_and_otherwise_waits_and_says_why() {
    let mut world = World::default();
    world.add("a", 1);
    world.add("b", 1).files.insert("in.txt".into());
    world.run(1);
    world.ask(submit(WITH_FILES, Mode::New)).unwrap();
    world.run(2);
    assert_eq!(world.places(), "b");

    world.host("b").is_cut_off = true;
    world.run(10);
    assert_eq!(world.status().state(), State::Rebalancing);
    assert!(
        world.status().waiting[0].contains("a lacks /data/in.txt"),
        "{:?}",
        world.status().waiting
    );
    world.host("a").files.insert("in.txt".into());
    world.run(2);
    assert!(
        world.status().waiting[0]
            .contains("a lacks /data/out.jsonl, which the task has been writing")
    );
    world.host("a").files.insert("out.jsonl".into());
    world.run(2);
    assert_eq!((world.status().state(), world.places()), (State::Active, "a".into()));
}

#[test]
fn a_drained_machine_is_emptied_when_there_is_room_and_stays_drained() {
    let mut world = World::running(&["a"], PLAIN);
    world.cluster.drain("a", true).unwrap();
    world.run(3);
    assert_eq!(world.status().waiting, ["it cannot move: there is no slot for it: a is drained"]);
    world.change_leader();
    world.add("b", 1);
    world.run(5);
    assert_eq!(world.places(), "b");
    world.cluster.drain("a", false).unwrap();
    world.run(3);
    assert_eq!(world.places(), "ab");
}
