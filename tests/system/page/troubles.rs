//! The page diagnoses topologies that give no results, though no task is overloaded.

use std::fs;

use gale_testbed::{Browser, Cluster, Layout, http, loopback, wait_for};

use super::{await_chart, await_gone, await_reading, cluster_running, submit};
use crate::scratch::gale;

/// A window over two sources, of which the second has only what `quiet.jsonl` has.
fn silent(name: &str) -> String {
    format!(
        r#"
name: {name}
spouts:
  steady: {{ use: rate, with: {{ per_second: 20 }}, event_time: {{ field: time, lag: 2s }} }}
  quiet:
    use: file
    with: {{ path: {name}.jsonl, follow: true }}
    emits: {{ n: int, time: time }}
    event_time: {{ field: time, lag: 2s }}
bolts:
  count: {{ use: window, inputs: [steady, quiet], with: {{ size: 1s, aggregates: {{ n: count() }} }} }}
"#
    )
}

const LATE: &str = r#"
name: late
spouts:
  old:
    use: file
    with: { path: late.jsonl, per_second: 20 }
    emits: { time: time }
    event_time: { field: time, lag: 2s }
bolts:
  count: { use: window, inputs: [old], with: { size: 1s, late: drop, aggregates: { n: count() } } }
"#;

const STORED: &str = r#"
name: stored
spouts:
  steady: { use: rate, with: { per_second: 20 }, event_time: { field: time, lag: 2s } }
bolts:
  count: { use: window, inputs: [steady], with: { size: 1s, aggregates: { n: count() } } }
"#;

const REFUSED: &str = r#"
name: refused
guarantee: exactly-once
spouts:
  steady: { use: rate, with: { per_second: 5 } }
bolts:
  post: { use: http, inputs: [steady], with: { url: "http://ADDRESS/" } }
"#;

const HANGING: &str = r#"
name: hanging
max_retries: 1000
spouts:
  lines: { use: file, with: { path: sleep.txt } }
bolts:
  obey: { code: "GUESTS:Obey", limits: { tuple: 1s }, inputs: [lines], emits: [line] }
"#;

/// Waits for the page to show this diagnosis, and returns its text. `gale status` and the metrics
/// must agree.
#[track_caller]
fn await_diagnosis(
    browser: &mut Browser,
    cluster: &Cluster,
    name: &str,
    [title, cause]: [&str; 2],
) -> String {
    let at = cluster.nimbus[0].address;
    browser.open(&format!("http://{at}/#/topologies/{name}"));
    browser.await_text("h1", name);
    browser.await_text(".diagnosis:not(.good) h2", title);
    assert_eq!(cluster.status(name)["diagnosis"]["cause"], cause);
    let metrics = http(at, "GET /metrics", &[], "").body;
    let series = format!("gale_diagnosis{{topology=\"{name}\"");
    assert!(metrics.lines().any(|it| it.starts_with(&series) && it.contains(cause)), "{metrics}");
    browser.texts(".finding > p").remove(0)
}

