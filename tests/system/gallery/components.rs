use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{root, run, table, text};
use crate::public_data;

/// Keeps each component as a set. Gives how many there are at the end.
fn check(edges: &[BTreeMap<String, String>], merges: &[Value]) -> usize {
    let (mut components, mut merges) = (Vec::<BTreeSet<&str>>::new(), merges.iter());
    for edge in edges {
        let (a, b) = (&*edge["origin"], &*edge["destination"]);
        if a == b || components.iter().any(|it| it.contains(a) && it.contains(b)) {
            continue;
        }
        let touched = components.extract_if(.., |it| it.contains(a) || it.contains(b));
        let merged = BTreeSet::from_iter(touched.flatten().chain([a, b]));
        let merge = merges.next().unwrap();
        assert_eq!((text(&merge["a"]), text(&merge["b"])), (a, b));
        assert!(["component", "absorbed"].iter().all(|it| merged.contains(text(&merge[it]))));
        assert_eq!(merge["size"], merged.len());
        components.push(merged);
        assert_eq!(merge["components"], components.len());
    }
    assert_eq!(merges.next(), None);
    components.len()
}

#[test]
fn it_emits_just_the_edges_that_join_two_components() {
    let (scratch, mut rng) = (root(), fastrand::Rng::with_seed(1));
    let routes = table(scratch.path("topologies/components/routes.csv"));
    assert_eq!(check(&routes, &run(&scratch, "components", &[])), 3);

    let edges = (0..600).map(|_| format!("{},{}\n", rng.u32(..600), rng.u32(..600)));
    scratch.write("in.csv", format!("origin,destination\n{}", String::from_iter(edges)));
    check(&table(scratch.path("in.csv")), &run(&scratch, "components", &["input=in.csv"]));
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn it_finds_the_components_of_real_flights() {
    let (scratch, file) = (root(), public_data::file("flights-airport.csv"));
    check(&table(&file), &run(&scratch, "components", &[&format!("input={file}")]));
}
