use std::collections::BTreeSet;

use gale_testbed::http;

use super::{Guarded, TOKEN};
use crate::scratch::{records, with_guests};

#[test]
fn what_is_past_a_limit_is_refused_with_the_limit_and_what_users_bring_is_not() {
    let cluster = Guarded::start(false, &[]);
    let chain = |bolts: usize, comment: usize| {
        let bolt = |n| {
            format!(
                "  bolt-{n}:\n    use: file\n    with: {{ path: out-{n}.jsonl }}\n    inputs: [numbers]\n"
            )
        };
        let head = format!(
            "name: wide\n#{}\nspouts: {{ numbers: {{ use: rate }} }}\nbolts:\n",
            "x".repeat(comment)
        );
        cluster.scratch.write("topology.yaml", head + &(0..bolts).map(bolt).collect::<String>());
        cluster.gale(&["submit", "--detach"])
    };
    chain(1, 2 << 20).with_code(2).said("larger than 1 MiB");
    chain(1, 400 << 10).with_code(2).said("the limit is 300 KiB");
    chain(1000, 0).ok();
    cluster.gale(&["validate", "/dev/zero"]).with_code(2).said("larger than 1 MiB");

    std::fs::File::create(cluster.scratch.path("huge.wasm")).unwrap().set_len(257 << 20).unwrap();
    cluster.scratch.write(
        "huge.yaml",
        "name: huge\nspouts: { a: { use: rate } }\nbolts: { b: { code: huge.wasm, inputs: [a] } }",
    );
    cluster.gale(&["submit", "huge.yaml"]).with_code(2).said("larger than 256 MiB");
    let headers = [&format!("Authorization: Bearer {TOKEN}"), "Content-Type: application/json"];
    http(
        cluster.address,
        "POST /api/v1/topologies/wide/kill",
        &headers,
        &" ".repeat((1 << 20) + 1),
    )
    .is(413, "at most 1 MiB");
}

#[test]
fn at_their_cap_dead_letters_pause_their_topology_and_none_is_lost() {
    let picky = r#"
name: picky
variables: { every: 1 }
spouts: { numbers: { use: rate, with: { per_second: 400 }, emits: [n] } }
bolts:
  picky: { code: "GUESTS:Picky", with: { every: "${every}", micros: 0 }, inputs: [numbers], emits: [n, source, task] }
  save: { use: file, with: { path: out.jsonl }, inputs: [picky] }
"#;
    let mut cluster = Guarded::start(false, &["--max-parked=1MiB"]);
    cluster.add_supervisor("a", &[]);
    cluster.scratch.write("topology.yaml", with_guests(picky));
    cluster.gale(&["submit"]).ok();
    let await_pause = |at_least: u64| {
        let status = cluster.await_status("picky", |it| {
            let spout = &it["components"]["numbers"];
            it["state"] == "inactive"
                && spout["pending"] == 0
                && spout["emitted"].as_u64() > Some(at_least)
        });
        assert!(
            status["waiting"][0]
                .as_str()
                .unwrap()
                .contains("reached 1MiB (Nimbus's `--max-parked`)"),
            "{status:#}"
        );
    };
    await_pause(0);
    let cleared = records(&cluster.gale(&["dead-letters", "picky", "--clear"]).ok().stdout);
    await_pause(cleared.len() as u64 + 100);

    cluster.gale(&["submit", "--update", "--set=every=0"]).ok().said("picky is inactive");
    cluster.gale(&["dead-letters", "picky", "--replay"]).ok().said("has 0 dead letters parked");
    cluster.await_status("picky", |it| it["state"] == "active");
    let status = cluster.gale(&["kill", "picky", "--json"]).ok().json();
    let saved = cluster.scratch.records("out.jsonl");
    let all =
        cleared.iter().map(|it| &it["record"]).chain(&saved).map(|it| it["n"].as_u64().unwrap());
    let emitted = status["components"]["numbers"]["emitted"].as_u64().unwrap();
    assert_eq!(
        (BTreeSet::from_iter(all), (cleared.len() + saved.len()) as u64),
        ((0..emitted).collect(), emitted)
    );
}
