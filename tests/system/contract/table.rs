use std::fs;

use super::sinks::{self, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer, numbers};
use crate::scratch::Scratch;

#[test]
fn the_file_bolt_keeps_the_contract_with_a_table() {
    sinks::hold_to_contract(&mut Table { scratch: Scratch::new(), with: "", replaced: Vec::new() });
}

#[test]
fn the_file_spout_keeps_the_contract_with_a_table() {
    sources::hold_to_contract(&mut Table {
        scratch: Scratch::new(),
        with: "follow: true",
        replaced: Vec::new(),
    });
}

const COPY: &str = r#"
name: copy
variables: { from: ~, to: ~ }
spouts: { rows: { use: file, with: "${from}", emits: [n] } }
bolts: { save: { use: file, with: "${to}", inputs: [rows] } }
"#;

struct Table {
    scratch: Scratch,
    with: &'static str,
    /// What the table had before it was replaced.
    replaced: Vec<i64>,
}

impl Table {
    fn copy(&self, from: &str, to: &str, input: &str) -> String {
        self.scratch
            .write("topology.yaml", COPY.replace("\"${from}\"", from).replace("\"${to}\"", to));
        let mut run = self.scratch.start(&["run"]);
        run.type_in(input);
        run.end_input().ok().stdout
    }
}

impl Peer for Table {
    /// A local table has no server that could be down or frozen.
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        (self.scratch, self.replaced) = (Scratch::new(), Vec::new());
        format!(
            "use: file, with: {{ path: {:?}, format: delta, {} }}",
            self.scratch.path("table"),
            self.with
        )
    }

    fn inflict(&mut self, _: Fault) {
        self.replaced = self.received();
        fs::remove_dir_all(self.scratch.path("table")).unwrap();
    }

    fn heal(&mut self, _: Fault) {}

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-dir={}", self.scratch.path("").display())]
    }
}

impl Sink for Table {
    fn received(&mut self) -> Vec<i64> {
        let exists = self.scratch.path("table/_delta_log/00000000000000000000.json").exists();
        let rows = exists.then(|| self.copy("{ path: table, format: delta }", "{ path: '-' }", ""));
        [self.replaced.clone(), numbers(&rows.unwrap_or_default())].concat()
    }

    fn can_refuse_one(&self) -> bool {
        false
    }
}

impl Source for Table {
    fn offer(&mut self, lines: &str) -> Offer {
        self.copy("{ path: '-', format: jsonl }", "{ path: table, format: delta, key: n }", lines);
        Offer::Taken
    }
}
