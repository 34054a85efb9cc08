//! Drives one built-in task with no engine around it.

use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use gale_state::{Scope, TaskState};
use gale_tuple::abi::{Action, Input, Run, Setup, Stream, Unreadable};
use gale_tuple::{EncodeRow, Field, Row, Value};

use crate::PositionStore;
use crate::{
    Bolt, Declaration, Description, Fault, InputGrouping, Inputs, Kind, Next, OpenContext,
    Operator, Output, Positions, Restored, Spout, Stamp, StateSchema, Stateful,
};

/// A component, as far as a built-in can see it.
#[derive(Clone, Debug)]
pub struct Component {
    pub options: Value,
    pub emits: Option<Vec<Field>>,
    /// The fields of the first input.
    pub input: Vec<Field>,
    /// How many further inputs have the same fields.
    pub more_inputs: usize,
    /// The kinds of the first inputs. One with deletes has the field `_op` after those of `input`.
    pub kinds: Vec<crate::StreamKind>,
    pub task: u32,
    pub tasks: u32,
    /// The positions that an earlier run saved.
    pub saved: Positions,
    pub is_resumed: bool,
    /// Set for a bolt that keeps state. Its inputs then have event time, and their first field is
    /// the key.
    pub state: Option<TaskState>,
    /// The shape of that state in a stored topology, if it is not what the kind describes now.
    pub stored_shape: Option<String>,
    pub event_time_field: Option<String>,
    /// What `state` was restored from, if the bolt is to migrate it.
    pub restored: Option<Restored>,
    /// Clones of the component share this store, as the runs of a topology do.
    pub position_store: Arc<MemoryStore>,
}

/// A [`PositionStore`] whose blobs are named by their indexes.
#[derive(Debug, Default)]
pub struct MemoryStore(pub Mutex<Vec<Bytes>>);

#[async_trait]
impl PositionStore for MemoryStore {
    async fn put(&self, bytes: Bytes) -> String {
        let mut blobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        blobs.push(bytes);
        (blobs.len() - 1).to_string()
    }

    async fn get(&self, name: &str) -> Result<Bytes, String> {
        let blobs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let blob = name.parse().ok().and_then(|index: usize| blobs.get(index));
        blob.cloned().ok_or_else(|| format!("there is no blob {name}"))
    }
}

