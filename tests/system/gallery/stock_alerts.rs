use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use serde_json::Value;

use super::{DAY, cents, root, run, seconds, sorted, table, text};
use crate::public_data;

/// The file must have one symbol after another, each in the order of time.
fn check(rows: &[BTreeMap<String, String>], alerts: &[Value]) {
    let mut expected = Vec::new();
    for rows in rows.chunk_by(|a, b| a["symbol"] == b["symbol"]) {
        let quotes = Vec::from_iter(rows.iter().map(|row| {
            let date = Date::strptime("%b %d %Y", &row["date"]).unwrap();
            (seconds(&format!("{date}T00:00:00Z")), row["price"].parse::<f64>().unwrap())
        }));
        for (index, (start, top)) in quotes.iter().enumerate() {
            let next = quotes[index + 1..].iter().take_while(|(at, _)| at - start <= 190 * DAY);
            let (dates, prices): (Vec<i64>, Vec<f64>) = next.copied().unzip();
            let mut alert = |name, date: i64, low| {
                expected.push((name, &*rows[0]["symbol"], date, cents(*top), cents(low)));
            };
            if let [a, b, c, d, ..] = prices[..]
                && (*top > a && a > b && b > c && c < d)
            {
                alert("rebound", dates[3], c);
            }
            if prices.first().is_some_and(|it| *it <= top * 0.8) && prices.iter().all(|it| it < top)
            {
                alert("slump", dates[0], prices[0]);
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(expected.iter().map(|it| it.0)).len(), 2);
    let alerts = alerts.iter().map(|it| {
        let [high, low] = ["high", "low"].map(|field| cents(it[field].as_f64().unwrap()));
        (text(&it["alert"]), text(&it["symbol"]), seconds(text(&it["date"])), high, low)
    });
    assert_eq!(sorted(alerts), sorted(expected));
}

#[test]
fn it_finds_every_rebound_and_slump_and_nothing_else() {
    let scratch = root();
    let prices = table(scratch.path("topologies/stock-alerts/prices.csv"));
    check(&prices, &run(&scratch, "stock-alerts", &[]));
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn it_finds_the_rebounds_and_slumps_of_real_prices() {
    let (scratch, file) = (root(), public_data::file("stocks.csv"));
    check(&table(&file), &run(&scratch, "stock-alerts", &[&format!("input={file}")]));
}
