//! Faults that are planted, and must be named rightly.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use gale_testbed::{Cluster, Layout, signal};
use serde_json::Value;

use super::{running, submit};
use crate::scratch::gale;

const CHAIN: &str = r#"
name: chain
workers: 2
variables: { per_second: 300, tasks: 1 }
spouts:
  numbers: { use: rate, with: { per_second: "${per_second}" }, emits: [n] }
bolts:
  before: { code: "GUESTS:Pass", inputs: [numbers], emits: [n] }
  slow: { code: "GUESTS:Wait", parallelism: "${tasks}", with: { micros: 10000 }, inputs: [before], emits: [n] }
  after: { code: "GUESTS:Pass", inputs: [slow], emits: [n] }
"#;

/// It must say so for seconds on end, so that no passing state of things can meet the test.
fn await_cause(cluster: &Cluster, name: &str, cause: &str) -> Value {
    let since = std::cell::Cell::new(None);
    let mut status = cluster.await_status(name, &format!("to be diagnosed `{cause}`"), |status| {
        let now = status["elapsed_seconds"].as_f64().unwrap();
        since.set(since.get().or(Some(now)).filter(|_| status["diagnosis"]["cause"] == cause));
        since.get().is_some_and(|since| now > since + 3.0)
    });
    status["diagnosis"].take()
}

#[test]
fn a_slow_bolt_is_named_and_the_command_that_is_offered_cures_it() {
    let cluster = running(Layout::SMALL, CHAIN, &[]);
    let diagnosis = await_cause(&cluster, "chain", "load");
    assert_eq!(diagnosis["component"], "slow");
    let command = diagnosis["commands"][0].as_str().unwrap();
    let shown = cluster.gale(&["status", "chain"]).ok().stdout;
    assert!(
        shown.contains("`slow` is the bottleneck")
            && shown.contains("try: gale rebalance chain -e slow=")
    );
    let top = cluster.gale(&["top", "chain"]).ok().stdout;
    assert!(
        top.lines().any(|line| line.starts_with("slow ") && line.ends_with("<- bottleneck")),
        "{top}"
    );
    assert!(cluster.gale(&["top"]).ok().stdout.contains("slow (load)"));

    cluster.gale(&Vec::from_iter(command.split(' ').skip(1))).ok();
    await_cause(&cluster, "chain", "none");
}

#[test]
fn a_hot_key_is_named() {
    let hot = r#"
name: hot
workers: 2
spouts:
  words: { use: file, with: { path: in.txt }, emits: [line] }
bolts:
  count:
    code: "GUESTS:Wait"
    parallelism: 4
    with: { micros: 5000 }
    inputs: [{ from: words, grouping: fields, by: [line] }]
    emits: [line]
"#;
    let (cluster, mut rng) = (Cluster::start(&gale(), Layout::SMALL), fastrand::Rng::with_seed(1));
    let word = |_| if rng.bool() { "whale\n".into() } else { format!("{}\n", rng.u16(..)) };
    std::fs::write(cluster.path("in.txt"), (0..200_000).map(word).collect::<String>()).unwrap();
    submit(&cluster, hot, &[]);
    let diagnosis = await_cause(&cluster, "hot", "hot-key");
    assert_eq!(
        (&diagnosis["component"], &diagnosis["key"]),
        (&"count".into(), &"\"whale\"".into())
    );
    let tasks = cluster.gale(&["top", "hot", "--tasks"]).ok().stdout;
    let own = format!("count[{}]", diagnosis["task"]);
    assert!(
        tasks.lines().any(|line| line.starts_with(&own) && line.contains("\"whale\" (")),
        "{tasks}"
    );
}

#[test]
fn a_slow_worker_is_named() {
    let cluster = running(Layout::SMALL, CHAIN, &["--set=tasks=4", "--set=per_second=1000"]);
    await_cause(&cluster, "chain", "load");
    let status = cluster.status("chain");
    let (machine, _) = cluster.locate(&status, "numbers", 0);
    let (name, pid) = (&cluster.machines[1 - machine].name, cluster.workers_of(1 - machine)[0]);
    let is_over = AtomicBool::new(false);
    let diagnosis = std::thread::scope(|scope| {
        // As a machine does that has far more to do than it has cores.
        scope.spawn(|| {
            for _ in (0..3000).take_while(|_| !is_over.load(SeqCst)) {
                signal(pid, libc::SIGSTOP);
                sleep(Duration::from_millis(90));
                signal(pid, libc::SIGCONT);
                sleep(Duration::from_millis(15));
            }
        });
        let diagnosis = await_cause(&cluster, "chain", "slow-worker");
        is_over.store(true, SeqCst);
        diagnosis
    });
    assert_eq!(
        (&diagnosis["component"], &diagnosis["worker"]),
        (&"slow".into(), &format!("{name}:0").into())
    );
    assert_eq!(diagnosis["commands"][0], format!("gale cluster drain {name}"));
}
