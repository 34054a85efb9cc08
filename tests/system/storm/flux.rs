//! Flux files, run as they are and converted.

use std::collections::BTreeMap;

use gale_testbed::Process;
use serde_json::json;

use super::{add_resources, run, sorted};
use crate::scratch::{Scratch, checkout, records};

#[test]
fn the_example_gives_the_same_counts_as_it_is_and_converted() {
    let (scratch, example) = (Scratch::new(), checkout().join("topologies/storm/flux.yaml"));
    let example = example.to_str().unwrap();
    scratch.write("in.txt", "to be or\nnot to be\n".repeat(100));
    let direct = run(&scratch, &[example, "--set=input=in.txt"]).ok().stdout;
    let last: BTreeMap<_, _> = records(&direct)
        .iter()
        .map(|it| (it["word"].as_str().unwrap().to_owned(), it["count"].clone()))
        .collect();
    assert_eq!(json!(last), json!({ "to": 200, "be": 200, "or": 100, "not": 100 }));

    let converted = scratch.gale(&["convert", example, "--set=input=in.txt"]).ok();
    scratch.write("topology.yaml", converted.stdout);
    let resources = checkout().join("topologies/storm/resources");
    std::os::unix::fs::symlink(resources, scratch.path("resources")).unwrap();
    let again = run(&scratch, &[]).ok().stdout;
    assert_eq!(sorted(again.lines().collect()), sorted(direct.lines().collect()));
    scratch.gale(&["convert", "topology.yaml"]).with_code(2).said("is not a Flux file");
}

