//! What a saved position or a group's offset belongs to, and what happens when that has changed.

use std::fs;

use gale_testbed::{Cluster, Kafka, Layout, Process, signal, wait_for};

use super::{GUARANTEES, numbers, reader, sorted};
use crate::scratch::{Scratch, checkout, gale};

const RESUME: [&str; 2] = ["run", "--data-dir=state"];

/// Reads on, with `until` and `on_gap` as variables.
fn resumable(kafka: &Kafka, guarantee: &str, with: &str) -> Scratch {
    let with = format!("{with}, until: '${{until}}', on_gap: '${{on_gap}}'");
    let scratch = reader(kafka, guarantee, &with, "emits: [n], parallelism: 2");
    let topology = scratch.read("topology.yaml");
    scratch.write("topology.yaml", topology + "variables: { until: , on_gap: }\n");
    scratch
}

fn to_end(scratch: &Scratch, more: &[&str]) -> gale_testbed::Ended {
    scratch.run(&[&["--data-dir=state", "--set=until=end"], more].concat())
}

fn saved(scratch: &Scratch) -> Vec<i64> {
    sorted(&scratch.read("out.jsonl"))
}

fn interrupt(run: Process) {
    run.signal(libc::SIGINT);
    run.wait().ok();
}

#[test]
fn offsets_are_not_applied_to_another_topic_of_the_same_name() {
    let mut kafka = Kafka::start();
    let stopped = resumable(&kafka, GUARANTEES[0], "topic: stopped");
    kafka.produce("stopped", &["-p0"], &numbers(1..4));
    to_end(&stopped, &[]).ok();

    // These two are frozen meanwhile, so each finds the new topic filled beyond its offset.
    kafka.produce("running", &["-p0"], &numbers(1..4));
    let running = [(GUARANTEES[0], "fail"), (GUARANTEES[1], "skip")].map(|(guarantee, on_gap)| {
        let scratch = resumable(&kafka, guarantee, "topic: running");
        let run = scratch.start(&[RESUME[0], RESUME[1], &format!("--set=on_gap={on_gap}")]);
        scratch.wait_for("out.jsonl", "{\"n\":3}");
        run.signal(libc::SIGSTOP);
        (scratch, run)
    });
    kafka.admin(&["delete stopped", "delete running", "create stopped 4", "create running 1"]);
    for topic in ["stopped", "running"] {
        kafka.produce(topic, &["-p0"], &numbers(11..16));
    }
    let both = [1, 2, 3, 11, 12, 13, 14, 15];

    running.iter().for_each(|(_, run)| run.signal(libc::SIGCONT));
    let [(failing, run), (skipping, mut going_on)] = running;
    run.wait().with_code(1).said("`running` has been deleted and made anew");
    assert_eq!(saved(&failing), [1, 2, 3]);
    going_on.wait_to_say("going on with the topic that is there now");
    skipping.wait_for("out.jsonl", "{\"n\":11}");
    interrupt(going_on);
    // The positions of the partitions that are gone do not trouble a later run.
    to_end(&skipping, &[]).ok();
    assert_eq!(saved(&skipping), both);

    to_end(&stopped, &[]).with_code(1).said("made anew").said("`on_gap: skip`");
    assert_eq!(saved(&stopped), [1, 2, 3]);
    to_end(&stopped, &["--set=on_gap=skip"]).ok().said("made anew");
    assert_eq!(saved(&stopped), both);

    kafka.produce("stopped", &["-p0"], &numbers(16..17));
    let run = stopped.start(&RESUME);
    stopped.wait_for("out.jsonl", "{\"n\":16}");
    kafka.replace();
    kafka.produce("stopped", &["-p0"], &numbers(21..30));
    run.wait().with_code(1).said("`stopped` is on another cluster");
    to_end(&stopped, &[]).with_code(1).said("`stopped` is on another cluster");
    assert_eq!(saved(&stopped).last(), Some(&16));
}

