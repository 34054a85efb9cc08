//! A change to a library on this machine builds the bolts that use it again, in every language.
//!
//! A module takes seconds to make. So most changes here break the library, and a build that fails
//! shows that Gale has noticed.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::{Duration, SystemTime};

use gale_testbed::Process;

use crate::scratch::{Scratch, checkout};

const TOPOLOGY: &str = r#"
name: vat
max_retries: 0
message_timeout: 10m
spouts:
  one: { use: rate, with: { count: 1 } }
bolts:
  bolt: { code: CODE, limits: { tuple: 10m }, inputs: [one], emits: [line] }
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [bolt] }
"#;

/// The topology is in the folder `job`, and the libraries are beside that.
struct Project(Scratch);

impl Project {
    fn new(code: &str, files: &[(&str, &str)]) -> Self {
        let scratch = Scratch::new();
        scratch.write("job/topology.yaml", TOPOLOGY.replace("CODE", code));
        files.iter().for_each(|(name, text)| scratch.write(name, text));
        Self(scratch)
    }

    /// What the bolt emits.
    #[track_caller]
    fn run(&self) -> String {
        self.0.gale(&["run", "job/topology.yaml"]).ok();
        self.0.column("out.jsonl", "line").concat()
    }

    #[track_caller]
    fn assert_is_built(&self) {
        let said = self.0.gale(&["build", "job/topology.yaml"]).ok().stderr;
        assert!(!said.contains("building"), "{said}");
    }

    #[track_caller]
    fn assert_fails_with(&self, cause: &str) {
        self.0.gale(&["build", "job/topology.yaml"]).with_code(2).said(cause);
    }

    /// Checks that the build fails while a file has this text, and then puts the file back.
    #[track_caller]
    fn assert_notices(&self, name: &str, text: &str, cause: &str) {
        let before = fs::read(self.0.path(name));
        self.0.write(name, text);
        self.assert_fails_with(cause);
        match before {
            Ok(before) => self.0.write(name, before),
            Err(_) => fs::remove_file(self.0.path(name)).unwrap(),
        }
    }

    /// Changes a file as moving an older copy over it would.
    fn backdate(&self, name: &str, text: &str) {
        self.0.write(name, text);
        let last_week = SystemTime::now() - Duration::from_secs(7 * 86_400);
        File::open(self.0.path(name)).unwrap().set_modified(last_week).unwrap();
    }

    fn link(&self, name: &str, target: &str) {
        fs::remove_file(self.0.path(name)).ok();
        symlink(target, self.0.path(name)).unwrap();
    }
}

fn pyproject(name: &str) -> String {
    format!(
        "[project]\nname = \"{name}\"\nversion = \"1.0\"\n\
         [tool.setuptools.package-data]\n\"*\" = [\"*.txt\"]\n"
    )
}

const PYTHON_BOLT: &str = r#"
import importlib.resources, pkgutil
import fees, shop, vendored
from gale import Bolt

class Vat(Bolt):
    def process(self, tup, out):
        names = sorted(it.name for it in importlib.resources.files(fees).iterdir())
        out.emit(f"{shop.VAT} {' '.join(names)} {pkgutil.get_data('vendored', 'a.txt').decode()}")
"#;

#[test]
fn python_has_paths_and_editable_requirements_and_its_own_packages() {
    let project = Project::new(
        "bolt.py",
        &[
            ("job/bolt.py", PYTHON_BOLT),
            ("job/requirements.txt", "../shop\n-e ../fees  # shared\n"),
            ("job/vendored/__init__.py", ""),
            ("job/vendored/a.txt", "a"),
            ("shop/pyproject.toml", &pyproject("shop")),
            ("shop/shop/__init__.py", "VAT = 20"),
            ("fees/pyproject.toml", &pyproject("fees")),
            ("fees/fees/__init__.py", ""),
            ("fees/fees/old.txt", ""),
        ],
    );
    assert_eq!(project.run(), "20 __init__.py old.txt a");
    project.assert_is_built();
    assert!(!project.0.path("shop/build").exists());

    project.backdate("shop/shop/__init__.py", "VAT = 25");
    fs::rename(project.0.path("fees/fees/old.txt"), project.0.path("fees/fees/new.txt")).unwrap();
    assert_eq!(project.run(), "25 __init__.py new.txt a");
    project.assert_is_built();

    project.0.write("job/vendored/a.txt", "b");
    assert_eq!(project.run(), "25 __init__.py new.txt b");
    project.assert_notices("fees/pyproject.toml", "[project", "cannot install requirements.txt");
}