#[test]
fn storms_sample_classes_run() {
    let flux = r#"
name: samples
spouts: [{ id: words, className: org.apache.storm.testing.TestWordSpout }]
bolts:
  - { id: count, className: backtype.storm.testing.TestWordCounter, parallelism: 2 }
  - { id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
streams:
  - { from: words, to: count, grouping: { type: FIELDS, args: [word] } }
  - { from: count, to: log, grouping: { type: SHUFFLE } }
"#;
    let scratch = Scratch::with_topology(flux);
    assert_eq!(scratch.gale(&["graph", "--json"]).ok().json()["components"]["count"]["tasks"], 2);
    let mut gale = scratch.start(&["run"]);
    gale.wait_to_say("\"count\":3");
    gale.signal(libc::SIGINT);
    let mut counts = BTreeMap::new();
    for record in records(&gale.wait().ok().stdout) {
        let count = counts.entry(record["word"].to_string()).or_insert(0);
        *count += 1;
        assert_eq!(record["count"], *count);
    }
}

const MAIN: &str = r#"
name: ${name}
includes:
  - { resource: true, file: /base.yaml }
  - { resource: false, file: site.yaml, override: true }
config:
  topology.workers: ${workers}
  topology.max.spout.pending: 10
  topology.acker.executors: 0
  topology.kryo.register: [com.example.Thing]
  hosts: ${hosts}
  first.host: "${hosts[0]}"
  is.live: yes
spouts:
  - id: source
    className: org.apache.storm.flux.wrappers.spouts.FluxShellSpout
    constructorArgs: [[python3, ${script}, ${ENV-FLUX_MODE}, 5]]
    configMethods:
      - { name: setDefaultStream, args: [[line]] }
      - { name: setNamedStream, args: [picked, [line, "no"]] }
streams:
  - { name: a --> b, from: source, to: work, grouping: { type: DIRECT, streamId: picked } }
  - { from: source, to: work, grouping: { type: LOCAL_OR_SHUFFLE } }
  - { from: source, to: log, grouping: { type: ALL } }
  - { from: work, to: log, grouping: { type: NONE, streamId: default } }
"#;

const BASE: &str = r#"
name: ignored
config: { topology.workers: 9, topology.message.timeout.secs: 45 }
bolts:
  - id: work
    className: org.apache.storm.flux.wrappers.bolts.FluxShellBolt
    constructorArgs: [[node, work.js], [word]]
    parallelism: 2
    numTasks: 4
    config: { topology.subprocess.timeout.secs: 90, is.live: "no" }
    configMethods: [{ name: addComponentConfig, args: [topology.tick.tuple.freq.secs, 5] }]
  - { id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
"#;

const CONVERTED: &str = r#"name: mine
workers: 2
max_pending: 500
guarantee: at-most-once
message_timeout: 45s

spouts:
  source:
    shell: [python3, "a\", b: $${c}", fast, "5"]
    resources: ../../../multilang/resources
    with:
      topology.kryo.register: [com.example.Thing]
      hosts: [h1, "no"]
      first.host: h1
      is.live: true
    emits: [line]
    streams: { picked: [line, "no"] }

bolts:
  work:
    shell: [node, work.js]
    parallelism: 4
    resources: ../../../multilang/resources
    with:
      topology.kryo.register: [com.example.Thing]
      hosts: [h1, "no"]
      first.host: h1
      is.live: "no"
    tick: 5s
    limits: { tuple: 90s }
    inputs:
      - { from: source.picked, grouping: direct }
      - { from: source, grouping: local-or-shuffle }
    emits: [word]
  log:
    use: console
    inputs: [{ from: source, grouping: all }, work]
"#;

const FLUX_FILE: &str = "src/main/resources/main.yaml";

fn maven_project() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("pom.xml", "");
    scratch.write(FLUX_FILE, MAIN);
    scratch.write("src/main/resources/base.yaml", BASE);
    scratch.write("site.yaml", "config: { topology.max.spout.pending: 500 }");
    scratch.write("dev.properties", "name=theirs\nworkers = 2\nhosts=[\"h1\", \"no\"]\nspare=1\n");
    add_resources(&scratch.path("multilang/resources"));
    scratch
}

fn with_values(scratch: &Scratch, args: &[&str]) -> gale_testbed::Ended {
    let values =
        [FLUX_FILE, "--filter=dev.properties", "--set=name=mine", "--set=script=a\", b: ${c}"];
    Process::start(scratch.command(&[args, &values].concat()).env("FLUX_MODE", "fast")).end_input()
}

#[test]
fn includes_values_and_config_all_arrive_in_the_converted_file() {
    let scratch = maven_project();
    let converted = with_values(&scratch, &["convert"]).ok();
    assert_eq!(converted.stdout, CONVERTED);
    converted.said("main.yaml:10: `topology.kryo.register` means nothing to Gale");

    let copy = "src/main/resources/topology.yaml";
    scratch.write(copy, CONVERTED);
    for command in ["validate", "graph"] {
        let of_flux = with_values(&scratch, &[command, "--json"]).ok().json();
        assert_eq!(scratch.gale(&[command, copy, "--json"]).ok().json(), of_flux);
    }
    scratch
        .gale(&["validate", copy, "--filter=dev.properties"])
        .with_code(2)
        .said("for Flux files");
    with_values(&scratch, &["validate", "--set=nmae=x"]).with_code(2).said("did you mean `name`?");
}

#[test]
fn a_mistake_in_an_included_file_is_placed_in_that_file() {
    let scratch = maven_project();
    scratch.write(
        "src/main/resources/base.yaml",
        BASE.replace("org.apache.storm.flux.wrappers.bolts.Log", "my.Log"),
    );
    let ended = with_values(&scratch, &["validate", "--json"]).with_code(2);
    ended.said("base.yaml:12:27").said("className: my.LogInfoBolt");
    let error = &ended.json()["errors"][0];
    assert!(error["file"].as_str().unwrap().ends_with("base.yaml"));
    assert_eq!(error["message"], "the Java class `my.LogInfoBolt` needs its jar");
}

#[test]
fn the_stream_that_closes_a_cycle_becomes_feedback() {
    let scratch = Scratch::with_topology(
        "name: cycle
spouts:
  - { id: words, className: org.apache.storm.testing.TestWordSpout }
bolts:
  - { id: tail, className: org.apache.storm.testing.TestWordCounter }
  - { id: head, className: org.apache.storm.testing.TestWordCounter }
streams:
  - { from: tail, to: head, grouping: { type: SHUFFLE } }
  - { from: head, to: tail, grouping: { type: SHUFFLE } }
  - { from: words, to: head, grouping: { type: SHUFFLE } }",
    );
    let converted = scratch.gale(&["convert", "topology.yaml"]).ok().stdout;
    assert!(converted.contains("[{ from: tail, feedback: true }, words]"), "{converted}");
    scratch.gale(&["validate"]).ok();
}
