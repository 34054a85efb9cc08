//! The topologies under topologies/.

use std::collections::{BTreeMap, BTreeSet};

use gale_testbed::{Cluster, Layout, wait_for};

use crate::scratch::{Scratch, checkout, example, gale, records};

const FILES: [&str; 2] = ["--set=input=in.txt", "--set=output=out.jsonl"];

/// Text made of known words, and how often each is in it.
fn book() -> (String, BTreeMap<String, u64>) {
    let (mut rng, mut text, mut counts) =
        (fastrand::Rng::with_seed(1), "\u{feff}".to_owned(), BTreeMap::new());
    for _ in 0..40_000 {
        let stem =
            rng.choice(["whale", "Whale", "\"quoted\"", "baleine-à-bosse", "🐳", "a\\"]).unwrap();
        let word = format!("{stem}{}", rng.u32(..1 << rng.clone().u8(..11)));
        text += &word;
        text += rng.choice([" ", " ", " ", "  ", "\t", "\n", "\r\n", "\n\n", "\u{2003}"]).unwrap();
        *counts.entry(word).or_default() += 1;
    }
    (text, counts)
}

/// The book was read three times.
fn assert_totals(scratch: &Scratch, counts: &BTreeMap<String, u64>, how: &str) {
    let totals = scratch.records("out.jsonl").into_iter().map(|record| {
        (record["word"].as_str().unwrap().to_owned(), record["count"].as_u64().unwrap())
    });
    let expected = counts.iter().map(|(word, count)| (word.clone(), count * 3));
    assert!(totals.collect::<BTreeMap<_, _>>() == expected.collect(), "{how}");
}

#[test]
fn word_count_gives_exact_totals_however_it_is_run() {
    let (scratch, (text, counts)) = (Scratch::new(), book());
    scratch.write("in.txt", text);
    for how in ["--workers=1", "--workers=2", "--workers=5", "--set=guarantee=at-most-once"] {
        scratch.run(&[&example("word-count"), FILES[0], FILES[1], "--set=repeat=3", how]).ok();
        assert_totals(&scratch, &counts, how);
        assert_eq!(scratch.count("count", "received"), 120_000);
    }
}

#[test]
fn exact_word_count_gives_the_same_totals_and_passes_its_tests() {
    let (scratch, (text, counts), file) = (Scratch::new(), book(), example("exact-word-count"));
    scratch.write("in.txt", text);
    for how in ["--workers=1", "--workers=3"] {
        scratch.run(&[&file, FILES[0], FILES[1], "--set=repeat=3", how]).ok();
        assert_totals(&scratch, &counts, how);
        assert_eq!(scratch.stats()["sinks"][0]["guarantee"], "exactly-once");
    }
    scratch.gale(&["test", &file]).ok();
}

#[test]
fn polyglot_gives_the_same_totals_through_four_languages_and_passes_its_tests() {
    let (scratch, (text, counts)) = (Scratch::new(), book());
    scratch.write("in.txt", text);
    for how in ["--workers=2", "--set=guarantee=at-most-once"] {
        scratch.run(&[&example("polyglot"), FILES[0], FILES[1], "--set=repeat=3", how]).ok();
        assert_totals(&scratch, &counts, how);
    }
    scratch.gale(&["test", &example("polyglot")]).ok();
}

fn every_line_arrives(fault: &str, counter: &str) {
    let (scratch, lines) =
        (Scratch::new(), BTreeSet::from_iter((0..2000).map(|n| format!("line {n}"))));
    scratch.write("in.txt", Vec::from_iter(lines.clone()).join("\n"));
    for workers in ["--workers=1", "--workers=2"] {
        let fault = format!("--set=fault={fault}");
        scratch.run(&[&example("replay"), FILES[0], FILES[1], &fault, workers]).ok();
        assert!(BTreeSet::from_iter(scratch.column("out.jsonl", "line")) == lines);
        assert!(scratch.count("flaky", counter) > 0, "{}", scratch.stats());
        assert_eq!((scratch.count("lines", "acked"), scratch.count("lines", "pending")), (2000, 0));
    }
}

#[test]
fn replay_loses_no_line_to_a_bolt_that_fails() {
    every_line_arrives("fail", "failed");
}

#[test]
fn replay_loses_no_line_to_a_bolt_that_traps() {
    every_line_arrives("trap", "restarts");
}

#[test]
fn replay_loses_no_line_to_a_bolt_that_forgets() {
    every_line_arrives("forget", "timed_out");
}

#[test]
fn groupings_shows_who_got_what() {
    let (scratch, input) = (Scratch::new(), checkout().join("topologies/groupings/animals.txt"));
    let animals = std::fs::read_to_string(input).unwrap();
    scratch.write("in.txt", &animals);
    scratch.run(&[&example("groupings"), FILES[0], FILES[1], "--workers=2"]).ok();
    let records = scratch.records("out.jsonl");
    let got = |grouping: &str| -> Vec<(&str, u64)> {
        let own = records.iter().filter(|record| record["grouping"] == grouping);
        own.map(|it| (it["line"].as_str().unwrap(), it["task"].as_u64().unwrap())).collect()
    };
    let (lines, kinds) = (animals.lines().count(), BTreeSet::from_iter(animals.lines()).len());
    for grouping in
        ["shuffle", "none", "local-or-shuffle", "fields", "partial-key", "global", "direct"]
    {
        assert_eq!(got(grouping).len(), lines, "{grouping}");
    }
    assert_eq!(got("all").len(), 3 * lines);
    assert_eq!(BTreeSet::from_iter(got("shuffle").iter().map(|(_, task)| task)).len(), 3);
    assert_eq!(BTreeSet::from_iter(got("fields")).len(), kinds);
    assert!(kinds < lines && got("global").iter().all(|(_, task)| *task == 0));
    assert!(got("direct").iter().all(|(line, task)| line.len() as u64 % 3 == *task));
}

#[test]
fn the_commands_that_make_cluster_suggests_keep_the_totals_right() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    std::os::unix::fs::symlink(checkout().join("topologies"), cluster.path("topologies")).unwrap();
    // Long enough that the script's number of passes does not end during the test.
    std::fs::write(cluster.path("README.md"), "the\n".repeat(10_000)).unwrap();
    let script = std::fs::read_to_string(checkout().join("scripts/cluster")).unwrap();
    let commands = script.lines().filter_map(|line| line.strip_prefix("  gale "));
    let commands = Vec::from_iter(commands.map(|line| Vec::from_iter(line.split(' '))));
    assert!(commands.iter().any(|args| args[0] == "rebalance"));
    let written = || std::fs::read_to_string(cluster.path("counts.jsonl")).unwrap_or_default();
    for args in &commands {
        let before = written().len();
        cluster.gale(args).ok();
        if matches!(args[0], "submit" | "rebalance") {
            wait_for("another total", || (written().len() > before).then_some(()));
        }
    }
    let name = commands.last().unwrap()[1];
    let total = cluster.gale(&["query", name, "count", "the"]).ok().json();
    assert_eq!(total["state"]["count"], cluster.status(name)["components"]["lines"]["emitted"]);
    assert!(records(&written()).iter().map(|it| it["count"].as_u64()).is_sorted());
}
