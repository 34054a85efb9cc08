use std::fs::{self, File};
use std::io::Write;

use super::sinks::{self, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer, numbers};
use crate::scratch::Scratch;

#[test]
fn the_file_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Folder::new("out-{task}.jsonl", ""));
}

#[test]
fn the_file_spout_keeps_the_contract() {
    sources::hold_to_contract(&mut Folder::new("in.jsonl", "follow: true"));
}

struct Folder {
    scratch: Scratch,
    name: &'static str,
    with: &'static str,
}

impl Folder {
    fn new(name: &'static str, with: &'static str) -> Self {
        Self { scratch: Scratch::new(), name, with }
    }

    fn files(&self, folder: &str) -> Vec<std::path::PathBuf> {
        let paths = fs::read_dir(self.scratch.path(folder)).unwrap().map(|it| it.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "jsonl")).collect()
    }
}

impl Peer for Folder {
    /// A local file has no server that could be down or frozen.
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        self.scratch = Scratch::new();
        for folder in ["new", "old"] {
            fs::create_dir(self.scratch.path(folder)).unwrap();
        }
        self.scratch.write("new/in.jsonl", "");
        let path = self.scratch.path("new").join(self.name);
        format!("use: file, with: {{ path: {path:?}, {} }}", self.with)
    }

    fn inflict(&mut self, _: Fault) {
        for path in self.files("new") {
            fs::rename(&path, self.scratch.path("old").join(path.file_name().unwrap())).unwrap();
            File::create(path).unwrap();
        }
    }

    fn heal(&mut self, _: Fault) {}

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-dir={}", self.scratch.path("").display())]
    }
}

impl Sink for Folder {
    fn received(&mut self) -> Vec<i64> {
        let files = [self.files("old"), self.files("new")].concat();
        files.iter().flat_map(|path| numbers(&fs::read_to_string(path).unwrap())).collect()
    }

    fn can_refuse_one(&self) -> bool {
        false
    }
}

impl Source for Folder {
    fn offer(&mut self, lines: &str) -> Offer {
        let mut file =
            File::options().append(true).open(self.scratch.path("new/in.jsonl")).unwrap();
        file.write_all(lines.as_bytes()).unwrap();
        Offer::Taken
    }
}
