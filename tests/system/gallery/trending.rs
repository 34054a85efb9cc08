use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{MAY, MINUTE, root, run, seconds, sorted, text, time};

/// Each tag's count, by region and the end of the window.
fn count(posts: &[Value]) -> BTreeMap<(&str, i64), BTreeMap<String, u64>> {
    let (mut votes, mut windows) = (Vec::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for post in posts {
        let (at, region) = (seconds(text(&post["at"])), text(&post["region"]));
        for word in text(&post["text"]).split([' ', '?']).filter(|word| word.starts_with('#')) {
            let vote = (region, text(&post["user"]), word.to_lowercase());
            if votes.iter().any(|(it, then)| *it == vote && i64::abs(at - then) < 10 * MINUTE) {
                continue;
            }
            for later in 1..=3 {
                let end = (at / (10 * MINUTE) + later) * 10 * MINUTE;
                *windows.entry((region, end)).or_default().entry(vote.2.clone()).or_default() += 1;
            }
            votes.push((vote, at));
        }
    }
    windows
}

/// Tags that tie may come in any order.
fn check(posts: &[Value], chart: &[Value]) {
    let mut rows = 0;
    for ((region, end), tags) in count(posts) {
        let own = chart.iter().filter(|it| it["region"] == region && it["until"] == time(end));
        let own =
            sorted(own.map(|it| (it["rank"].as_u64(), it["count"].as_u64(), text(&it["tag"]))));
        let best = sorted(tags.values().map(Reverse)).into_iter().take(3);
        let best = (1..).zip(best).map(|(rank, count)| (Some(rank), Some(*count.0)));
        assert_eq!(Vec::from_iter(own.iter().map(|it| (it.0, it.1))), Vec::from_iter(best));
        assert!(own.iter().all(|(_, count, tag)| tags.get(*tag).copied() == *count), "{own:?}");
        rows += own.len();
    }
    assert!(rows > 0 && rows == chart.len());
}

#[test]
fn the_chart_has_the_commonest_tags_of_each_region_and_window() {
    let (scratch, mut rng) = (root(), fastrand::Rng::with_seed(1));
    check(&scratch.records("topologies/trending/posts.jsonl"), &run(&scratch, "trending", &[]));

    let posts = Vec::from_iter((0..1500).map(|n| {
        let [a, b] = [40, 5].map(|most| rng.u32(..most) * rng.u32(..most) / most);
        let (at, region) = (time(MAY + n * 7 - rng.i64(0..MINUTE)), rng.choice(["n", "s", "e"]));
        let (user, text) = (format!("u{}", rng.u8(..30)), format!("#t{a} and #T{b}"));
        json!({ "at": at, "region": region, "user": user, "text": text })
    }));
    scratch.write("in.jsonl", String::from_iter(posts.iter().map(|post| format!("{post}\n"))));
    check(&posts, &run(&scratch, "trending", &["input=in.jsonl"]));
}
