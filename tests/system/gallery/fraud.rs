use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{DAY, HOUR, MAY, MINUTE, cents, root, run, seconds, sorted, table, text, time};

/// The file must be in the order of time.
fn check(rows: &[BTreeMap<String, String>], alerts: &[Value]) {
    let (mut ids, mut expected) = (BTreeSet::new(), Vec::new());
    let (mut last_paid, mut bursts) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for row in rows.iter().filter(|row| ids.insert(&row["id"])) {
        let (id, account, at) = (&*row["id"], &*row["account"], seconds(&row["at"]));
        let amount = cents(row["amount"].parse().unwrap());
        if amount >= 500_000 {
            expected.push(("large", id, account, at, amount));
        }
        if last_paid.insert((account, &row["recipient"]), at).is_none_or(|then| at - then > DAY) {
            expected.push(("new recipient", id, account, at, amount));
        }
        let burst = bursts.entry(account).or_default();
        burst.retain(|(then, _)| at - then <= HOUR);
        burst.push((at, amount));
        if burst.len() == 5 {
            expected.push(("many", id, account, at, burst.drain(..).map(|it| it.1).sum()));
        }
    }
    assert_eq!(BTreeSet::from_iter(expected.iter().map(|it| it.0)).len(), 3);
    let alerts = alerts.iter().map(|it| {
        let (at, amount) = (seconds(text(&it["at"])), cents(it["amount"].as_f64().unwrap()));
        (text(&it["rule"]), text(&it["id"]), text(&it["account"]), at, amount)
    });
    assert_eq!(sorted(alerts), sorted(expected));
}

#[test]
fn each_rule_alerts_on_just_the_payments_that_break_it() {
    let (scratch, mut rng) = (root(), fastrand::Rng::with_seed(1));
    check(&table(scratch.path("topologies/fraud/payments.csv")), &run(&scratch, "fraud", &[]));

    let (mut file, mut at) = (String::from("id,at,account,recipient,amount\n"), MAY);
    for id in 0..1500 {
        // Whole minutes, so that some payments are just an hour or a day apart.
        at += rng.i64(1..10) * MINUTE;
        let (account, recipient, amount) = (rng.u8(..4), rng.u8(..40), rng.u32(1..=52) * 100);
        let line = format!("p{id},{},a{account},r{recipient},{amount}\n", time(at));
        file += &line.repeat(if rng.u8(..10) == 0 { 2 } else { 1 });
    }
    scratch.write("in.csv", file);
    check(&table(scratch.path("in.csv")), &run(&scratch, "fraud", &["input=in.csv"]));
}
