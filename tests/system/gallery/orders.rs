use std::collections::BTreeMap;

use gale_testbed::{Kafka, Postgres, Process, wait_for};

use super::{HOUR, MINUTE, cents, root, seconds, sorted, table, text, time};
use crate::scratch::{example, records};

const ORDERS: &str = include_str!("../../../topologies/orders/orders.jsonl");
const PAYMENTS: &str = include_str!("../../../topologies/orders/payments.jsonl");

#[test]
fn revenue_the_best_products_and_unpaid_orders_equal_brute_force() {
    let (kafka, postgres, scratch) = (Kafka::start(), Postgres::start(), root());
    scratch.gale(&["test", &example("orders")]).ok();
    postgres.ask(include_str!("../../../topologies/orders/customers.sql"));
    kafka.produce("orders", &[], ORDERS);
    kafka.produce("payments", &[], PAYMENTS);
    let settings = [
        format!("--set=brokers={}", kafka.address()),
        format!("--set=database=postgres://gale@{}/postgres", postgres.address),
    ];
    let mut command = scratch.command(&[
        "run",
        &example("orders"),
        "--set=until=end",
        &settings[0],
        &settings[1],
    ]);
    let mut run = Process::start(command.env("DB_PASSWORD", Postgres::PASSWORD));

    let (mut revenue, mut sales, mut unpaid) =
        (BTreeMap::<_, (i64, i64)>::new(), BTreeMap::<_, BTreeMap<_, i64>>::new(), Vec::new());
    for order in records(ORDERS) {
        let (at, customer) =
            (seconds(text(&order["at"])), order["customer"].as_u64().unwrap() as usize);
        let total = cents(order["price"].as_f64().unwrap()) * order["quantity"].as_i64().unwrap();
        let country = ["Norway", "Chile", "Norway", "Japan", "Kenya", "unknown"][customer - 1];
        let (count, sum) = revenue.entry((country, at - at % MINUTE)).or_default();
        (*count, *sum) = (*count + 1, *sum + total);
        *sales
            .entry(at - at % HOUR)
            .or_default()
            .entry(text(&order["product"]).to_owned())
            .or_default() += total;
        let pays = |it: &serde_json::Value| {
            it["order"] == order["id"] && seconds(text(&it["at"])) <= at + 30 * MINUTE
        };
        unpaid.extend(
            (!records(PAYMENTS).iter().any(pays))
                .then(|| format!("{} {}", order["id"], money(total))),
        );
    }
    let revenue = revenue.into_iter().map(|((country, minute), (count, sum))| {
        format!("{country} {} {count} {}", time(minute), money(sum))
    });
    let best = sales.into_iter().flat_map(|(hour, products)| {
        let ranked = sorted(products.into_iter().map(|(product, total)| (-total, product)))
            .into_iter()
            .zip(1..=3);
        ranked.map(move |((total, product), rank)| {
            format!("{} {rank} {product} {}", time(hour), money(-total))
        })
    });
    for (name, columns, expected) in [
        ("revenue.csv", &["country", "window_start", "orders", "revenue"][..], sorted(revenue)),
        ("best.csv", &["window_start", "rank", "product", "revenue"], sorted(best)),
        ("unpaid.csv", &["id", "total"], sorted(unpaid)),
    ] {
        let lines = || {
            std::fs::read_to_string(scratch.path(name)).unwrap_or_default().matches('\n').count()
        };
        wait_for(name, || {
            assert!(run.child.try_wait().unwrap().is_none());
            (lines() > expected.len()).then_some(())
        });
        let found = table(scratch.path(name))
            .into_iter()
            .map(|row| Vec::from_iter(columns.iter().map(|it| &*row[*it])).join(" "));
        assert!(expected.len() > 5);
        assert_eq!(sorted(found), expected);
    }
}

fn money(cents: i64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}
