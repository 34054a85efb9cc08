//! Projects in Go.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gale_testbed::{Ended, Process};

use crate::scratch::{Scratch, checkout, records};

crate::conformance::suite!("go");

/// `CODE` reads the lines of in.txt.
const TOPOLOGY: &str = r#"
name: go
max_retries: 0
message_timeout: 10m
spouts:
  lines: { use: file, with: { path: in.txt, format: lines }, emits: [line] }
bolts:
  bolt: { code: CODE, limits: { tuple: 10m }, inputs: [lines], emits: [line] }
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [bolt] }
  letters: { use: file, with: { path: letters.jsonl, if_exists: replace }, inputs: [dead-letters] }
"#;

const DIGEST: &str = r#"package main

import (
	"embed"
	"fmt"

	"example/marks"
	"gale"
	"github.com/cespare/xxhash/v2"
)

//go:embed notes
var notes embed.FS

func init() { gale.RegisterBolt("Digest", &Digest{}) }

func main() {}

type Digest struct{ seen int }

func (d *Digest) Process(tuple gale.Tuple, out *gale.Output) error {
	d.seen++
	line, _ := tuple.String("line")
	mark := marks.Third(line)
	files, _ := notes.ReadDir("notes")
	sum := xxhash.Sum64String(line[:3])
	return out.Emit(fmt.Sprintf("%d %c %x %d %d", d.seen, mark, sum, len(line), len(files)))
}
"#;

const MARKS: &str = "package marks\n\nfunc Third(line string) byte {\n\treturn line[2]\n}\n";

fn with_code(code: &str) -> Scratch {
    let scratch = Scratch::with_topology(&TOPOLOGY.replace("CODE", code));
    scratch.write("in.txt", "");
    scratch
}

fn refusal(scratch: &Scratch) -> Ended {
    scratch.gale(&["build"]).with_code(2)
}

/// Every file at any depth, by its path within `folder`.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let paths = entries.flat_map(|entry| match PathBuf::from(entry.file_name()) {
        name if entry.path().is_dir() => {
            files_in(&entry.path()).iter().map(|path| name.join(path)).collect()
        }
        name => vec![name],
    });
    let mut paths: Vec<_> = paths.collect();
    paths.sort();
    paths
}

#[test]
fn a_new_project_runs_at_once_passes_its_tests_and_is_rebuilt_only_on_change() {
    let scratch = Scratch::new();
    let project = scratch.path("my project");
    let run = || {
        let mut gale = Process::start(scratch.command(&["run"]).current_dir(&project));
        gale.type_in("to be or not to Be\n");
        gale.end_input()
    };
    scratch.gale(&["new", "my project", "--lang", "go"]).ok();
    let files = files_in(&project);
    let first = run().ok();
    first.said("building bolts");
    let counts = records(&first.stdout);
    let total = |word| counts.iter().rfind(|it| it["word"] == word).unwrap()["count"].as_u64();
    assert_eq!((total("to"), total("be")), (Some(2), Some(1)));
    assert_eq!(files_in(&project), files);

    scratch.gale(&["test", "my project"]).ok();
    let mut go = Command::new("go");
    go.args(["test", "-v", "./..."]).current_dir(&project);
    assert_eq!(Process::start(&mut go).end_input().ok().stdout.matches("--- PASS").count(), 2);

    let edit = |name: &str, from, to| {
        let path = format!("my project/bolts/{name}");
        scratch.write(&path, scratch.read(&path).replace(from, to));
    };
    edit("main_test.go", "to be", "not to be");
    assert!(!run().ok().stderr.contains("building"));
    edit("main.go", "out.Emit(word)", "out.Emit(wrod)");
    let broken = scratch.gale(&["build", "my project/topology.yaml"]).with_code(2);
    broken.said("my project/bolts/main.go:29:22: undefined: wrod");
    assert!(!broken.stderr.contains("shell:"));
}

#[test]
fn a_new_project_has_all_of_the_sdk_but_its_tests() {
    let scratch = Scratch::new();
    scratch.gale(&["new", ".", "--lang", "go"]).ok();
    let mut expected = files_in(&checkout().join("sdk/go"));
    expected.retain(|path| !path.ends_with("Makefile"));
    expected.retain(|path| !path.to_string_lossy().ends_with("_test.go"));
    let mut unpacked = files_in(&scratch.path("gale-sdk"));
    unpacked.retain(|path| !path.ends_with("topology.schema.json"));
    assert_eq!(unpacked, expected);
}

