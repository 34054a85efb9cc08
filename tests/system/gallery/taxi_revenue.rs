use std::collections::BTreeMap;

use jiff::civil::Date;

use super::{cents, root, run, seconds, sorted, table, text};
use crate::public_data;

/// Both the made-up trips and the real ones cross a change of the clocks.
fn check([trips, zones]: [&str; 2], settings: &[&str]) {
    let (scratch, mut expected) = (root(), BTreeMap::<_, (u64, i64)>::new());
    let zones = table(scratch.path(zones));
    for trip in table(scratch.path(trips)) {
        let zone = zones.iter().find(|zone| zone["LocationID"] == trip["PULocationID"]);
        let day: Date = trip["tpep_pickup_datetime"][..10].parse().unwrap();
        let midnight = day.in_tz("America/New_York").unwrap().timestamp().as_second();
        let total = expected.entry((zone.map_or("Unknown", |it| &it["borough"]), midnight));
        let (count, revenue) = total.or_default();
        *count += 1;
        *revenue += cents(trip["total_amount"].parse().unwrap());
    }
    let report = run(&scratch, "taxi-revenue", settings);
    let report = report.iter().map(|it| {
        let total = (it["trips"].as_u64().unwrap(), cents(it["revenue"].as_f64().unwrap()));
        ((text(&it["borough"]), seconds(text(&it["since"]))), total)
    });
    assert_eq!(sorted(report), sorted(expected));
}

#[test]
fn every_trip_counts_once_for_its_borough_and_local_day() {
    check(["topologies/taxi-revenue/trips.csv", "topologies/taxi-revenue/zones.csv"], &[]);
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn every_real_trip_counts_once() {
    let [trips, zones] = ["taxis.csv", "taxi_zones.csv"].map(public_data::file);
    check([&trips, &zones], &[&format!("input={trips}"), &format!("zones={zones}")]);
}
