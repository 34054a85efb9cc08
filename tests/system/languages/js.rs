//! Projects in JavaScript and TypeScript.

use std::process::Command;

use gale_testbed::{Ended, Process};

use crate::scratch::{Scratch, records};

crate::conformance::suite!("js/guest.ts");

fn new_project(language: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.gale(&["new", ".", "--lang", language]).ok();
    scratch
}

fn npm_test(scratch: &Scratch) -> Ended {
    Process::start(Command::new("npm").arg("test").current_dir(scratch.path(""))).end_input()
}

#[test]
fn a_new_project_runs_at_once_passes_its_tests_and_is_rebuilt_only_on_change() {
    let scratch = new_project("js");
    scratch.write("in.txt", "to be or  not to Be");
    let first = scratch.run(&["--set=input=in.txt"]).ok();
    let total = records(&first.stdout).into_iter().rfind(|record| record["word"] == "to");
    assert_eq!(total.unwrap()["count"], 2);
    first.said("building bolts.js");
    assert!(!scratch.path("node_modules").exists());

    assert!(npm_test(&scratch).ok().stdout.contains("pass 2"));
    assert!(!scratch.gale(&["build"]).ok().stderr.contains("building"));

    scratch.write("bolts.js", scratch.read("bolts.js").replace("if (word)", "if (word"));
    scratch.gale(&["build"]).with_code(2).said("at bolts.js:7: if (word out.emit(word);");
}

#[test]
fn a_new_typescript_project_passes_its_tests_and_has_its_types_checked() {
    let scratch = new_project("ts");
    assert!(npm_test(&scratch).ok().stdout.contains("pass 2"));

    scratch.write("bolts.ts", scratch.read("bolts.ts").replace("emit(word)", "emit(undefined)"));
    let refused = npm_test(&scratch);
    assert!(
        refused.code != Some(0) && refused.stdout.contains("bolts.ts(7,"),
        "{}",
        refused.stdout
    );
}

const TOPOLOGY: &str = r#"
name: spans
max_retries: 0
spouts:
  lines: { use: file, with: { path: in.txt }, emits: [line] }
bolts:
  parse:
    code: src/parse.ts
    limits: { tuple: 10m }
    allow: { dirs: [notes] }
    inputs: [lines]
    emits: [line]
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [parse] }
  letters: { use: file, with: { path: letters.jsonl, if_exists: replace }, inputs: [dead-letters] }
"#;

const PARSE: &str = r#"
import { Bolt, writeFile, type Output, type Tuple } from "gale";
import { millisecondsOf } from "./spans.js";

export default class extends Bolt {
  seen: number = 0;

  async process(tuple: Tuple, out: Output): Promise<void> {
    this.seen++;
    await new Promise((resolve) => setTimeout(resolve, 1));
    out.emit(`${this.seen}: ${millisecondsOf(tuple.get("line"))}`);
  }

  finish() {
    for (let n = 0; n <= 1000; n++) writeFile("notes/last.txt", `é ${1000 - n}`);
  }
}
"#;

const SPANS: &str = r#"
import ms from "ms";

type Milliseconds = number;

export function millisecondsOf(text: string): Milliseconds {
  return ms(text);
}
"#;

fn project(package: &str, parse: &str) -> Scratch {
    let scratch = Scratch::with_topology(TOPOLOGY);
    scratch.write("package.json", package);
    scratch.write("src/parse.ts", parse);
    scratch.write("notes/last.txt", "");
    scratch
}

#[test]
fn a_bolt_uses_its_dependencies_and_neighbours_and_an_exception_shows_its_line() {
    let scratch = project(r#"{ "dependencies": { "ms": "2.1.3" } }"#, PARSE);
    scratch.write("src/spans.ts", SPANS);
    scratch.write("in.txt", "1s\n\n2 days");
    scratch.run(&[]).ok();
    assert_eq!(scratch.column("out.jsonl", "line"), ["1: 1000", "3: 172800000"]);
    assert_eq!(scratch.read("notes/last.txt"), "é 0");
    assert!(!scratch.path("node_modules").exists());
    let error = scratch.column("letters.jsonl", "error").concat();
    let places = [
        "Error: val is not a non-empty string",
        "\n  at ms/index.js:34",
        "\n  at src/spans.ts:7 in millisecondsOf\n  at src/parse.ts:11 in process",
    ];
    assert!(places.iter().all(|place| error.contains(place)), "{error}");

    scratch.write("src/spans.ts", format!("{SPANS}throw new RangeError('too soon');"));
    scratch.gale(&["build"]).with_code(2).said("RangeError: too soon").said("at src/spans.ts:9");
}

#[test]
fn what_cannot_be_built_says_what_to_do() {
    let refused = |package, code| project(package, code).gale(&["validate"]).with_code(2);
    refused("{}", "\nimport 'node:net';")
        .said("`node:net` cannot work in the sandbox")
        .said("at src/parse.ts:2")
        .said("`shell:`");
    refused("{}", "import 'ms';").said("there is no package `ms`").said("package.json");
    refused("{", "").said("package.json: EOF while parsing");

    let scratch = project(r#"{ "dependencies": { "addon": "file:addon" } }"#, "import 'addon';");
    scratch.write("addon/package.json", r#"{ "name": "addon", "version": "1.0.0" }"#);
    scratch.write("addon/index.js", "module.exports = require('./addon.node');");
    scratch.write("addon/addon.node", "");
    scratch.gale(&["build"]).with_code(2).said("a native addon cannot work").said("`shell:`");

    let without_node = Process::start(scratch.command(&["build"]).env("PATH", scratch.path("src")));
    without_node.end_input().with_code(2).said("need Node.js 20 or later");
}
