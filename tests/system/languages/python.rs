//! Projects in Python.

use std::process::Command;

use gale_testbed::Process;

use crate::scratch::{Scratch, records};

crate::conformance::suite!("python/guest.py");

#[test]
fn a_new_project_runs_at_once_passes_its_tests_and_is_not_built_twice() {
    let scratch = Scratch::new();
    scratch.gale(&["new", ".", "--lang", "python"]).ok();
    scratch.write("in.txt", "to be or not to Be");
    let first = scratch.run(&["--set=input=in.txt"]).ok();
    let total = records(&first.stdout).into_iter().rfind(|record| record["word"] == "to");
    assert_eq!(total.unwrap()["count"], 2);
    first.said("building bolts.py");
    assert!(!scratch.path("__pycache__").exists());

    let mut python = Command::new("python3");
    python.args(["-m", "unittest"]).current_dir(scratch.path("")).env("PYTHONPATH", "gale-sdk");
    Process::start(&mut python).end_input().ok().said("Ran 2 tests");
    let tested = scratch.gale(&["test"]).ok();
    assert!(tested.stdout.starts_with("ok ") && !tested.stderr.contains("building"));
}

const TOPOLOGY: &str = r#"
name: dates
max_retries: 0
spouts:
  lines: { use: file, with: { path: in.txt }, emits: [line] }
bolts:
  parse: { code: "dates/select.py", limits: { tuple: 10m }, inputs: [lines], emits: [line] }
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [parse] }
  letters: { use: file, with: { path: letters.jsonl, if_exists: replace }, inputs: [dead-letters] }
"#;

/// It is named as a standard module is, lies in a package, and imports late in every way.
const SELECT: &str = r#"
import importlib
from pathlib import Path
from gale import Bolt

PREFIX = (Path(__file__).parent / "prefix.txt").read_text()

class Parse(Bolt):
    def process(self, tup, out):
        from .years import year_of
        if tup["line"] == "socket":
            importlib.import_module("urllib.request").urlopen("http://localhost")
        assert "é".encode("cp1252") == b"\xe9"
        out.emit(f"{PREFIX} {year_of(tup['line'])}")
"#;

const YEARS: &str = r#"
import importlib

def year_of(text):
    return importlib.import_module("dateutil.parser").parse(text).year
"#;

fn project(requirements: &str, select: &str) -> Scratch {
    let scratch = Scratch::with_topology(TOPOLOGY);
    let files =
        [("__init__.py", ""), ("select.py", select), ("years.py", YEARS), ("prefix.txt", "in")];
    files.iter().for_each(|(name, text)| scratch.write(&format!("dates/{name}"), text));
    scratch.write("requirements.txt", requirements);
    scratch
}

#[test]
fn a_bolt_uses_its_requirements_neighbours_and_data_and_an_exception_shows_its_line() {
    let scratch = project("python-dateutil==2.9.0.post0\n", SELECT);
    scratch.write("in.txt", "nonsense\nsocket\n14 November 1851");
    scratch.run(&[]).ok().said("installing requirements.txt");
    assert_eq!(scratch.column("out.jsonl", "line"), ["in 1851"]);
    assert_eq!(scratch.count("parse", "restarts"), 0);
    let errors = scratch.column("letters.jsonl", "error").concat();
    let places = [
        "ParserError: Unknown string format: nonsense\n  at dateutil/parser/_parser.py:",
        "\n  at dates/years.py:5 in year_of: return importlib",
        "\n  at dates/select.py:14 in process: out.emit(",
        "\n  at dates/select.py:12 in process: importlib",
        "the sandbox has no sockets; use `gale.http`",
    ];
    assert!(places.iter().all(|place| errors.contains(place)), "{errors}");

    // A data file and a late import are sources too.
    std::fs::remove_file(scratch.path("dates/prefix.txt")).unwrap();
    scratch.gale(&["build"]).with_code(2).said("FileNotFoundError").said("at dates/select.py:6");
    scratch.write("dates/prefix.txt", "in");
    scratch.write("dates/years.py", "\ndef year_of(:\n");
    scratch
        .gale(&["build"])
        .with_code(2)
        .said("SyntaxError")
        .said("at dates/years.py:2: def year_of(:");
}

#[test]
fn what_cannot_be_imported_says_what_to_do() {
    let refused = |requirements, code| project(requirements, code).gale(&["validate"]).with_code(2);
    refused("numpy", "import numpy").said("`numpy` has native code").said("`shell:`");
    refused("", "import numpy")
        .said("there is no module `numpy`")
        .said("requirements.txt")
        .said("`shell:`");
    refused("", "import ssl").said("`ssl` has native code");
    refused("", "import gale\nclass Parse(gale.Bolt): pass")
        .said("`Parse` lacks the method `process`");
    refused("not a package!", "").said("cannot install requirements.txt");
}

const ZONES: &str = r#"
import zoneinfo
from datetime import datetime, timezone
from gale import Bolt

def find(how):
    if how == "zoneinfo":
        assert len(zoneinfo.available_timezones()) > 500
        return zoneinfo.ZoneInfo("Asia/Tokyo")
    if how == "pytz":
        return __import__("pytz").timezone("Asia/Tokyo")
    return __import__("dateutil.tz").tz.gettz("Asia/Tokyo")

class Parse(Bolt):
    def process(self, tup, out):
        if tup["line"].startswith("/"):
            open(*tup["line"].split())
        noon = datetime(2024, 7, 1, 12, tzinfo=timezone.utc)
        out.emit(str(noon.astimezone(find(tup["line"]))))
"#;

/// `tzdata` is not among the requirements, and this dateutil reads its zones from a tar archive.
#[test]
fn a_module_has_the_time_zones_and_its_packages_files_and_no_other_files() {
    let built = project("python-dateutil==2.9.0.post0\npytz==2025.2\n", ZONES);
    built.write("in.txt", "");
    let scratch = Scratch::with_topology(&TOPOLOGY.replace("dates/select.py", "parse.wasm"));
    built.gale(&["build", "--out", scratch.path("").to_str().unwrap()]).ok();
    drop(built);

    let topology = scratch.path("topology.yaml").display().to_string();
    let refused = [&topology, "/2/dates/prefix.txt", "/3/pytz/zoneinfo/UTC w"];
    scratch.write("in.txt", format!("zoneinfo\npytz\ndateutil\n{}", refused.join("\n")));
    scratch.run(&[]).ok();
    assert_eq!(scratch.column("out.jsonl", "line"), ["2024-07-01 21:00:00+09:00"; 3]);
    let mut errors = scratch.column("letters.jsonl", "error");
    errors.sort();
    let sorts: Vec<_> = errors.iter().filter_map(|error| error.split(':').next()).collect();
    assert_eq!(sorts, ["FileNotFoundError", "FileNotFoundError", "PermissionError"]);
}
