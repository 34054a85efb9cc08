//! Random inserts, updates and deletes go through every operator, with kills and rebalances.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Command;

use fastrand::Rng;
use gale_testbed::{Cluster, Layout, Process};
use serde_json::{Value, json};

use super::kill_worker_of;
use crate::pip;
use crate::scratch::{checkout, gale};

#[derive(Default)]
struct Input {
    orders: BTreeMap<i64, Value>,
    /// A customer may be there twice.
    customers: Vec<Value>,
}

fn line(row: &Value, op: &str) -> String {
    let mut row = row.clone();
    row["_op"] = op.into();
    format!("{row}\n")
}

impl Input {
    fn change(&mut self, cluster: &Cluster, rng: &mut Rng) {
        let [mut orders, mut customers] = [String::new(), String::new()];
        for _ in 0..1500 {
            let id = rng.i64(0..400);
            let or_null = |value: Value| if fastrand::u8(..12) == 0 { Value::Null } else { value };
            if rng.u8(..4) == 0 {
                self.orders.remove(&id);
                orders += &line(&json!({ "id": id }), "delete");
            } else {
                let order = json!({
                    "id": id,
                    "customer": or_null(rng.i64(0..40).into()),
                    "product": or_null(format!("p{}", rng.u8(..6) * rng.u8(..9)).into()),
                    "price": format!("{}.{:02}", rng.u8(..100), rng.u8(..4) * 25),
                    "weight": or_null((f64::from(rng.u16(..1000)) / 100.0).into()),
                    "tags": Vec::from_iter((0..rng.u8(..3)).map(|_| format!("t{}", rng.u8(..4)))),
                });
                orders += &line(&order, "insert");
                self.orders.insert(id, order);
            }
            if rng.u8(..10) == 0 && rng.usize(..60) < self.customers.len() {
                customers +=
                    &line(&self.customers.swap_remove(rng.usize(..self.customers.len())), "delete");
            } else if rng.u8(..20) == 0 {
                let country = rng.choice(["no", "se", "dk"]).unwrap();
                self.customers
                    .push(json!({ "id": or_null(rng.i64(5..50).into()), "country": country }));
                customers += &line(self.customers.last().unwrap(), "insert");
            }
        }
        for (name, text) in [("orders.jsonl", orders), ("customers.jsonl", customers)] {
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(cluster.path(name))
                .unwrap()
                .write_all(text.as_bytes())
                .unwrap();
        }
    }
}

#[test]
fn every_final_table_equals_duckdbs_through_kills_and_rebalances() {
    fastrand::seed(1);
    let (cluster, mut input, rng) =
        (Cluster::start(&gale(), Layout::SMALL), Input::default(), &mut Rng::with_seed(1));
    fs::write(cluster.path("topology.yaml"), include_str!("duckdb.yaml")).unwrap();
    input.change(&cluster, rng);
    cluster.gale(&["submit"]).ok();
    for victim in ["orders", "inner", "products"] {
        input.change(&cluster, rng);
        kill_worker_of(&cluster, "tables", victim);
        input.change(&cluster, rng);
        let sizes = [
            "products",
            "sizes",
            "cheapest",
            "heavy",
            "tagged",
            "inner",
            "left",
            "full",
            "countries",
        ];
        let sizes = sizes.map(|bolt| format!("-e{bolt}={}", rng.u8(1..4)));
        cluster
            .gale(&Vec::from_iter(
                ["rebalance", "tables"].into_iter().chain(sizes.iter().map(String::as_str)),
            ))
            .ok();
    }
    input.change(&cluster, rng);
    cluster.gale(&["kill", "tables"]).ok();
    // Without `follow` it reads what is left, and ends.
    fs::write(
        cluster.path("topology.yaml"),
        include_str!("duckdb.yaml").replace(", follow: true", ""),
    )
    .unwrap();
    cluster.gale(&["submit", "--resume"]).ok();
    assert_eq!(cluster.gale(&["wait", "tables", "--json"]).ok().json()["parked"], 0);

    let lines = |rows: &mut dyn Iterator<Item = &Value>| {
        String::from_iter(rows.map(|it| format!("{it}\n")))
    };
    fs::write(cluster.path("final-orders.jsonl"), lines(&mut input.orders.values())).unwrap();
    fs::write(cluster.path("final-customers.jsonl"), lines(&mut input.customers.iter())).unwrap();
    let mut python = Command::new("python3");
    python
        .arg(checkout().join("tests/system/tables/duckdb_check.py"))
        .current_dir(cluster.path(""));
    Process::start(python.env("PYTHONPATH", pip::duckdb())).end_input().ok();
}
