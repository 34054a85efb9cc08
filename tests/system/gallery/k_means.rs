use serde_json::Value;

use super::{root, run};
use crate::public_data;

fn pair(list: &Value) -> [f64; 2] {
    [0, 1].map(|axis| list[axis].as_f64().unwrap())
}

fn mean(points: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|axis| points.iter().map(|it| it[axis]).sum::<f64>() / points.len() as f64)
}

fn distance(a: [f64; 2], b: [f64; 2]) -> f64 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

/// Keeps every point, and works out each mean afresh. The first `k` points must differ.
fn check(places: &[Value], k: usize, printed: &[Value]) -> Vec<[f64; 2]> {
    let mut points = places.iter().map(|place| pair(&place["geometry"]["coordinates"]));
    let mut clusters = Vec::from_iter(points.by_ref().take(k).map(|point| vec![point]));
    for point in points {
        let away = |cluster: &[_]| distance(mean(cluster), point);
        clusters.iter_mut().min_by(|a, b| away(a).total_cmp(&away(b))).unwrap().push(point);
    }
    for (index, points) in clusters.iter().enumerate() {
        let last = printed.iter().rfind(|it| it["cluster"] == index).unwrap();
        assert_eq!(last["points"], points.len());
        assert!(distance(pair(&last["centre"]), mean(points)) < 1e-9, "{last}");
    }
    clusters.iter().map(|points| mean(points)).collect()
}

#[test]
fn each_centre_is_the_mean_of_the_points_that_were_nearest_to_it() {
    let scratch = root();
    let places = scratch.records("topologies/k-means/places.jsonl");
    let centres = check(&places, 4, &run(&scratch, "k-means", &[]));
    // The places were scattered around these.
    for source in [[-120.0, 37.0], [-150.0, 61.0], [140.0, 36.0], [-71.0, -33.0]] {
        assert!(centres.iter().any(|centre| distance(*centre, source) < 2.0), "{centres:?}");
    }
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn it_clusters_real_earthquakes() {
    let (scratch, file) = (root(), public_data::file("earthquakes.jsonl"));
    check(
        &scratch.records(&file),
        8,
        &run(&scratch, "k-means", &[&format!("input={file}"), "k=8"]),
    );
}
