//! A test harness that runs the tasks of one stateful bolt, and does the engine's work for them.

use std::collections::{BTreeMap, BTreeSet};

use gale_operator::testing::{Component, feed_stamped};
use gale_operator::{Bolt, Catalogue, Evolution, Output, Restored, Role, Stamp, key};
use gale_state::{Budget, FilesSnapshot, RestoredFiles, State, StateBackend, TaskState};
use gale_tuple::abi::Action;
use gale_tuple::{EncodeRow, Field, Row, Time, Value};
use tempfile::TempDir;

pub const SECOND: i64 = 1_000_000;

/// Each input of the bolt has the fields `[key, value]`.
pub struct Rig {
    kind: &'static str,
    pub component: Component,
    pub tasks: Vec<(Box<dyn Bolt>, TaskState)>,
    /// Each key group's segments, oldest first.
    pub stored: BTreeMap<u32, Vec<Vec<u8>>>,
    files: Vec<FilesSnapshot>,
    /// The number of key groups that the next tasks will have, and that of the last checkpoint.
    pub key_groups: u32,
    stored_groups: u32,
    /// What a checkpoint would say of the bolt's time.
    event_time: Option<i64>,
    watermark: Option<i64>,
    budget: Budget,
    /// The local disk, if the budget is so small that nearly everything spills.
    disk: Option<TempDir>,
    pub rows: Vec<Vec<Value>>,
    pub late: Vec<Vec<Value>>,
    pub rejected: Vec<String>,
    pub capped: u64,
}

pub fn catalogue() -> Catalogue {
    let mut catalogue = Catalogue::default();
    gale_builtins::register(&mut catalogue);
    catalogue
}

pub fn micros(length: i64) -> Value {
    format!("{length}us").into()
}

impl Rig {
    /// Opens a `window` bolt.
    pub async fn new(options: &[(&str, Value)], aggregates: &[&str]) -> Self {
        let aggregates = Value::map(aggregates.iter().map(|call| (*call, (*call).into())));
        Self::of("window", 1, &[options, &[("aggregates", aggregates)]].concat()).await
    }

    pub async fn of(kind: &'static str, inputs: usize, options: &[(&str, Value)]) -> Self {
        let component = Component {
            input: ["key", "value"].map(Field::any).into(),
            more_inputs: inputs - 1,
            ..Component::with(options.iter().cloned())
        };
        let (tasks, stored, rows, late, rejected, capped) = Default::default();
        let (files, budget, disk) = (Vec::new(), Budget::unlimited(), None);
        let mut rig = Self {
            kind,
            component,
            tasks,
            stored,
            files,
            key_groups: 8,
            stored_groups: 8,
            event_time: None,
            watermark: None,
            budget,
            disk,
            rows,
            late,
            rejected,
            capped,
        };
        rig.restore(1).await;
        rig
    }

    /// Starts again from the last checkpoint with this much memory.
    pub async fn limit(&mut self, limit: u64) {
        // In memory, because each spill waits for the disk.
        let disk =
            self.disk.insert(TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap());
        self.budget = Budget { backend: StateBackend::new(disk.path().into()), limit };
        self.restore(1).await;
    }

    /// Makes nearly everything spill, for one seed in five.
    pub async fn spill_for_some(&mut self, seed: u64) {
        if seed % 5 == 1 {
            self.limit(1 << 10).await;
        }
    }

    pub fn checkpoint(&mut self) {
        self.files.clear();
        if std::mem::replace(&mut self.stored_groups, self.key_groups) != self.key_groups {
            self.stored.clear();
        }
        for (bolt, state) in &mut self.tasks {
            if let Some(timed) = bolt.timed_state() {
                timed.save();
            }
            for segment in state.lock().snapshot(&BTreeSet::new(), false) {
                let chain = self.stored.entry(segment.group).or_default();
                chain.retain(|_| !segment.is_whole);
                chain.push(segment.records);
            }
            self.files.extend(state.lock().snapshot_files(false));
        }
    }

