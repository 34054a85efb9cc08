//! Storm's classes in topology files and Flux files, and what happens when they misbehave.

use gale_testbed::{Process, wait_for};

use super::{JAR, is_alive, project};
use crate::scratch::{Scratch, checkout};

/// `first` takes orders. `second` gets what `first` has passed on, which is no longer an order.
const OBEY: &str = r#"
name: obey
max_retries: 1
variables: { input: in.txt, guarantee: at-least-once }
guarantee: ${guarantee}
spouts:
  lines: { use: file, with: { path: "${input}", format: lines } }
bolts:
  first: { java: Obey, jar: APP, args: ["1:"], inputs: [lines] }
  second: { java: Obey, jar: APP, inputs: [first] }
  save: { use: file, with: { path: out.jsonl }, inputs: [second] }
  rejects: { use: file, with: { path: rejects.jsonl }, inputs: [dead-letters] }
"#;

fn saved_lines(scratch: &Scratch) -> Vec<String> {
    let mut lines = scratch.column("out.jsonl", "line");
    lines.sort();
    lines
}

#[test]
fn an_exception_shows_its_stack_trace_and_restarts_only_its_task() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let scratch = project(OBEY);
        scratch.write("in.txt", "a\nthrow\nb\n");
        let ended = scratch.run(&[&format!("--set=guarantee={guarantee}")]).ok();
        ended.said("IllegalStateException: as ordered").said("at Obey.execute(Obey.java:");
        assert_eq!(saved_lines(&scratch), ["1:a", "1:b"]);
        let saved = scratch.records("out.jsonl");
        assert!(saved[0]["pid"] == saved[1]["pid"] && saved[1]["seen"] == 2, "{saved:?}");
        assert!(!is_alive(saved[0]["pid"].as_u64().unwrap()));
        assert_eq!(scratch.column("rejects.jsonl", "component"), ["first"]);
        assert!(scratch.count("first", "restarts") > 0 && scratch.count("second", "restarts") == 0);
    }
}

#[test]
fn a_jvm_that_dies_is_restarted_and_its_tuples_are_replayed() {
    let scratch = project(OBEY);
    scratch.write("in.txt", "a\nhalt once\nb\n");
    scratch.run(&[]).ok().said("its JVM has ended with exit status: 3");
    let mut lines = saved_lines(&scratch);
    lines.dedup();
    assert_eq!(lines, ["1:a", "1:b", "1:halt once"]);
}

#[test]
fn no_jvm_outlives_a_worker_that_is_killed() {
    let scratch = project(OBEY);
    let mut run = scratch.start(&["run", "--set=input=-"]);
    run.type_in("a\n");
    scratch.wait_for("out.jsonl", "}\n");
    let pid = scratch.records("out.jsonl")[0]["pid"].as_u64().unwrap();
    assert!(is_alive(pid));
    run.signal(libc::SIGKILL);
    wait_for("the JVM to end", || (!is_alive(pid)).then_some(()));
}

#[test]
fn mistakes_and_what_is_not_supported_are_refused_by_name() {
    let wrong =
        OBEY.replace(r#"["1:"]"#, "[1, 2]").replace("second: { java: Obey", "second: { java: Obay");
    let ended = project(&wrong).gale(&["validate"]).with_code(2);
    ended.said("its constructors take (), (String)").said("no class `Obay`");

    let (scratch, blobs) = (Scratch::new(), r#"topology.blobstore.map={"a":{}}"#);
    let local = |args: &[&str]| scratch.gale(&[&["local", &JAR], args].concat()).with_code(1);
    local(&["Endless", ".", "-c", blobs]).said("support `topology.blobstore.map`");
    local(&["Endless"]).said("ArrayIndexOutOfBounds").said("at Endless.main(");
    local(&["Missing"]).said("no class `Missing`");

    let mut without_java = scratch.command(&["local", &JAR, "Endless"]);
    let ended = Process::start(without_java.env("PATH", "/nowhere")).end_input();
    ended.with_code(2).said("Java 17 or later");
}

#[test]
fn a_flux_file_runs_with_its_jar() {
    let scratch = Scratch::with_topology(
        r#"
name: flux
spouts:
  - { id: words, className: org.apache.storm.testing.TestWordSpout }
bolts:
  - id: obey
    className: Obey
    constructorArgs: ["${prefix}"]
  - { id: log, className: org.apache.storm.flux.wrappers.bolts.LogInfoBolt }
streams:
  - { from: words, to: obey, grouping: { type: SHUFFLE } }
  - { from: obey, to: log, grouping: { type: SHUFFLE } }
"#,
    );
    scratch.gale(&["run", "--set=prefix=dear-"]).with_code(2).said("--jar APP.jar");
    let mut run = scratch.start(&["run", "--set=prefix=dear-", "--jar", &JAR]);
    run.wait_to_say("dear-");
    run.signal(libc::SIGINT);
    run.wait().ok();
}

#[test]
fn a_new_project_runs_and_passes_its_test() {
    let scratch = Scratch::new();
    scratch.gale(&["new", "words", "--lang=java"]).ok();
    let mut run = Process::start(scratch.command(&["run"]).current_dir(scratch.path("words")));
    run.type_in("to be or not to be\n");
    let counts = crate::scratch::records(&run.end_input().ok().stdout);
    assert!(counts.contains(&serde_json::json!({ "word": "be", "count": 2 })), "{counts:?}");
    let mut mvn = std::process::Command::new("mvn");
    let tested =
        super::output_of(mvn.args(["--batch-mode", "test"]).current_dir(scratch.path("words")));
    assert!(tested.stdout.contains("Tests run: 1, Failures: 0"), "{}", tested.stdout);
}

/// The fixture is a captured file of version 1, and its classes are all Storm's own.
#[test]
fn a_topology_that_was_saved_in_the_first_format_runs() {
    let scratch = Scratch::new();
    for name in ["topology.yaml", "topology.storm"] {
        let saved = checkout().join("tests/fixtures/java/saved-1").join(name);
        scratch.write(name, std::fs::read(saved).unwrap());
    }
    std::fs::copy(&*JAR, scratch.path("app.jar")).unwrap();
    let show = "  show: { use: console, inputs: [count] }\n";
    scratch.write("topology.yaml", scratch.read("topology.yaml") + show);
    scratch.start(&["run"]).wait_to_say(r#""count":2}"#);
}

#[cfg(feature = "kafka")]
#[test]
fn storms_kafka_spout_and_bolt_copy_a_topic() {
    let (kafka, scratch) = (gale_testbed::Kafka::start(), Scratch::new());
    let lines = String::from_iter((0..500).map(|n| format!("{n}\n")));
    kafka.admin(&["create in 1", "create out 1"]);
    kafka.produce("in", &[], &lines);
    let names = ["storm-kafka-client-", "kafka-clients-", "jackson-", "commons-lang", "guava-"];
    let all = std::fs::read_dir(&*super::STORM)
        .unwrap()
        .map(|it| it.unwrap().path().display().to_string());
    let jars =
        Vec::from_iter(all.filter(|path| names.iter().any(|it| path.contains(it)))).join(",");
    let run = scratch.start(&[
        "local",
        &JAR,
        "CopyTopic",
        &kafka.address(),
        "--jars",
        &jars,
        "--local-ttl=600",
    ]);
    wait_for("the copy", || (kafka.consume("out", "%s").stdout == lines).then_some(()));
    run.signal(libc::SIGINT);
    run.wait().ok();
}