const JS_BOLT: &str = r#"
import { Bolt, Decimal } from "gale";
import copied from "copied";
import member from "@shop/member";
import packed from "packed";
import outside from "../current/outside";
import aliased from "~aliased";

export class Vat extends Bolt {
  process(tuple, out) {
    out.emit(JSON.stringify([copied, member, packed, outside, aliased, new Decimal("7.50")]));
  }
}
"#;

const JS_PACKAGE: &str = r#"{
  "name": "job",
  "dependencies": { "copied": "file:../copied", "@shop/member": "*", "packed": "../packed.tgz" }
}"#;

#[test]
fn javascript_has_folders_archives_workspaces_links_and_outside_files() {
    let project = Project::new(
        "bolt.js",
        &[
            ("package.json", r#"{ "workspaces": ["job", "members/*"] }"#),
            (
                "base.json",
                r#"{ "compilerOptions": { "paths": { "~aliased": ["./aliased.js"] } } }"#,
            ),
            ("aliased.js", "export default 5"),
            ("job/tsconfig.json", r#"{ "extends": "../base" }"#),
            ("job/package.json", JS_PACKAGE),
            ("job/bolt.js", JS_BOLT),
            ("copied/package.json", r#"{ "name": "copied", "version": "1.0.0" }"#),
            ("copied/index.js", "export default 1"),
            ("members/a/package.json", r#"{ "name": "@shop/member", "version": "1.0.0" }"#),
            ("members/a/index.js", "export default 2"),
            ("package/package.json", r#"{ "name": "packed", "version": "1.0.0" }"#),
            ("v1/outside.js", "export default 4"),
            ("v2/outside.js", "not JavaScript"),
        ],
    );
    let in_project = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        Process::start(command.args(arguments).current_dir(project.0.path(""))).end_input().ok();
    };
    let pack = |code: &str| {
        project.0.write("package/index.js", code);
        in_project("tar", &["-czf", "packed.tgz", "package"]);
    };
    pack("export default 3");
    project.link("current", "v1");
    assert_eq!(project.run(), "[1,2,3,4,5,7.50]");

    for name in ["copied/index.js", "members/a/index.js", "v1/outside.js", "v1/outside.ts"] {
        project.assert_notices(name, "not JavaScript", name.rsplit('/').next().unwrap());
    }
    project.assert_notices("base.json", "{}", "`~aliased`");
    project.link("current", "v2");
    project.assert_fails_with("v2/outside.js");
    project.link("current", "v1");
    project.assert_is_built();

    // From here on the user's own node_modules is complete, and has copies.
    in_project("npm", &["install", "--offline", "--no-audit"]);
    fs::remove_file(project.0.path("node_modules/copied")).unwrap();
    in_project("cp", &["-r", "copied", "node_modules/copied"]);
    project.0.write("copied/index.js", "export default 10");
    pack("export default 30");
    assert_eq!(project.run(), "[10,2,30,4,5,7.50]");
}

const GO_BOLT: &str = r#"package main

import (
	"fmt"

	"example.test/member"
	"example.test/replaced"
	"gale"
)

func init() { gale.RegisterBolt("Vat", &Vat{}) }

func main() {}

type Vat struct{}

func (*Vat) Process(_ gale.Tuple, out *gale.Output) error {
	return out.Emit(fmt.Sprint(member.VAT, replaced.Rates()))
}
"#;

const GO_RATES: &str = r#"package replaced

import (
	"embed"
	"io/fs"
)

//go:embed rates
var rates embed.FS

func Rates() []string {
	names, _ := fs.Glob(rates, "rates/*/*")
	return names
}
"#;

#[test]
fn go_has_replacements_workspaces_and_embedded_files() {
    let manifest = "module job\ngo 1.26.0\nrequire example.test/replaced v1.0.0\n\
                    replace example.test/replaced => ../replaced\n";
    let project = Project::new(
        ".",
        &[
            ("go.work", "go 1.26.0\nuse ./job\nuse ./member\n"),
            ("job/go.mod", manifest),
            ("job/main.go", GO_BOLT),
            ("member/go.mod", "module example.test/member\ngo 1.26.0\n"),
            ("member/vat.go", "package member\nconst VAT = 20\n"),
            ("other/go.mod", "module example.test/member\ngo 1.26.0\n"),
            ("other/vat.go", "package member\nconst VAT = unknown\n"),
            ("replaced/go.mod", "module example.test/replaced\ngo 1.26.0\n"),
            ("replaced/rates.go", GO_RATES),
            ("replaced/rates/de/a", ""),
        ],
    );
    fs::create_dir(project.0.path("replaced/rates/fr")).unwrap();
    assert_eq!(project.run(), "20 [rates/de/a]");

    project.assert_notices("member/vat.go", "package member\n", "undefined: member.VAT");
    project.assert_notices("replaced/new.go", "package replaced\nvar a = b\n", "new.go:2");
    project.assert_notices("go.work", "go 1.26.0\nuse ./job\nuse ./other\n", "other/vat.go:2");
    project.assert_is_built();

    project.0.write("replaced/rates/fr/b", "");
    assert_eq!(project.run(), "20 [rates/de/a rates/fr/b]");
}

const RUST_BOLT: &str = r#"
use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Vat);

#[derive(Default)]
struct Vat;

impl Bolt for Vat {
    fn process(&mut self, _: &Tuple, out: &mut Output) -> Result {
        out.emit((format!("{} {}", shop::VAT, shop::COUNTRY),))
    }
}
"#;

/// It does not tell Cargo what it reads.
const BUILD_SCRIPT: &str = r#"fn main() {
    println!("cargo::rustc-env=COUNTRY={}", std::fs::read_to_string("country.txt").unwrap());
}"#;

#[test]
fn rust_has_path_dependencies_and_their_build_scripts() {
    let manifest = format!(
        "[package]\nname = \"job\"\nedition = \"2024\"\n[workspace]\n[dependencies]\n\
         gale-sdk = {{ path = {:?} }}\nshop = {{ path = \"../../shop\" }}\n",
        checkout().join("sdk/rust")
    );
    let library =
        |vat| format!("pub const VAT: u8 = {vat};\npub const COUNTRY: &str = env!(\"COUNTRY\");\n");
    let project = Project::new(
        "bolt",
        &[
            ("job/bolt/Cargo.toml", &manifest),
            ("job/bolt/src/lib.rs", RUST_BOLT),
            ("shop/Cargo.toml", "[package]\nname = \"shop\"\nedition = \"2024\"\n"),
            ("shop/src/lib.rs", &library(20)),
            ("shop/build.rs", BUILD_SCRIPT),
            ("shop/country.txt", "de"),
        ],
    );
    assert_eq!(project.run(), "20 de");
    project.assert_is_built();
    project.assert_notices("shop/Cargo.toml", "[package", "Cargo failed");
    project.assert_notices("shop/src/lib.rs", "", "cannot find value `VAT`");

    project.0.write("shop/country.txt", "fr");
    assert_eq!(project.run(), "20 fr");
    project.backdate("shop/src/lib.rs", &library(25));
    assert_eq!(project.run(), "25 fr");
}
