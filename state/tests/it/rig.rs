//! Drives one task's state through calls, checkpoints and restores, as the engine and a guest do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;

use gale_state::{Budget, Call, CallInputs, RestoredFiles, Scope, State, StateBackend, TaskState};
use gale_tuple::abi::{InputId, Run, StateOp};
use gale_tuple::{Encode, EncodeRow, Reader, Time, Value, write};
use tempfile::TempDir;

pub const NEVER: Option<i64> = None;

pub struct Task {
    pub state: TaskState,
    pub call: Call,
    pub now: Time,
}

/// A worker's local disk.
pub struct Disk {
    pub folder: TempDir,
    pub backend: Arc<StateBackend>,
}

#[derive(Default)]
pub struct Checkpoint {
    segments: BTreeMap<u32, Vec<Vec<u8>>>,
    files: Vec<StoredFiles>,
}

struct StoredFiles {
    group: u32,
    manifest: Vec<u8>,
    next_expiry: Option<i64>,
    tables: Vec<(u64, Vec<u8>)>,
}

impl Disk {
    /// It is in memory where it can be, because each spill waits for the disk.
    pub fn new() -> Self {
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        Self { backend: StateBackend::new(folder.path().join("state")), folder }
    }

    pub fn task(&self, limit: u64) -> Task {
        let mut call = Call::new(vec![Scope::Keyed(vec![0])]);
        call.has_event_time = true;
        let state = State::new(0, 1, 3, Budget { backend: self.backend.clone(), limit });
        Task { state: TaskState::new(state), call, now: Time(0) }
    }
}

impl Task {
    /// Begins a call for one key, and returns the values that the guest would get.
    pub fn begin(&mut self, key: impl Into<Value>) -> Result<Value, String> {
        let mut rows = Vec::new();
        (key.into(),).encode_row(&mut rows);
        let inputs = CallInputs::plain(&[Run { input: 0, count: 1 }], &rows);
        let (_, lists) = self.call.begin_with(&mut self.state.lock(), &inputs, self.now)?;
        let mut lists = Reader::new(&lists);
        lists.skip().unwrap();
        Ok(lists.read::<Vec<Value>>().unwrap().remove(0))
    }

    pub fn ask(&mut self, op: StateOp, arguments: &[&dyn Encode]) -> Value {
        let mut request = Vec::new();
        write::list(&mut request, 3 + arguments.len());
        let head: [&dyn Encode; 3] = [&(op as i64), &InputId(0), &false];
        head.iter().chain(arguments).for_each(|it| it.encode(&mut request));
        let answer = self.call.request(&mut self.state.lock(), &request);
        let mut answer: Vec<Value> = Reader::new(&answer).read().unwrap();
        assert_eq!(answer[0], Value::Int(0), "{answer:?}");
        answer.pop().unwrap()
    }

    /// Ends the call, and sets the value `n` as a guest's reply does.
    pub fn commit(&mut self, n: Option<(Value, Option<i64>)>) {
        let mut values = Vec::new();
        n.into_iter().for_each(|(n, ttl)| (0, "n", n, ttl).encode_fields(&mut values));
        self.call.commit(&mut self.state.lock(), None, &values).unwrap();
    }

    pub fn set(&mut self, key: i64, n: impl Into<Value>, ttl: Option<i64>) {
        self.begin(key).unwrap();
        self.commit(Some((n.into(), ttl)));
    }

    pub fn save(&self, checkpoint: &mut Checkpoint) {
        let mut state = self.state.lock();
        for segment in state.snapshot(&BTreeSet::new(), true) {
            let chain = checkpoint.segments.entry(segment.group).or_default();
            chain.retain(|_| !segment.is_whole);
            chain.push(segment.records);
        }
        let files = state.snapshot_files(true).into_iter().map(|it| StoredFiles {
            group: it.group,
            manifest: it.files.manifest.clone(),
            next_expiry: it.next_expiry,
            tables: (it.files.tables.iter())
                .map(|table| (table.number(), fs::read(table.path()).unwrap()))
                .collect(),
        });
        checkpoint.files = files.collect();
    }

    pub fn restore(&self, checkpoint: &Checkpoint) {
        let mut state = self.state.lock();
        for StoredFiles { group, manifest, next_expiry, tables } in &checkpoint.files {
            let restored = RestoredFiles::new(state.backend()).unwrap();
            tables.iter().for_each(|(id, bytes)| fs::write(restored.path_of(*id), bytes).unwrap());
            state.load_files(*group, restored, manifest, *next_expiry).unwrap();
        }
        for (group, chain) in &checkpoint.segments {
            for records in chain {
                state.load(*group, records).unwrap();
                state.check_budget().unwrap();
            }
        }
    }
}

pub fn keys(state: &mut State, now: Time) -> Vec<gale_state::KeyState> {
    let mut cursor = gale_state::KeyCursor::default();
    std::iter::from_fn(|| state.next_key(&mut cursor, now, &|_| true)).collect()
}