/// One test, because each module takes seconds to compile.
#[test]
fn a_package_has_its_dependencies_and_embedded_files_and_outlives_a_panic() {
    let scratch = with_code("bolts/digest");
    let manifest = "module example\n\ngo 1.22\n\nrequire github.com/cespare/xxhash/v2 v2.3.0\n";
    scratch.write("go.mod", manifest);
    scratch.write("bolts/digest/main.go", DIGEST);
    scratch.write("bolts/digest/notes/a.txt", "a");
    scratch.write("marks/marks.go", MARKS);
    let largest = (16 << 20) - 16;
    scratch.write("in.txt", format!("abc\nx\nabc{}\nabcd\n", "z".repeat(largest - 3)));

    scratch.run(&[]).ok();
    let digest = |seen, len| format!("{seen} c 44bc2cf5ad770999 {len} 1");
    let expected = [digest(1, 3), digest(3, largest), digest(4, 4)];
    assert_eq!(scratch.column("out.jsonl", "line"), expected);
    let [error] = scratch.column("letters.jsonl", "error").try_into().unwrap();
    assert!(error.contains("marks/marks.go:4: runtime error: index out of range"), "{error}");
    assert!(error.contains("digest/main.go:24"), "{error}");
    assert_eq!(scratch.count("bolt", "restarts"), 0);
    assert!(scratch.read("go.mod") == manifest && !scratch.path("go.sum").exists());

    scratch.write("in.txt", "abc");
    scratch.write("bolts/digest/notes/b.txt", "b");
    scratch.run(&[]).ok().said("building");
    assert_eq!(scratch.column("out.jsonl", "line"), ["1 c 44bc2cf5ad770999 3 2"]);
    assert!(!scratch.run(&[]).ok().stderr.contains("building"));

    scratch.write("marks/more.go", "package marks\n\nvar more = unknown\n");
    refusal(&scratch).said("marks/more.go:3:");
}

#[test]
fn code_that_needs_an_operating_system_is_pointed_to_shell() {
    let scratch = with_code("bolts");
    let refuse = |main: &str, cause| {
        scratch.write("bolts/main.go", format!("package main\n\n{main}\n\nfunc main() {{}}\n"));
        refusal(&scratch).said(cause).said("`shell:`");
    };
    refuse("import \"syscall\"\n\nvar _ = syscall.Flock", "parts of an operating system");

    scratch.write("go.mod", "module example\n\nrequire github.com/boltdb/bolt v1.3.1\n");
    refuse("import _ \"github.com/boltdb/bolt\"", "`github.com/boltdb/bolt` does not build");

    scratch.write("native/native.go", "package native\n\nimport \"C\"\n");
    refuse("import _ \"example/native\"", "`example/native` needs cgo");
}

#[test]
fn a_lone_file_is_built_without_its_neighbours_and_its_mistakes_are_explained() {
    let scratch = with_code("bolt.go");
    scratch.write("neighbour.go", "this is not Go");
    let refuse = |code: &str, cause, help| {
        scratch.write("bolt.go", code);
        refusal(&scratch).said(cause).said(help);
    };
    refuse("package bolts\n", "it is `package bolts`", "make it `package main`");
    refuse("package main\n\nfunc main() {}\n", "it has no bolt or spout", "gale.RegisterBolt");
    refuse(
        "package main\n\nimport \"gale\"\n\nfunc main() { gale.Register() }\n",
        "bolt.go:5:20: undefined: gale.Register",
        "Go failed",
    );

    let stray = "package main\n\nimport _ \"github.com/cespare/xxhash/v2\"\n\nfunc main() {}\n";
    refuse(stray, "but has no go.mod", "go mod init");
    scratch.write("go.mod", "module example\n");
    refuse(stray, "requires no module that has", "go get github.com/cespare/xxhash/v2");
    scratch.write("go.mod", "module example\n\nrequires nothing\n");
    refuse(stray, "go.mod:3: unknown directive", "its go.mod is not valid");
}

#[test]
fn a_missing_or_old_go_says_what_to_do() {
    let scratch = with_code("bolt.go");
    scratch.write("bolt.go", "package main\n");
    let build = || {
        let mut gale = scratch.command(&["build"]);
        Process::start(gale.env("PATH", scratch.path("bin"))).end_input().with_code(2)
    };
    let install = |release: &str| {
        let script = format!(
            "#!/bin/sh\ntest $GOTOOLCHAIN = local && echo go version {release} linux/amd64 && exit\n\
             echo asked for $GOTOOLCHAIN >&2\nexit 1\n"
        );
        scratch.write("bin/go", script);
        fs::set_permissions(scratch.path("bin/go"), PermissionsExt::from_mode(0o755)).unwrap();
    };
    build().said("cannot run `go`").said("install Go 1.26 or later");
    install("go1.20.3");
    build().said("go1.20.3 is too old").said("install Go 1.26 or later");
    install("go1.25.1");
    build().said("so using go1.26.8").said("asked for go1.26.8").said("cannot fetch go1.26.8");
}
