//! An order pipeline on Kafka and PostgreSQL is updated, rewound, rolled back and killed in a random
//! order. Its tables must end as if nothing had happened.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use gale_testbed::{Cluster, Kafka, Layout, Postgres, Process, http, signal, wait_for};
use serde_json::{Value, json};

use crate::pip;
use crate::scratch::{checkout, gale};

const NAME: &str = "orders";

/// 2024-05-01T00:00:00Z, in seconds.
const START: i64 = 1_714_521_600;

const WITH_TOP: &str = "aggregates: { top: max(cents), total: sum(cents), orders: count() }\n";
const WITH_NOTE: &str =
    "fields: { note: string, at: time, kind: string, shop: string, id: int, cents: int }\n";

struct Pipeline {
    cluster: Cluster,
    kafka: Kafka,
    postgres: Postgres,
    rng: Rng,
    /// The lines that have been produced, and the event time that they have reached.
    events: String,
    now: i64,
}

impl Pipeline {
    fn start(seed: u64) -> Self {
        let (kafka, postgres) = (Kafka::start(), Postgres::start());
        postgres.ask(
            "CREATE TABLE alerts (id int); CREATE TABLE totals (shop text, window_start timestamptz, \
             window_end timestamptz, orders int, total int, top int, PRIMARY KEY (shop, window_start))",
        );
        let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
        cluster.environment.push(("PASSWORD", Postgres::PASSWORD.into()));
        cluster.add_supervisor("a", &["--slots=2", "--allow-env=PASSWORD", "--allow-net=*"]);
        fs::write(cluster.path("topology.yaml"), include_str!("topology.yaml")).unwrap();
        let servers = json!({ "brokers": kafka.address(), "database": postgres.url() });
        fs::write(cluster.path("servers.yaml"), servers.to_string()).unwrap();
        let (rng, events) = (Rng::with_seed(seed), String::new());
        let mut pipeline = Self { cluster, kafka, postgres, rng, events, now: START };
        pipeline.produce();
        pipeline.cluster.gale(&["submit", "--values=servers.yaml"]).ok();
        pipeline
    }

    /// Produces 50 s of orders. Most are paid within 20 s, which may be in the next call.
    fn produce(&mut self) {
        for partition in 0..3 {
            let of_second = |second: i64| {
                let [placed, paid] = [second, second - 17].map(|it| (it - START) * 3 + partition);
                let is_paid = paid >= 0 && paid % 7 != 0;
                [("order", placed)]
                    .into_iter()
                    .chain(is_paid.then_some(("payment", paid)))
                    .map(move |it| (second, it))
            };
            self.send(partition, (self.now..self.now + 50).flat_map(of_second));
        }
        self.now += 50;
    }