#[test]
fn each_run_has_an_end_of_its_own_which_it_keeps_through_changes_and_faults() {
    let kafka = Kafka::start();
    for guarantee in GUARANTEES {
        let scratch = resumable(&kafka, guarantee, &format!("topic: {guarantee}"));
        for count in [2, 4] {
            kafka.produce(guarantee, &["-p0"], &numbers(count - 2..count));
            to_end(&scratch, &[]).ok();
            assert_eq!(saved(&scratch), Vec::from_iter(0..count));
        }
    }

    // The first release read this topic to its end, which was at offset 3.
    kafka.produce("log", &["-p0"], &numbers(0..5));
    let (released, fixture) = (Scratch::new(), checkout().join("tests/fixtures/stored/1/kafka"));
    released.write("topology.yaml", fs::read(fixture.join("topology.yaml")).unwrap());
    released.write("state/nimbus.redb", fs::read(fixture.join("nimbus.redb")).unwrap());
    let brokers = format!("--set=brokers={}", kafka.address());
    assert_eq!(sorted(&released.run(&["--data-dir=state", &brokers]).ok().stdout), [3, 4]);

    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    cluster.add_supervisor("a", &["--allow-dir=.", "--allow-net=*"]);
    // The second spout keeps the run going until it is given a count.
    let clock = "variables: { count: }
spouts:
  clock: { use: rate, with: { per_second: 1, count: '${count}' } }";
    let topology = reader(&kafka, GUARANTEES[1], "topic: log, until: end", "emits: [n]");
    let topology = topology.read("topology.yaml").replace("spouts:", clock);
    fs::write(cluster.path("topology.yaml"), topology).unwrap();
    let found = || sorted(&fs::read_to_string(cluster.path("out.jsonl")).unwrap_or_default());
    cluster.gale(&["submit"]).ok();
    wait_for("the messages", || (found().len() == 5).then_some(()));
    kafka.admin(&["grow log 4"]);
    kafka.produce("log", &["-p0"], &numbers(5..7));
    kafka.produce("log", &["-p3"], &numbers(7..9));
    cluster.gale(&["rebalance", "read", "-emessages=2"]).ok();
    signal(cluster.workers()[0], libc::SIGKILL);
    cluster.gale(&["submit", "--update", "--set=count=1"]).ok();
    cluster.gale(&["wait", "read"]).ok();
    assert_eq!(found(), Vec::from_iter(0..5));
    cluster.gale(&["submit", "--resume"]).ok();
    cluster.gale(&["wait", "read"]).ok();
    assert_eq!(found(), Vec::from_iter(0..9));
}

#[test]
fn the_default_group_is_the_spouts_own_and_no_start_hides_a_gap() {
    let mut kafka = Kafka::start();
    let once = |with: &str| {
        let scratch = reader(&kafka, GUARANTEES[0], &format!("until: end, {with}"), "emits: [n]");
        (scratch.run(&[]).ok(), saved(&scratch))
    };
    // The topology is called `read`, and so is this group, as in the first release.
    kafka.produce("log", &["-p0"], &numbers(0..3));
    once("topic: log, group: read");
    kafka.produce("log", &["-p0"], &numbers(3..5));
    let (ended, found) = once("topic: log, start: committed");
    assert_eq!(found, [3, 4]);
    ended.said("log/0 begins at offset 3 of the group `read`");
    assert_eq!(once("topic: log, start: committed").1, [0; 0]);
    assert_eq!(
        kafka.admin(&["offsets read", "offsets gale.read.messages", "grow log 4"]),
        "log-0 3\nlog-1 0\nlog-2 0\nlog-0 5\nlog-1 0\nlog-2 0\n"
    );

    // A partition that was added since the last commit has only new messages.
    kafka.produce("log", &["-p3"], &numbers(5..7));
    assert_eq!(once("topic: log, start: committed-or-latest").1, [5, 6]);
    let (ended, found) = once("topic: log, start: committed-or-latest, group: other");
    assert_eq!(found, [0; 0]);
    ended.said("log/0 begins at offset 5 and not at 0");

    let absent = resumable(&kafka, GUARANTEES[0], "topic: later, start: latest");
    let mut run = absent.start(&RESUME);
    run.wait_to_say("there is no topic");
    interrupt(run);
    kafka.produce("later", &["-p0"], &numbers(0..5));
    kafka.admin(&["trim later 2"]);
    absent.gale(&RESUME).with_code(1).said("offsets 0 to 1 of later/0 were deleted");

    // `latest` is the moment of the start, even if no broker could be asked then.
    kafka.stop();
    let blind = resumable(&kafka, GUARANTEES[0], "topic: later, start: latest, group: blind");
    let mut run = blind.start(&RESUME);
    run.wait_to_say("cannot reach Kafka");
    interrupt(run);
    kafka.restart();
    kafka.produce("later", &["-p0"], &numbers(5..7));
    let _run = blind.start(&RESUME);
    blind.wait_for("out.jsonl", "{\"n\":6}");
    assert_eq!(saved(&blind), [5, 6]);
}
