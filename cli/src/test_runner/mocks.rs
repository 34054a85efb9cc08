//! The mock spouts that emit a test's input, and the bolts that collect its output.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use gale_operator::{
    Bolt, Declaration, Description, Fault, Inputs, Kind, Next, OpenContext, Operator, Output,
    Spout, async_trait,
};
use gale_spec::{MOCK_SPOUT, Tuples};
use gale_tuple::Value;
use gale_tuple::abi::{Action, Anchors};

/// A bolt that emits without end should fail its test, and not fill the memory.
const MAX_COLLECTED: usize = 1_000_000;

type Rows = Vec<Vec<Value>>;

/// Opens every component with `code`: a mock spout itself, and any other through the real host.
pub struct MockingHost {
    host: Arc<dyn Kind>,
    /// The tuples to feed, each after the names of its source and its stream.
    rows: Vec<(String, String, Vec<Value>)>,
}

impl MockingHost {
    pub fn new(host: Arc<dyn Kind>, feeds: &[Tuples]) -> Self {
        let rows = feeds.iter().flat_map(|feed| {
            feed.tuples.iter().map(|tuple| {
                let row = tuple.iter().map(|value| value.clone().unwrap_or_default());
                (feed.source.clone(), feed.stream.clone(), row.collect())
            })
        });
        Self { host, rows: rows.collect() }
    }
}

#[async_trait]
impl Kind for MockingHost {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        self.host.describe(declared)
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        let setup = &opening.setup;
        if setup.operator != MOCK_SPOUT {
            return self.host.open(opening).await;
        }
        let own = self.rows.iter().filter(|(source, ..)| *source == setup.component);
        let rows = own.filter_map(|(_, name, values)| {
            let stream = setup.streams.iter().position(|stream| stream.name == *name)?;
            let task = setup.streams[stream].direct_tasks.map(|_| 0);
            Some(MockTuple { stream: stream as u32, task, values: values.clone() })
        });
        Ok(Operator::Spout(Box::new(MockSpout(rows.collect()))))
    }
}

struct MockTuple {
    stream: u32,
    task: Option<u32>,
    values: Vec<Value>,
}

struct MockSpout(VecDeque<MockTuple>);

#[async_trait]
impl Spout for MockSpout {
    async fn next(&mut self, _: usize, out: &mut Output) -> Result<Next, Fault> {
        let Some(fed) = self.0.pop_front() else { return Ok(Next::Ended) };
        out.emit(fed.stream, Anchors::None, fed.values);
        if let Some(Action::Emit(emit)) = out.actions.last_mut() {
            emit.task = fed.task;
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {}
}

/// A bolt that collects the tuples of each expected stream. Its clones share what they collect.
#[derive(Clone)]
pub struct Collector {
    streams: Arc<Mutex<Vec<Rows>>>,
    /// The index in `streams` that this task adds to.
    index: usize,
}

impl Collector {
    pub fn new(streams: usize) -> Self {
        Self { streams: Arc::new(Mutex::new(vec![Vec::new(); streams])), index: 0 }
    }

    pub fn take(&self) -> Vec<Rows> {
        std::mem::take(&mut self.streams.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[async_trait]
impl Kind for Collector {
    fn describe(&self, _: &Declaration<'_>) -> Description {
        Description::default()
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        let index = opening.setup.options.get("index").and_then(Value::as_int).unwrap_or_default();
        Ok(Operator::Bolt(Box::new(Self { index: index as usize, ..self.clone() })))
    }
}

#[async_trait]
impl Bolt for Collector {
    async fn process(&mut self, inputs: &Inputs<'_>, _: &mut Output) -> Result<(), Fault> {
        let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        let rows = streams.get_mut(self.index).filter(|rows| rows.len() < MAX_COLLECTED);
        let rows =
            rows.ok_or_else(|| Fault::Fatal(format!("over {MAX_COLLECTED} tuples came out")))?;
        rows.extend(inputs.iter().map(|(_, _, row)| row.values().unwrap_or_default()));
        Ok(())
    }
}