#[test]
fn silent_and_late_sources_a_hang_and_stalled_checkpoints_are_named() {
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    let closed = format!("{}:22998", loopback());
    for name in ["a", "b"] {
        cluster.add_supervisor(name, &["--allow-dir=.", &format!("--allow-net={closed}")]);
    }
    let line = |time: &str| format!("{{\"n\":0,\"time\":\"{time}\"}}\n");
    let an_hour_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
    submit(&cluster, &silent("never"), &[("never.jsonl", "")]);
    submit(&cluster, &silent("stopped"), &[("stopped.jsonl", &line(&an_hour_ago.to_string()))]);
    let late = line("2024-01-01T01:00:00Z") + &line("2024-01-01T00:59:00Z").repeat(20_000);
    submit(&cluster, LATE, &[("late.jsonl", &late)]);
    submit(&cluster, HANGING, &[("sleep.txt", &"sleep\n".repeat(1000))]);
    let browser = &mut Browser::start();

    let words = await_diagnosis(browser, &cluster, "late", ["Tuples are late", "late"]);
    for part in ["inputs of count are late", "the input of old[0] come 60", "Raise lag"] {
        assert!(words.contains(part), "{words}");
    }
    assert!(!words.contains("under split"), "a built-in spout has no such option: {words}");
    let cells = browser.texts("#components :is(th, tr:last-child td)");
    for column in ["Late", "Dropped"] {
        let at = cells.iter().position(|it| it == column).unwrap();
        assert_ne!(cells[cells.len() / 2 + at], "0", "{cells:?}");
    }
    await_chart(browser, "State");

    let words = await_diagnosis(browser, &cluster, "hanging", ["A task hangs", "hanging"]);
    assert!(words.contains("obey hangs") && words.contains("limits.tuple"), "{words}");
    assert!(browser.texts(".remedy :is(code, button)").iter().all(|it| !it.contains("ebalance")));
    let load = cluster.status("hanging")["components"]["obey"]["load"].take();
    assert!(load["received_per_second"] == 0.0 && load["micros_per_tuple"].is_null(), "{load}");

    let silent = ["Waiting for a silent split", "silent-split"];
    let words = await_diagnosis(browser, &cluster, "never", silent);
    for part in ["count waits", "the input of quiet[0] has had no tuple", "set idle"] {
        assert!(words.contains(part), "{words}");
    }
    browser.await_text(".node[data-id=count] .flag", "WAITING");
    browser.await_text(".chart[aria-label='Event-time lag']", "has no watermark yet");
    let words = await_diagnosis(browser, &cluster, "stopped", silent);
    assert!(words.contains("the input of quiet[0] has been silent"), "{words}");
    await_reading(browser, "Event-time lag", |lag| lag.starts_with("1h"));
    assert!(cluster.gale(&["top"]).ok().stdout.contains("count (silent-split)"));

    cluster.gale(&["kill", "late", "--wait=0"]);
    submit(&cluster, &REFUSED.replace("ADDRESS", &closed), &[]);
    let words = await_diagnosis(
        browser,
        &cluster,
        "refused",
        ["Checkpoints or commits have stalled", "checkpoint"],
    );
    assert!(words.contains("post keeps trying again"), "{words}");
    assert!(words.contains("post[0] has not committed its output"), "{words}");
    assert_eq!(browser.texts(".diagnosis .notes li"), [""; 0]);

    // A file in the folder's place makes every write fail.
    let [folder, away] = ["storage/checkpoints", "away"].map(|name| cluster.own_folder(name));
    let nimbus = cluster.nimbus[0].process.as_ref().unwrap();
    cluster.gale(&["kill", "never", "--wait=0"]);
    submit(&cluster, STORED, &[]);
    nimbus.signal(libc::SIGSTOP);
    fs::rename(&folder, away).and_then(|()| fs::write(&folder, "")).unwrap();
    nimbus.signal(libc::SIGCONT);
    let words = await_diagnosis(
        browser,
        &cluster,
        "stored",
        ["Checkpoints or commits have stalled", "checkpoint"],
    );
    assert!(words.contains("cannot write a snapshot"), "{words}");
    assert!(words.contains("count[0] is still writing its snapshot"), "{words}");
}

const STEADY: &str = r#"
name: steady
workers: 2
spouts:
  numbers: { use: rate, with: { per_second: 100 } }
bolts:
  pass: { use: select, with: { where: n >= 0 }, inputs: [numbers] }
"#;

#[test]
fn with_every_supervisor_gone_nothing_flows_and_they_stay_missed() {
    let (mut cluster, url) = cluster_running(STEADY, &[]);
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/steady"));
    await_reading(browser, "Throughput", |rate| !["–", "0/s"].contains(&rate));
    (0..2).for_each(|machine| cluster.kill_machine(machine));
    await_diagnosis(browser, &cluster, "steady", ["Not running", "lost-worker"]);
    await_reading(browser, "Throughput", |rate| rate == "0/s");
    browser.await_text(".node[data-id=numbers]", "not running");
    let top = cluster.gale(&["top"]).ok().stdout;
    assert_eq!(top.lines().nth(1).unwrap().split_whitespace().nth(2), Some("0"), "{top}");

    cluster.nimbus[0].process = None;
    cluster.nimbus[0].process = Some(gale_testbed::Process::start(&mut cluster.nimbus_command(0)));
    cluster.leader();
    browser.open(&url);
    browser.await_text(".tiles", "Need a look3 (1 topology, 2 lost supervisors)");
    let rows = browser.texts("#supervisors tbody tr");
    assert!(rows.iter().all(|it| it.contains("away since") && it.contains("1 of 2")), "{rows:?}");

    cluster.gale(&["kill", "steady", "--wait=0"]);
    browser.click("#supervisors button", "Forget");
    wait_for("one to be left", || (browser.texts("#supervisors td.name") == ["b"]).then_some(()));
    cluster.gale(&["cluster", "forget", "b"]).ok();
    await_gone(browser, "#supervisors td.name");
}
