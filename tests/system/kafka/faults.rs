//! Kills of workers and of the broker.

use std::process::Stdio;
use std::time::Duration;

use gale_testbed::{Cluster, Kafka, Layout, Process, signal, wait_for};

use super::bolt::writer;
use super::{numbers, sorted};
use crate::scratch::{Scratch, gale};

fn arrived(kafka: &Kafka, topic: &str) -> Vec<i64> {
    sorted(&kafka.consume(topic, "%s").stdout)
}

#[test]
fn a_kill_between_a_checkpoint_and_its_commit_or_after_it_loses_and_repeats_nothing() {
    let mut kafka = Kafka::start();
    for is_committed in [true, false] {
        let topic = is_committed.to_string();
        let scratch = writer(&kafka.address(), "exactly-once", "[n]", &format!("topic: '{topic}'"));
        // Nothing reads what `show` writes, so the checkpoint is never confirmed as committed.
        let show = "  show: { use: console, inputs: [rows] }\ncheckpoint_interval: 1h\n";
        let topology =
            scratch.read("topology.yaml").replace("in.jsonl", "'-', format: jsonl") + show;
        scratch.write("topology.yaml", &topology);
        let mut run = Process::start_with(
            &mut scratch.command(&["run", "--data-dir=state"]),
            Some(Stdio::piped()),
        );
        // Input is taken only once the bolt has reached the broker.
        run.type_in(&numbers(0..100_000));
        if !is_committed {
            kafka.kill();
        }
        run.child.stdin.take();
        match is_committed {
            true => {
                wait_for("the commit", || (arrived(&kafka, &topic).len() == 100_000).then_some(()))
            }
            false => run.wait_to_say("cannot reach Kafka"),
        }
        drop(run);
        kafka.restart();
        assert_eq!(arrived(&kafka, &topic).is_empty(), !is_committed);
        scratch.write(
            "topology.yaml",
            topology.replace(
                "inputs: [rows] }\n  letters",
                "parallelism: 2, inputs: [rows] }\n  letters",
            ),
        );
        scratch.run(&["--data-dir=state"]).ok().said("going on from checkpoint 1 ");
        assert!(arrived(&kafka, &topic) == Vec::from_iter(0..100_000));
    }
}

#[test]
fn a_commit_whose_marker_is_lost_is_neither_repeated_nor_left_out_without_the_users_say() {
    let kafka = Kafka::start();
    let scratches = ["skip", "repeat"].map(|topic| {
        let with = format!("topic: {topic}, on_lost_marker: '${{say}}'");
        let scratch = writer(&kafka.address(), "exactly-once", "[n]", &with);
        // Nothing reads what `show` writes, so the checkpoint is never confirmed as committed.
        let show = "  show: { use: console, inputs: [rows] }\ncheckpoint_interval: 1h\nvariables: { say: }\n";
        scratch.write("topology.yaml", scratch.read("topology.yaml") + show);
        scratch.write("in.jsonl", numbers(0..20_000));
        let command = &mut scratch.command(&["run", "--data-dir=state"]);
        let _run = Process::start_with(command, Some(Stdio::piped()));
        wait_for("the commit", || (arrived(&kafka, topic).len() == 20_000).then_some(()));
        (topic, scratch)
    });
    kafka.admin(&["forget gale.write.send."]);
    for ((topic, scratch), count) in scratches.into_iter().zip([20_000, 40_000]) {
        let ended = scratch.run(&["--data-dir=state"]).with_code(1);
        ended.said("cannot tell whether 20000 messages").said("`on_lost_marker: repeat`");
        assert_eq!(arrived(&kafka, topic).len(), 20_000);
        let say = format!("--set=say={topic}");
        scratch.run(&["--data-dir=state", &say]).ok().said("as `on_lost_marker` says");
        assert_eq!(arrived(&kafka, topic).len(), count);
    }
}