    /// Takes a checkpoint, and has this many tasks migrate from it to what `change` makes of the bolt.
    pub async fn update(
        &mut self,
        tasks: u32,
        change: impl FnOnce(&mut Self),
    ) -> Result<Evolution, String> {
        self.checkpoint();
        let kind = catalogue().built_in(Role::Bolt, self.kind).unwrap().clone();
        let schema = self.component.schema(&*kind);
        change(self);
        let evolution = kind.evolve(&schema, &self.component.schema(&*kind))?;
        let (event_time, watermark) = (self.event_time, self.watermark);
        self.component.restored = Some(Restored { schema, event_time, watermark, wall_time: 0 });
        self.restore(tasks).await;
        self.component.restored = None;
        Ok(evolution)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        let Value::Map(options) = &mut self.component.options else { panic!() };
        options.retain(|(known, _)| known != name);
        options.push((name.into(), value.into()));
    }

    fn load(&self, state: &mut State) {
        let own = state.key_group_range();
        for FilesSnapshot { group, files, .. } in
            self.files.iter().filter(|it| own.contains(&it.group))
        {
            let restored = RestoredFiles::new(state.backend()).unwrap();
            for table in &files.tables {
                std::fs::hard_link(table.path(), restored.path_of(table.number())).unwrap();
            }
            state.load_files(*group, restored, &files.manifest, None).unwrap();
        }
        for (group, chain) in &self.stored {
            for records in chain {
                state.load(*group, records).unwrap();
                state.check_budget().unwrap();
            }
        }
    }

    /// Opens this many tasks from the last checkpoint.
    pub async fn restore(&mut self, tasks: u32) {
        self.tasks.clear();
        for task in 0..tasks {
            let mut state = State::new(task, tasks, self.key_groups, self.budget.clone());
            if self.stored_groups == self.key_groups {
                self.load(&mut state);
            } else {
                let mut old = state.to_regroup_from(self.stored_groups);
                self.load(&mut old);
                for group in old.key_group_range() {
                    state.regroup(&mut old, group);
                    state.check_budget().unwrap();
                }
            }
            let state = TaskState::new(state);
            let component =
                Component { state: Some(state.clone()), task, tasks, ..self.component.clone() };
            let bolt =
                component.bolt(&**catalogue().built_in(Role::Bolt, self.kind).unwrap()).await;
            self.tasks.push((bolt.unwrap(), state));
        }
    }

    /// Feeds rows with no event time, in as few calls as the tasks will take them in.
    pub async fn feed_batch(&mut self, input: usize, rows: &[Vec<Value>]) {
        for task in 0..self.tasks.len() {
            let is_own = |row: &&Vec<Value>| {
                let mut bytes = Vec::new();
                row.encode_row(&mut bytes);
                key::owner_of_row(&bytes, &[0], self.key_groups, self.tasks.len() as u32)
                    == task as u32
            };
            let mut rest = Vec::from_iter(rows.iter().filter(is_own).cloned());
            while !rest.is_empty() {
                let mut out =
                    feed_stamped(&mut *self.tasks[task].0, input as u32, &rest, &[]).await.unwrap();
                rest.drain(..out.taken.unwrap_or(rest.len()));
                while self.take(std::mem::take(&mut out)) {
                    self.tasks[task].0.wake(&mut out).await.unwrap();
                }
            }
        }
    }

    /// Lets each task do what the wall clock has made due.
    pub async fn wake(&mut self) {
        for task in 0..self.tasks.len() {
            let mut out = Output::default();
            self.tasks[task].0.wake(&mut out).await.unwrap();
            self.take(out);
        }
    }

    pub async fn feed(&mut self, key: impl Into<Value>, value: impl Into<Value>, stamp: Stamp) {
        self.feed_input(0, vec![key.into(), value.into()], stamp).await;
    }

    pub async fn feed_input(&mut self, input: usize, row: Vec<Value>, stamp: Stamp) {
        let mut bytes = Vec::new();
        row.encode_row(&mut bytes);
        self.event_time = self.event_time.max(Some(stamp.time));
        let task = key::owner_of_row(&bytes, &[0], self.key_groups, self.tasks.len() as u32);
        let out =
            feed_stamped(&mut *self.tasks[task as usize].0, input as u32, &[row], &[stamp]).await;
        self.take(out.unwrap());
    }

