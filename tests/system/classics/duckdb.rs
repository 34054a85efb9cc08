//! The built-ins beside what DuckDB computes. With `PUBLIC_DATA` set to a folder, they are also
//! compared on the public files that docs/joins.md FILES.

use std::path::PathBuf;
use std::process::Command;

use gale_testbed::Process;

use super::{trips, zones};
use crate::pip;
use crate::public_data;
use crate::scratch::{Scratch, checkout};

const FILES: [&str; 3] = ["taxis.csv", "taxi_zones.csv", "moby-dick.txt"];

fn compare(files: [PathBuf; 3]) {
    let scratch = Scratch::with_topology(include_str!("compared.yaml"));
    scratch.write("words.yaml", include_str!("words.yaml"));
    let [trips, zones, text] = files.each_ref().map(|file| file.display());
    scratch.run(&[&format!("--set=trips={trips}"), &format!("--set=zones={zones}")]).ok();
    scratch.run(&["words.yaml", &format!("--set=text={text}")]).ok();
    let mut python = Command::new("python3");
    python.arg(checkout().join("tests/system/classics/compare.py")).args(&files);
    python.current_dir(scratch.path("")).env("PYTHONPATH", pip::duckdb());
    print!("{}", Process::start(&mut python).end_input().ok().stdout);
}

/// Words of very different frequencies, ten to a line.
fn text() -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let word = |n| {
        let digits = (f64::powf(1e5, rng.f64()) as u32).to_string();
        let letters = digits.bytes().map(|digit| char::from(digit - b'0' + b'A'));
        String::from_iter(letters.chain([if n % 10 == 9 { '\n' } else { ' ' }]))
    };
    (0..30_000).map(word).collect()
}

#[test]
fn select_join_lookup_and_sketches_agree_with_duckdb() {
    let scratch = Scratch::new();
    for (name, contents) in FILES.into_iter().zip([trips(4000), zones(), text()]) {
        scratch.write(name, contents);
    }
    compare(FILES.map(|name| scratch.path(name)));
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn select_join_lookup_and_sketches_agree_with_duckdb_on_public_data() {
    compare(FILES.map(|name| public_data::folder().join(name)));
}