/// With many tasks and checkpoints, the kill finds some task at each step of a transaction.
#[test]
fn commits_that_a_kill_of_the_broker_cuts_off_are_made_again() {
    let mut kafka = Kafka::start();
    kafka.admin(&["create out 2"]);
    let scratch = Scratch::with_topology(&format!(
        r#"
name: cut-off
guarantee: exactly-once
checkpoint_interval: 10ms
retry_backoff: {{ max: 200ms }}
spouts:
  numbers: {{ use: rate, with: {{ per_second: 5000, count: 40000 }}, emits: [n] }}
bolts:
  to: {{ use: kafka, with: {{ brokers: "{}", topic: out }}, parallelism: 12, inputs: [numbers] }}
"#,
        kafka.address()
    ));
    let run = scratch.start(&["run"]);
    wait_for("a commit", || (!arrived(&kafka, "out").is_empty()).then_some(()));
    kafka.kill();
    kafka.restart();
    run.wait().ok();
    assert!(arrived(&kafka, "out") == Vec::from_iter(0..40_000));
}

/// Gives how many numbers arrived more than once.
fn copy_through_faults(guarantee: &str, more: &str) -> usize {
    let seed = std::env::var("SEED").map_or(1, |it| it.parse().unwrap());
    let (mut kafka, mut rng) = (Kafka::start(), fastrand::Rng::with_seed(seed));
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    for name in ["a", "b"] {
        cluster.add_supervisor(name, &["--slots=2", &format!("--allow-net={}", kafka.address())]);
    }
    let topology = format!(
        r#"
name: copy
guarantee: {guarantee}
workers: 2
retry_backoff: {{ max: 200ms }}
variables: {{ until: never, brokers: "{}" }}
spouts:
  from: {{ use: kafka, with: {{ brokers: "${{brokers}}", topic: in, until: "${{until}}" }}, parallelism: 2, emits: [n] }}
bolts:
  to: {{ use: kafka, with: {{ brokers: "${{brokers}}", topic: out, key: n }}, parallelism: 2, inputs: [from] }}
{more}"#,
        kafka.address()
    );
    std::fs::write(cluster.path("topology.yaml"), topology).unwrap();
    kafka.admin(&["create in 3", "create out 2"]);
    cluster.gale(&["submit"]).ok();
    let mut count = 0;
    for round in 0..10 {
        // Each fault strikes while these are on their way.
        kafka.produce(
            "in",
            &["-Xsticky.partitioning.linger.ms=0"],
            &numbers(count..count + 10_000),
        );
        count += 10_000;
        std::thread::sleep(Duration::from_millis(rng.u64(..300)));
        let worker = wait_for("a worker", || rng.choice(cluster.workers()));
        match round % 5 {
            1 => kafka.kill(),
            3 if round > 5 => {
                signal(worker, libc::SIGSTOP);
                cluster.await_status("copy", "to replace it", |status| {
                    status["workers"].as_array().unwrap().iter().all(|it| it["pid"] != worker)
                });
            }
            3 => {
                let sizes = ["from", "to"].map(|id| format!("-e{id}={}", rng.u8(1..=4)));
                cluster.gale(&["rebalance", "copy", "-w0", &sizes[0], &sizes[1]]).ok();
            }
            _ => signal(worker, libc::SIGKILL),
        }
        if round == 6 {
            signal(worker, libc::SIGKILL);
        }
        kafka.restart();
        wait_for("them to arrive", || arrived(&kafka, "out").contains(&(count - 1)).then_some(()));
        if cluster.workers().contains(&worker) {
            signal(worker, libc::SIGCONT);
        }
    }
    cluster.gale(&["submit", "--update", "--set=until=end"]).ok();
    cluster.gale(&["wait", "copy"]).ok();
    let mut found = sorted(&kafka.consume("out", "%s").ok().stdout);
    let with_repeats = found.len();
    found.dedup();
    assert!(found == Vec::from_iter(0..count), "only {} of {count} arrived", found.len());
    with_repeats - found.len()
}

#[test]
fn at_least_once_loses_nothing_from_kafka_to_kafka() {
    println!("{} were repeated", copy_through_faults("at-least-once", ""));
}

#[test]
fn exactly_once_loses_and_repeats_nothing_from_kafka_to_kafka() {
    assert_eq!(copy_through_faults("exactly-once", "checkpoint_interval: 100ms"), 0);
}
