use gale_testbed::{Cluster, Kafka, Layout, wait_for};
use serde_json::json;

use super::{GUARANTEES, numbers, reader, sorted};
use crate::scratch::{Scratch, gale};

#[test]
fn messages_come_with_all_their_parts_and_a_bad_one_is_a_dead_letter() {
    let kafka = Kafka::start();
    kafka.produce(
        "parts",
        &["-p1", "-K|", "-Z", "-Htrace=7", "-zzstd"],
        "a|{\"n\":1}\nb|\nc|not JSON\n",
    );
    let pick = "pick: { key: $key, headers: $headers, topic: $topic, partition: $partition, offset: $offset, time: $time }";
    let scratch = reader(
        &kafka,
        GUARANTEES[0],
        &format!("topic: parts, until: end, {pick}"),
        "emits: [n, key, headers, topic, partition, offset, time]",
    );
    scratch.run(&[]).ok();
    let times = kafka.consume("parts", "%T").ok().stdout;
    let expected = [(json!(1), "a"), (json!(null), "b")].into_iter().zip(times.lines()).zip(0..).map(|(((n, key), time), offset)| {
        let time = jiff::Timestamp::from_millisecond(time.parse().unwrap()).unwrap().to_string();
        json!({ "n": n, "key": key, "headers": { "trace": "7" }, "topic": "parts", "partition": 1, "offset": offset, "time": time })
    });
    assert_eq!(scratch.records("out.jsonl"), Vec::from_iter(expected));
    let letter = &scratch.records("letters.jsonl")[0];
    assert_eq!((&letter["origin"], &letter["raw"]), (&json!("parts/1:2"), &json!("bm90IEpTT04=")));

    let missing = reader(&kafka, GUARANTEES[0], "topic: prats, until: end", "emits: [n]");
    missing.run(&[]).with_code(1).said("there is no topic `prats`");
}

#[test]
fn tasks_share_the_partitions_and_new_ones_and_the_group_shows_what_is_safe() {
    let kafka = Kafka::start();
    for (guarantee, topic) in GUARANTEES.into_iter().zip(["a", "b"]) {
        let produce = |partition: i64| {
            kafka.produce(
                topic,
                &[&format!("-p{partition}")],
                &numbers(partition * 100..partition * 100 + 100),
            )
        };
        (0..3).for_each(produce);
        let scratch = reader(
            &kafka,
            guarantee,
            &format!("topic: {topic}, group: {topic}"),
            "parallelism: 2, emits: [n]",
        );
        let await_count = |count| {
            let lines = || {
                std::fs::read_to_string(scratch.path("out.jsonl"))
                    .unwrap_or_default()
                    .lines()
                    .count()
            };
            wait_for("the messages", || (lines() >= count).then_some(()));
        };
        let gale = scratch.start(&["run", "--data-dir=state"]);
        await_count(300);
        kafka.admin(&[&format!("grow {topic} 5")]);
        (3..5).for_each(produce);
        await_count(500);
        let offsets =
            String::from_iter((0..5).map(|partition| format!("{topic}-{partition} 100\n")));
        wait_for("the offsets", || {
            (kafka.admin(&[&format!("offsets {topic}")]) == offsets).then_some(())
        });
        gale.signal(libc::SIGINT);
        gale.wait().ok();

        kafka.produce(topic, &[], &numbers(500..600));
        let topology = scratch.read("topology.yaml").replace("parallelism: 2", "parallelism: 7");
        scratch.write("topology.yaml", topology.replace("group:", "until: end, group:"));
        scratch.run(&["--data-dir=state"]).ok();
        assert_eq!(sorted(&scratch.read("out.jsonl")), Vec::from_iter(0..600));
    }
}