    /// Feeds a tuple that is not late by its split's watermark.
    pub async fn feed_at(&mut self, key: &str, value: impl Into<Value>, time: i64) {
        self.feed(key, value, Stamp { time, ..Stamp::NONE }).await;
    }

    pub async fn advance(&mut self, watermark: i64) {
        self.watermark = self.watermark.max(Some(watermark).filter(|it| *it > Stamp::NEVER));
        for task in 0..self.tasks.len() {
            while let Some(timed) = self.tasks[task].0.timed_state()
                && timed.next_closing().is_some_and(|due| due.0 <= watermark)
            {
                let mut out = Output::default();
                timed.advance(Time(watermark), &mut out).await.unwrap();
                self.take(out);
            }
        }
    }

    pub async fn tick(&mut self) {
        for task in 0..self.tasks.len() {
            let mut out = Output::default();
            self.tasks[task].0.tick(&mut out).await.unwrap();
            while self.take(std::mem::take(&mut out)) {
                self.tasks[task].0.wake(&mut out).await.unwrap();
            }
        }
    }

    /// Like `finish`, for an input whose watermark has only reached this time.
    pub async fn finish_at(&mut self, watermark: i64) {
        for timed in self.tasks.iter_mut().filter_map(|(bolt, _)| bolt.timed_state()) {
            timed.end_of_input(gale_tuple::Time(watermark));
        }
        self.finish().await;
    }

    pub async fn finish(&mut self) {
        for task in 0..self.tasks.len() {
            loop {
                let mut out = Output::default();
                self.tasks[task].0.finish(&mut out).await.unwrap();
                if !self.take(out) {
                    break;
                }
            }
        }
    }

    /// Collects the output of one call, and returns whether the bolt has more.
    pub fn take(&mut self, out: Output) -> bool {
        assert!(out.rows.len() < 256 << 10);
        self.tasks.iter().for_each(|(_, state)| state.lock().check_budget().unwrap());
        self.capped += out.capped;
        let mut rows = out.rows_from(0, out.ends.len()).map(|row| Row(row).values().unwrap());
        for action in &out.actions {
            match action {
                Action::Emit(emit) if emit.stream == 0 => {
                    self.rows.extend(rows.by_ref().take(emit.count as usize))
                }
                Action::Emit(emit) => self.late.extend(rows.by_ref().take(emit.count as usize)),
                Action::Reject(_, error) => self.rejected.push(error.to_string()),
                Action::Unreadable(record) => self.rejected.push(record.error.to_string()),
                other => panic!("{other:?}"),
            }
        }
        out.has_more
    }

    /// Whether a checkpoint has no record of any key.
    pub fn keeps_nothing(&mut self) -> bool {
        self.checkpoint();
        let mut has_any = false;
        for mut state in self.tasks.iter().map(|(_, state)| state.lock()) {
            for group in state.key_group_range() {
                state.scan_builtin_records(group, 0..=255, |_, name, _| has_any |= name.len() > 1);
            }
        }
        !has_any
    }

    /// The rows since this was last called, each as its values from `first` on.
    pub fn shown(&mut self, first: usize) -> Vec<String> {
        let line = |row: Vec<Value>| row[first..].iter().map(show).collect::<Vec<_>>().join(" ");
        self.rows.drain(..).map(line).collect()
    }
}

fn show(value: &Value) -> String {
    match value {
        Value::Int(int) => int.to_string(),
        Value::Float(float) => format!("{float:?}"),
        Value::String(text) => text.clone(),
        Value::Time(time) => (time.0 / SECOND).to_string(),
        Value::List(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(",")),
        Value::Map(entries) => entries
            .iter()
            .map(|(name, it)| format!("{name}={}", show(it)))
            .collect::<Vec<_>>()
            .join(";"),
        other => format!("{other:?}"),
    }
}