    fn send(&mut self, partition: i64, events: impl Iterator<Item = (i64, (&'static str, i64))>) {
        let lines = String::from_iter(events.map(|(second, (kind, id))| {
            let at = jiff::Timestamp::from_second(second).unwrap().to_string();
            let (shop, cents) = (format!("shop/{}", id % 4), self.rng.i64(1..10_000));
            format!(
                "{}\n",
                json!({ "kind": kind, "shop": shop, "id": id, "cents": cents, "at": at })
            )
        }));
        self.kafka.produce("events", &[&format!("-p{partition}")], &lines);
        self.events += &lines;
    }

    /// Waits until the last minute that has ended is in the table, and no sink is muted.
    fn await_totals(&self) {
        let end = (self.now - 1) / 60 * 60;
        let sql = format!("SELECT count(*) FROM totals WHERE window_end = to_timestamp({end})");
        wait_for("the last minute", || (self.postgres.ask(&sql) == "4").then_some(()));
        self.cluster.await_status(NAME, "to unmute", |it| {
            it["muted"] == json!([]) && it["state"] == "active"
        });
    }

    fn update(&self, values: &str, more: &[&str]) -> gale_testbed::Ended {
        fs::write(self.cluster.path("changes.yaml"), values).unwrap();
        let submit = ["submit", "--update", "--values=servers.yaml", "--values=changes.yaml"];
        self.cluster.gale(&[&submit, more].concat()).ok()
    }

    fn history(&self) -> Value {
        self.cluster.gale(&["history", NAME, "--json"]).ok().json()
    }

    fn rewind(&self, checkpoint: &Value) {
        let to = format!("--to={}", checkpoint["id"]);
        let rewound = self.cluster.gale(&["rewind", NAME, &to, "--mute=alerts"]).ok();
        rewound
            .said("`alerts` is muted")
            .said("`totals` gets every row after that checkpoint again");
    }

    fn rewind_anywhere(&mut self) {
        let kept = self.history()["checkpoints"].as_array().unwrap().clone();
        let target = self.rng.choice(&kept).unwrap();
        self.rewind(target);
    }

    fn kill_a_worker(&mut self) {
        self.rng
            .choice(self.cluster.workers())
            .into_iter()
            .for_each(|pid| signal(pid, libc::SIGKILL));
    }

    fn check(&self) {
        let totals = "SELECT shop, extract(epoch FROM window_start)::int AS start, orders, total, top FROM totals";
        for (file, query) in [("totals.csv", totals), ("alerts.csv", "TABLE alerts")] {
            let table = self.postgres.ask(&format!("COPY ({query}) TO STDOUT CSV HEADER"));
            fs::write(self.cluster.path(file), table).unwrap();
        }
        fs::write(self.cluster.path("events.jsonl"), &self.events).unwrap();
        let mut python = Command::new("python3");
        python.arg(checkout().join("tests/system/evolving/check.py"));
        python.current_dir(self.cluster.path("")).env("PYTHONPATH", pip::duckdb());
        Process::start(&mut python).end_input().ok();
    }
}

#[test]
fn the_tables_are_right_after_updates_rewinds_rollbacks_and_kills() {
    let mut pipeline = Pipeline::start(std::env::var("SEED").map_or(1, |it| it.parse().unwrap()));
    pipeline.produce();
    pipeline.await_totals();

    let address = pipeline.cluster.nimbus[0].address;
    let ask = |key: &str| {
        http(address, &format!("GET /api/v1/topologies/orders/state/minutes/{key}"), &[], "")
    };
    let open = ask("shop%2F1").is(200, "gale-checkpoint").json();
    assert_eq!(open["state"]["windows"][0]["window_start"], "2024-05-01T00:01:00Z", "{open}");
    ask("shop%2F9").is(404, "error");

    let report = pipeline.update(&[WITH_TOP, WITH_NOTE].concat(), &["--dry-run"]).stdout;
    for line in ["`minutes` starts empty: `top`", "`pairs` starts empty: `note`", "`minutes` keeps"]
    {
        assert!(report.contains(line), "{report}");
    }
    pipeline.update(WITH_TOP, &[]);

    let mut steps = Vec::from_iter(0..8);
    pipeline.rng.shuffle(&mut steps);
    for step in steps {
        // The harness shows this if the test fails.
        eprintln!("step {step}");
        pipeline.produce();
        match step {
            0 => drop(pipeline.update(&format!("{WITH_TOP}{WITH_NOTE}wait: 45s"), &[])),
            1 => drop(pipeline.update("key_groups: 7\nwait: 20s", &[])),
            2 => drop(pipeline.cluster.gale(&["rollback", NAME]).ok()),
            3 => pipeline.kill_a_worker(),
            4 => pipeline.rewind_anywhere(),
            5 => {
                pipeline.rewind_anywhere();
                pipeline.kill_a_worker();
            }
            6 => {
                pipeline.cluster.gale(&["kill", NAME]).ok();
                pipeline.rewind_anywhere();
            }
            _ => {
                pipeline.rewind_anywhere();
                let kept = pipeline.history()["checkpoints"].as_array().unwrap().clone();
                pipeline.rewind(kept.iter().rfind(|it| it["before"] == "a rewind").unwrap());
            }
        }
        pipeline.await_totals();
    }

    pipeline.update(WITH_TOP, &[]);
    (0..2).for_each(|_| pipeline.produce());
    let end = pipeline.now + 3600;
    (0..3).for_each(|partition| pipeline.send(partition, [(end, ("end", 0))].into_iter()));
    pipeline.now += 60;
    pipeline.await_totals();
    pipeline.cluster.gale(&["kill", NAME]).ok();
    pipeline.check();

    // The topic then no longer has what a rewind would read.
    pipeline.cluster.gale(&["submit", "--resume"]).ok();
    pipeline.kafka.admin(&["trim events 1000"]);
    let oldest = format!("--to={}", pipeline.history()["checkpoints"][0]["id"]);
    pipeline.cluster.gale(&["rewind", NAME, &oldest]).with_code(1).said("no longer has");
    assert_eq!(pipeline.cluster.status(NAME)["state"], "active");
}