#[test]
fn an_offset_does_not_pass_a_tuple_that_is_not_done() {
    let kafka = Kafka::start();
    kafka.produce("held", &["-p0"], &numbers(0..10));
    for guarantee in GUARANTEES {
        let scratch =
            reader(&kafka, guarantee, &format!("topic: held, group: {guarantee}"), "emits: [n]");
        // Nothing listens there.
        let sink = format!(
            "  tell: {{ use: socket, with: {{ connect: '{}:1' }}, commit: immediate, inputs: [messages] }}\n",
            gale_testbed::loopback()
        );
        scratch.write("topology.yaml", scratch.read("topology.yaml") + &sink);
        let mut gale = scratch.start(&["run"]);
        gale.wait_to_say("cannot write to");
        // Each look takes longer than the time between two commits.
        for _ in 0..2 {
            let offsets = kafka.admin(&[&format!("offsets {guarantee}")]);
            assert!(offsets.lines().all(|line| line.ends_with(" 0")), "{offsets}");
        }
    }
}

#[test]
fn it_starts_where_it_is_told_and_passes_no_gap_in_silence() {
    let kafka = Kafka::start();
    kafka.produce("log", &["-p0"], &numbers(0..5));
    let between = jiff::Timestamp::now() + jiff::SignedDuration::from_millis(1);
    wait_for("the clock", || (jiff::Timestamp::now() > between).then_some(()));
    kafka.produce("log", &["-p0"], &numbers(5..10));
    let open = |with: &str| {
        reader(&kafka, GUARANTEES[0], &format!("topic: log, until: end, {with}"), "emits: [n]")
    };
    let read = |scratch: &Scratch| {
        scratch.run(&[]).ok();
        sorted(&scratch.read("out.jsonl"))
    };
    assert_eq!(read(&open(&format!("group: a, start: '{between}'"))), [5, 6, 7, 8, 9]);
    assert_eq!(read(&open("group: b, start: latest")), [0; 0]);
    assert_eq!(read(&open("group: c, start: committed")).len(), 10);
    kafka.produce("log", &["-p0"], &numbers(10..15));
    assert_eq!(read(&open("group: b, start: earliest")).len(), 15);

    kafka.admin(&["trim log 12"]);
    open("group: c, start: committed")
        .run(&[])
        .with_code(1)
        .said("offsets 10 to 11 of log/0 were deleted")
        .said("on_gap: skip");
    assert_eq!(read(&open("group: c, start: committed, on_gap: skip")), [12, 13, 14]);
}

#[test]
fn each_partition_has_a_watermark_of_its_own() {
    let kafka = Kafka::start();
    // One is an hour behind the other, and the third has nothing.
    for (partition, hour) in [("-p0", 2), ("-p1", 1)] {
        let lines =
            (0..60).map(|minute| format!("{{\"at\":\"2020-01-01T0{hour}:{minute:02}:00Z\"}}\n"));
        kafka.produce("times", &[partition], &String::from_iter(lines));
    }
    let keys = "emits: { at: time }, event_time: { field: at, lag: 1s }";
    let scratch = reader(&kafka, "exactly-once", "topic: times, until: end", keys);
    let window = "  hours: { use: window, with: { size: 1h, aggregates: { n: count() } }, inputs: [messages] }\n";
    scratch.write(
        "topology.yaml",
        scratch.read("topology.yaml").replace("inputs: [messages]", "inputs: [hours]") + window,
    );
    scratch.run(&[]).ok();
    assert_eq!(
        (sorted(&scratch.read("out.jsonl")), &*scratch.read("letters.jsonl")),
        (vec![60, 60], "")
    );
}

