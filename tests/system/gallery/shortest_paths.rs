use std::collections::BTreeMap;

use super::{root, run, table, text};
use crate::scratch::Scratch;

/// Goes over all the roads until nothing changes.
fn check(scratch: &Scratch, input: &str, start: &str) -> usize {
    let (roads, mut expected) = (table(scratch.path(input)), BTreeMap::from([(start, 0)]));
    let mut before = BTreeMap::new();
    while before != expected {
        before = expected.clone();
        for road in &roads {
            let Some(from) = expected.get(&*road["origin"]) else { continue };
            let offer = from + road["km"].parse::<i64>().unwrap();
            let best = expected.entry(&road["destination"]).or_insert(offer);
            *best = offer.min(*best);
        }
    }
    let rows =
        run(scratch, "shortest-paths", &[&format!("input={input}"), &format!("start={start}")]);
    let last = rows.iter().map(|row| (text(&row["place"]), row["distance"].as_i64().unwrap()));
    let mut found = BTreeMap::new();
    found.extend(last);
    assert_eq!(found, expected);
    found.len()
}

#[test]
fn each_places_last_record_is_its_shortest_distance() {
    let (scratch, mut rng) = (root(), fastrand::Rng::with_seed(1));
    assert_eq!(check(&scratch, "topologies/shortest-paths/roads.csv", "Alder"), 7);
    let roads =
        (0..8000).map(|_| format!("p{},p{},{}\n", rng.u32(..2000), rng.u32(..2000), rng.u32(..99)));
    scratch
        .write("in.csv", format!("origin,destination,km\np0,p1,5\n{}", String::from_iter(roads)));
    assert!(check(&scratch, "in.csv", "p0") > 1500);
}
