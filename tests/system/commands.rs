//! `validate`, `build`, `graph`, and what `run` reports.

use serde_json::json;

use crate::scratch::{Scratch, example};

/// The header of a component; with nothing after it, an empty one.
const COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

/// A section that defines `func()`, and one that imports it as `launch`.
const IMPORTS_LAUNCH: &[u8] = b"\x07\x05\x01\x40\x00\x01\x00\x0a\x0b\x01\x00\x06launch\x01\x00";

#[test]
fn every_module_that_cannot_run_is_reported_at_once_and_nothing_runs() {
    let cases = [
        ("junk.wams", "there is no file or folder `junk.wams`", "did you mean `junk.wasm`?"),
        ("junk.wasm", "is not WebAssembly", "build it again"),
        ("core.wasm", "not a component", "wasm32-wasip2"),
        ("torn.wasm", "is not a valid component", "build it again"),
        ("empty.wasm", "exports no Gale bolt or spout", "export!"),
        ("greedy.wasm", "imports what Gale does not offer: `launch`", "WASI"),
        ("broken.rs", "cannot build `broken.rs`", "its messages are above"),
        ("GUESTS", "has several bolts", ":Obey"),
        ("GUESTS:Obye", "has no bolt `Obye`", "did you mean `Obey`?"),
        ("GUESTS:Countdown", "is a spout, not a bolt", "under `spouts`"),
    ];
    let bolts = (0..)
        .zip(cases)
        .map(|(at, (code, ..))| format!("  b{at}: {{ code: \"{code}\", inputs: [n] }}\n"));
    let save = "  save: { use: file, with: { path: out.jsonl }, inputs: [n] }";
    let text = format!(
        "name: x\nspouts: {{ n: {{ use: rate }} }}\nbolts:\n{}{save}",
        String::from_iter(bolts)
    );
    let scratch = Scratch::with_topology(&text);
    scratch.write("junk.wasm", "junk");
    scratch.write("core.wasm", b"\0asm\x01\0\0\0");
    scratch.write("torn.wasm", [COMPONENT, &IMPORTS_LAUNCH[..9]].concat());
    scratch.write("empty.wasm", COMPONENT);
    scratch.write("greedy.wasm", [COMPONENT, IMPORTS_LAUNCH].concat());
    scratch.write("broken.rs", "fn nothing( {}");

    let report = scratch.gale(&["validate", "--json"]).with_code(2).json();
    assert_eq!(report["errors"].as_array().unwrap().len(), cases.len(), "{report:#}");
    for (at, (_, message, help)) in cases.iter().enumerate() {
        let error = &report["errors"][at];
        assert_eq!((&error["line"], &error["column"]), (&(at + 4).into(), &15.into()), "{error}");
        assert!(error["message"].as_str().unwrap().contains(message), "{error}");
        assert!(error["help"].as_str().unwrap().contains(help), "{error}");
    }
    scratch.gale(&["run"]).with_code(2).said("--> topology.yaml:4:15").said("has 10 mistakes");
    assert!(!scratch.path("out.jsonl").exists());
}

#[test]
fn a_wrong_command_line_exits_with_2_and_a_missing_input_with_1() {
    let (scratch, file) = (Scratch::new(), example("word-count"));
    scratch.gale(&["run"]).with_code(2).said("cannot read topology.yaml");
    scratch.gale(&["run", &file, "--workers=0"]).with_code(2);
    scratch.gale(&["run", &file, "--set=inptu=a"]).with_code(2).said("did you mean `input`?");
    scratch.gale(&["run", &file, "--set=input=a"]).with_code(1).said("cannot read a: No such file");
}

#[test]
fn validate_says_what_each_sink_gets() {
    let ended = Scratch::new().gale(&["validate", &example("word-count")]).ok();
    assert!(
        ended.stdout.contains("4 components, 8 tasks\n  `save` gets at-least-once"),
        "{}",
        ended.stdout
    );
}

#[test]
fn graph_shows_each_edge_in_every_format() {
    let (scratch, file) = (Scratch::new(), example("word-count"));
    let edge = json!({ "from": "split", "stream": "default", "to": "count", "grouping": "fields", "by": ["word"] });
    assert_eq!(scratch.gale(&["graph", &file, "--json"]).ok().json()["edges"][1], edge);
    let formats = [
        ("text", "-> count (fields by word)"),
        ("dot", "\"split\" -> \"count\""),
        ("mermaid", "c1 -->|\"fields by word\"| c2"),
    ];
    for (format, edge) in formats {
        let shown = scratch.gale(&["graph", &file, "--format", format]).ok().stdout;
        assert!(shown.contains(edge), "{shown}");
    }
}

#[test]
fn a_built_module_runs_with_no_rust_and_a_damaged_cache() {
    let scratch = Scratch::new();
    scratch.gale(&["build", &example("word-count"), "--out", "."]).ok();
    let text = std::fs::read_to_string(example("word-count")).unwrap();
    scratch.write("topology.yaml", text.replace(".rs", ".wasm"));
    scratch.write("README.md", "whale whale");
    for _ in 0..2 {
        let mut command = scratch.command(&["run"]);
        gale_testbed::Process::start(command.env("PATH", "").env("GALE_CACHE_DIR", "cache"))
            .end_input()
            .ok();
        assert_eq!(
            scratch.records("counts.jsonl").last(),
            Some(&json!({ "word": "whale", "count": 2 }))
        );
        let compiled = Vec::from_iter(std::fs::read_dir(scratch.path("cache/compiled")).unwrap());
        assert_eq!(compiled.len(), 2);
        for file in compiled.into_iter().map(|file| file.unwrap().path()) {
            let mut code = std::fs::read(&file).unwrap();
            code[5000..9000].fill(0);
            std::fs::write(file, code).unwrap();
        }
    }
}

#[test]
fn a_run_ends_with_a_table_and_the_same_counts_as_json() {
    let scratch = Scratch::new();
    scratch.write("README.md", "a b\nc\n");
    let ended = scratch.run(&[&example("word-count"), "--workers=2"]).ok();
    let row = ended.stderr.lines().find(|line| line.starts_with("split ")).unwrap();
    assert_eq!(
        Vec::from_iter(row.split_whitespace()),
        ["split", "2", "2", "3", "2", "0", "0", "0", "0", "0"]
    );

    let stats = scratch.stats();
    assert_eq!(
        ["name", "guarantee", "state"].map(|key| &stats[key]),
        ["word-count", "at-least-once", "finished"]
    );
    assert!(
        (0..2).all(|at| stats["workers"][at]["supervisor"].is_string()
            && stats["workers"][at]["pid"].is_u64())
    );
    let counters =
        "tasks received emitted acked failed timed_out replayed pending dead_letters restarts";
    let split = counters.split(' ').map(|counter| scratch.count("split", counter));
    assert_eq!(Vec::from_iter(split), [2, 2, 3, 2, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn a_run_ignores_placement() {
    let scratch = Scratch::with_topology(
        "name: placed
spouts: { numbers: { use: rate, with: { count: 2 }, placement: { tier: edge } } }
bolts: { show: { use: console, inputs: [numbers], placement: { tier: cloud } } }",
    );
    assert_eq!(scratch.run(&[]).ok().stdout.lines().count(), 2);
}