#[test]
fn a_partition_is_idle_only_while_its_broker_says_that_it_has_nothing() {
    let kafka = Kafka::start();
    let send = |partition, hours: &[u8]| {
        let lines = hours.iter().map(|hour| format!("{{\"at\":\"2020-01-01T0{hour}:00:00Z\"}}\n"));
        kafka.produce("times", &[partition], &String::from_iter(lines));
    };
    send("-p0", &[1, 2, 7]);
    send("-p1", &[1, 2]);
    let keys = "emits: { at: time }, event_time: { field: at, idle: '${idle}' }";
    let scratch = reader(&kafka, "exactly-once", "topic: times", keys);
    let more = "  hours: { use: window, with: { size: 1h, aggregates: { n: count() } }, inputs: [messages] }
  seen: { use: file, with: { path: seen.jsonl, if_exists: replace }, commit: immediate, inputs: [messages] }
variables: { idle: }\n";
    let topology = scratch.read("topology.yaml").replace("inputs: [messages]", "inputs: [hours]");
    scratch.write("topology.yaml", topology + more);
    let mut run = scratch.start(&["run"]);
    run.wait_to_say("the split `times/2` of messages[0], which has had no tuple yet");
    assert!(run.stderr().contains("set `idle`") && scratch.read("out.jsonl").is_empty());
    drop(run);

    send("-p2", &[1, 2]);
    let mut run = scratch.start(&["run", "--set=idle=4s"]);
    wait_for("every message", || (scratch.read("seen.jsonl").lines().count() == 7).then_some(()));
    kafka.signal(libc::SIGSTOP);
    run.wait_to_say("cannot reach Kafka");
    kafka.signal(libc::SIGCONT);
    assert_eq!(sorted(&scratch.read("out.jsonl")), [3]);
    // Only now do they turn idle, and the watermark goes on to the furthest.
    scratch.wait_for("out.jsonl", "\"window_start\":\"2020-01-01T02:00:00Z\"");
    assert_eq!(
        (sorted(&scratch.read("out.jsonl")), &*scratch.read("letters.jsonl")),
        (vec![3, 3], "")
    );
}

#[test]
fn a_topic_that_is_made_while_it_is_stopped_is_later_than_latest() {
    let kafka = Kafka::start();
    for guarantee in GUARANTEES {
        let scratch =
            reader(&kafka, guarantee, &format!("topic: {guarantee}, start: latest"), "emits: [n]");
        let mut gale = scratch.start(&["run", "--data-dir=state"]);
        gale.wait_to_say("there is no topic");
        gale.signal(libc::SIGINT);
        gale.wait().ok();
        kafka.produce(guarantee, &[], &numbers(0..1));
        let _gale = scratch.start(&["run", "--data-dir=state"]);
        scratch.wait_for("out.jsonl", "{\"n\":0}");
    }
}

#[test]
fn lag_is_what_the_brokers_have_beyond_the_spout() {
    let kafka = Kafka::start();
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    cluster.add_supervisor("a", &["--allow-dir=.", "--allow-net=*"]);
    kafka.produce("lag", &[], &numbers(0..10));
    let scratch = reader(&kafka, GUARANTEES[0], "topic: lag", "emits: [n], parallelism: 2");
    cluster.gale(&["submit", scratch.path("topology.yaml").to_str().unwrap()]).ok();
    let await_lag = |lag: u64, acked: u64| {
        cluster.await_status("read", "to have its lag", |status| {
            let spout = &status["components"]["messages"];
            spout["lag"] == lag && spout["acked"] == acked
        })
    };
    await_lag(0, 10);
    cluster.gale(&["deactivate", "read"]).ok();
    // Once this is done, every task has heard of the pause.
    cluster.gale(&["rebalance", "read"]).ok();
    kafka.produce("lag", &[], &numbers(10..510));
    await_lag(500, 10);
    cluster.gale(&["activate", "read"]).ok();
    await_lag(0, 510);
}

#[test]
fn a_new_start_that_saved_positions_override_is_said_to_be_ignored() {
    let kafka = Kafka::start();
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    cluster.add_supervisor("a", &["--allow-dir=.", "--allow-net=*"]);
    kafka.produce("starts", &[], &numbers(0..10));
    let is_ignored = |start: &str, how: &str| {
        let with = format!("topic: starts, start: {start}");
        let scratch = reader(&kafka, GUARANTEES[1], &with, "emits: [n]");
        let said = cluster.gale(&["submit", scratch.path("topology.yaml").to_str().unwrap(), how]);
        said.ok().stderr.contains("warning: the new `start` of `messages` is ignored")
    };
    assert!(!is_ignored("earliest", "--fresh"));
    cluster.await_status("read", "to read", |it| it["components"]["save"]["acked"] == 10);
    assert!(is_ignored("latest", "--update") && !is_ignored("latest", "--update"));
    for (start, how, expected) in [("earliest", "--resume", true), ("latest", "--fresh", false)] {
        cluster.gale(&["kill", "read"]).ok();
        assert_eq!(is_ignored(start, how), expected);
    }
}