impl Component {
    pub fn with<'a>(options: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let (emits, input, task, saved, is_resumed, state) = Default::default();
        Self {
            options: Value::map(options),
            emits,
            input,
            more_inputs: 0,
            kinds: Vec::new(),
            task,
            tasks: 1,
            saved,
            is_resumed,
            state,
            stored_shape: None,
            restored: None,
            event_time_field: None,
            position_store: Arc::default(),
        }
    }

    /// Opens and starts a spout.
    pub async fn spout(&self, kind: &dyn Kind) -> Result<Box<dyn Spout>, Fault> {
        match self.open(kind).await? {
            Operator::Spout(mut spout) => spout.start(&self.saved).await.map(|()| spout),
            Operator::Bolt(_) => Err(Fault::Fatal("it is a bolt".into())),
        }
    }

    /// Opens and starts a bolt.
    pub async fn bolt(&self, kind: &dyn Kind) -> Result<Box<dyn Bolt>, Fault> {
        match self.open(kind).await? {
            Operator::Bolt(mut bolt) => {
                if let Some((state, restored)) = bolt.timed_state().zip(self.restored.as_ref()) {
                    state.migrate(restored)?;
                }
                bolt.start().await.map(|()| bolt)
            }
            Operator::Spout(_) => Err(Fault::Fatal("it is a spout".into())),
        }
    }

    /// The schema that a checkpoint would have for this bolt.
    pub fn schema(&self, kind: &dyn Kind) -> StateSchema {
        let (inputs, options) = (self.inputs(), self.options.clone());
        let shape = self.stored_shape.clone().or(self.describe(kind).state_shape);
        let keys = vec![vec![0]; inputs.len()];
        let (kinds, shape) = (self.input_kinds(), shape.unwrap_or_default());
        StateSchema { options, inputs, keys, kinds, is_timed: true, shape }
    }

    fn input_kinds(&self) -> Vec<crate::StreamKind> {
        (0..=self.more_inputs).map(|at| self.kinds.get(at).cloned().unwrap_or_default()).collect()
    }

    fn inputs(&self) -> Vec<Input> {
        let input = |(at, kind): (usize, crate::StreamKind)| Input {
            source: format!("in{at}"),
            stream: Stream::DEFAULT.into(),
            fields: self
                .input
                .iter()
                .cloned()
                .chain(kind.has_deletes().then(crate::Op::field))
                .collect(),
        };
        self.input_kinds().into_iter().enumerate().map(input).collect()
    }

    fn describe(&self, kind: &dyn Kind) -> Description {
        let (options, tasks, emits) = (&self.options, self.tasks, self.emits.as_deref());
        let grouping =
            |kind| InputGrouping { grouping: "fields", by: vec![0], has_event_time: true, kind };
        let (inputs, groupings) =
            (&self.inputs(), &Vec::from_iter(self.input_kinds().into_iter().map(grouping)));
        kind.describe(&Declaration {
            options,
            tasks,
            emits,
            streams: &[],
            inputs,
            groupings,
            has_tick: true,
        })
    }

    async fn open(&self, kind: &dyn Kind) -> Result<Operator, Fault> {
        let (mut inputs, described) = (self.inputs(), self.describe(kind));
        if let Some(problem) = described.problems.first() {
            return Err(Fault::Fatal(problem.message.clone()));
        }
        let mut streams = vec![Stream::new(Stream::DEFAULT, described.emits.unwrap_or_default())];
        streams.extend(described.streams);
        let scopes = vec![Scope::Keyed(vec![0]); inputs.len() + 1];
        let shape = self.stored_shape.clone().or(described.state_shape).unwrap_or_default();
        let timed_inputs = vec![true; inputs.len()];
        let state = self.state.clone().map(|state| Stateful { state, scopes, timed_inputs, shape });
        inputs.extend(state.iter().map(|_| Input::default()));
        let (options, task, tasks) = (self.options.clone(), self.task, self.tasks);
        let setup = Setup { options, task, tasks, inputs, streams, ..Setup::default() };
        let (is_resumed, event_time_field) = (self.is_resumed, self.event_time_field.clone());
        let position_store = Some(self.position_store.clone() as Arc<dyn PositionStore>);
        kind.open(&OpenContext {
            setup,
            input_kinds: self.input_kinds(),
            state,
            is_resumed,
            event_time_field,
            position_store,
            ..OpenContext::default()
        })
        .await
    }
}

/// All that a spout emitted before it ended.
#[derive(Debug, Default)]
pub struct Drained {
    pub rows: Vec<Vec<Value>>,
    pub unreadable: Vec<Unreadable>,
}

impl Drained {
    /// Adds the output of one call. If the spout is then idle, waits until it is ready.
    pub async fn pull(&mut self, spout: &mut dyn Spout, max: usize) -> Result<Next, Fault> {
        let mut out = Output::default();
        let next = spout.next(max, &mut out).await?;
        for index in 0..out.ends.len() {
            let values = Row(out.row(index)).values();
            self.rows.push(values.map_err(|error| Fault::Fatal(error.to_string()))?);
        }
        self.unreadable.extend(out.actions.into_iter().filter_map(|action| match action {
            Action::Unreadable(record) => Some(*record),
            _ => None,
        }));
        if next == Next::Idle {
            spout.ready().await;
        }
        Ok(next)
    }
}

pub async fn drain(spout: &mut dyn Spout, max: usize) -> Result<Drained, Fault> {
    let mut drained = Drained::default();
    while drained.pull(spout, max).await? != Next::Ended {}
    Ok(drained)
}

/// Gives a bolt these tuples in one call.
pub async fn feed(bolt: &mut dyn Bolt, tuples: &[impl EncodeRow]) -> Result<Output, Fault> {
    feed_stamped(bolt, 0, tuples, &[]).await
}

/// Like [`feed`], from the input with this index and with a stamp for each tuple.
pub async fn feed_stamped(
    bolt: &mut dyn Bolt,
    input: u32,
    tuples: &[impl EncodeRow],
    stamps: &[Stamp],
) -> Result<Output, Fault> {
    let mut rows = Vec::new();
    tuples.iter().for_each(|tuple| tuple.encode_row(&mut rows));
    let runs = [Run { input, count: tuples.len() as u32 }];
    let mut out = Output::default();
    bolt.process(&Inputs { stamps, ..Inputs::plain(&runs, &rows) }, &mut out).await?;
    Ok(out)
}
