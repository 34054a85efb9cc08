//! Tests of the `lookup` bolt, and a driver that calls the bolt as the engine would.

mod disk_join;
mod keys;
mod options;
mod reload;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gale_operator::testing::Component;
use gale_operator::{Bolt, Inputs, Output, Role};
use gale_tuple::abi::{Action, InputId, Run};
use gale_tuple::{EncodeRow, Row, Type, Value};
use tempfile::TempDir;

use crate::csv::Options;
use crate::{fields, kind};

const ZONES: &str = "id,zone,rate\n1,Airport,2.5\n2,Harbour,1\n3,,\n";

/// A value, written as JSON.
fn json(text: &str) -> Value {
    fn convert(value: serde_json::Value) -> Value {
        use serde_json::Value as Json;
        match value {
            Json::Null => Value::Null,
            Json::Bool(it) => it.into(),
            Json::Number(it) => it.as_i64().map_or_else(|| it.as_f64().into(), Value::Int),
            Json::String(it) => it.into(),
            Json::Array(all) => Value::List(all.into_iter().map(convert).collect()),
            Json::Object(all) => Value::map(all.into_iter().map(|(name, it)| (name, convert(it)))),
        }
    }
    convert(serde_json::from_str(text).unwrap())
}

fn rows(text: &str) -> Vec<Vec<Value>> {
    json(text).as_list().unwrap().iter().map(|row| row.as_list().unwrap().to_vec()).collect()
}

/// A table in a folder of its own.
struct TableFile {
    path: PathBuf,
    folder: TempDir,
}

impl TableFile {
    fn new(name: &str, text: impl AsRef<[u8]>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = Self { path: folder.path().join(name), folder };
        file.replace(text);
        file
    }

    fn replace(&self, text: impl AsRef<[u8]>) {
        let new = self.folder.path().join("new");
        fs::write(&new, text).and_then(|()| fs::rename(&new, &self.path)).unwrap();
    }

    /// For tuples of one field `k`, of this type.
    async fn open(&self, holds: Type, options: &str) -> Result<Task, String> {
        Task::open(&self.path, &[("k", holds)], options).await
    }

    async fn refusal(&self, holds: Type, options: &str) -> String {
        self.open(holds, options).await.err().expect("it has opened")
    }
}

/// Calls a `lookup` as the engine would, and checks that each input is acked or failed once.
struct Task {
    bolt: Box<dyn Bolt>,
    next_id: u64,
    held: BTreeSet<InputId>,
    seen: Seen,
    /// The most that one call has emitted, and the most inputs that it has held at once.
    largest_output: usize,
    most_held: usize,
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    rows: Vec<Vec<Value>>,
    /// The input of each row.
    anchors: Vec<u64>,
    letters: Vec<(u64, String)>,
}

impl Task {
    /// `options` are the entries of a JSON object. By default, `k` finds the `zone` of its `id`.
    async fn open(path: &Path, input: &[(&str, Type)], options: &str) -> Result<Self, String> {
        let Value::Map(given) = json(&format!("{{{options}}}")) else { unreachable!() };
        let usual: Options<'_> = &[
            ("table", path.to_str().unwrap().into()),
            ("match", json(r#"{"k": "id"}"#)),
            ("fields", json(r#"["zone"]"#)),
        ];
        let usual = usual.iter().filter(|it| given.iter().all(|(name, _)| name != it.0)).cloned();
        let all = usual.chain(given.iter().map(|(name, value)| (&**name, value.clone())));
        let component = Component { input: fields(input), ..Component::with(all) };
        let bolt = component.bolt(&*kind(Role::Bolt, "lookup")).await;
        let bolt = bolt.map_err(|error| error.to_string())?;
        let (next_id, held, seen, largest_output, most_held) = Default::default();
        Ok(Self { bolt, next_id, held, seen, largest_output, most_held })
    }

    async fn feed(&mut self, mut tuples: &[Vec<Value>]) {
        while !tuples.is_empty() {
            let (mut rows, mut out) = (Vec::new(), Output::default());
            tuples.iter().for_each(|tuple| tuple.encode_row(&mut rows));
            let runs = [Run { input: 0, count: tuples.len() as u32 }];
            let inputs = Inputs { first: InputId(self.next_id), ..Inputs::plain(&runs, &rows) };
            self.bolt.process(&inputs, &mut out).await.unwrap();
            let taken = out.taken.unwrap_or(tuples.len());
            tuples = &tuples[taken..];
            self.apply(out, taken);
        }
    }

    /// Says whether it has stopped short.
    async fn wake(&mut self) -> bool {
        let mut out = Output::default();
        self.bolt.wake(&mut out).await.unwrap();
        self.apply(out, 0)
    }

    /// What precedes a checkpoint, after which nothing may be held.
    async fn flush(&mut self) {
        let mut out = Output::default();
        self.bolt.flush(&mut out).await.unwrap();
        let mut has_more = self.apply(out, 0);
        while has_more {
            has_more = self.wake().await;
        }
        assert!(self.held.is_empty());
    }

    /// All that has come of it since this was last called, with these tuples, written as JSON.
    async fn ask(&mut self, tuples: &str) -> Seen {
        self.feed(&rows(tuples)).await;
        self.flush().await;
        std::mem::take(&mut self.seen)
    }

    fn apply(&mut self, out: Output, taken: usize) -> bool {
        let mut open: BTreeSet<_> = (self.next_id..).take(taken).map(InputId).collect();
        let mut emitted = (0..out.ends.len()).map(|at| Row(out.row(at)).values().unwrap());
        for action in &out.actions {
            match action {
                Action::Emit(emit) => {
                    let [id] = emit.anchors.inputs() else { panic!("{emit:?}") };
                    assert!(open.contains(id) || self.held.contains(id));
                    self.seen.rows.extend(emitted.by_ref().take(emit.count as usize));
                    self.seen.anchors.extend((0..emit.count).map(|_| id.0));
                }
                Action::Hold(id) => assert!(open.remove(id) && self.held.insert(*id)),
                Action::Ack(id) => assert!(self.held.remove(id)),
                Action::Reject(id, error) => {
                    assert!(open.remove(id) || self.held.remove(id));
                    self.seen.letters.push((id.0, error.to_string()));
                }
                other => panic!("{other:?}"),
            }
            self.most_held = self.most_held.max(self.held.len());
        }
        assert_eq!(emitted.next(), None);
        self.next_id += taken as u64;
        self.largest_output = self.largest_output.max(out.rows.len());
        out.has_more
    }
}
