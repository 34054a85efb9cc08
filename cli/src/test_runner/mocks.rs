//! The mock spouts that emit a test's input, and the bolts that collect its output.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gale_operator::changes::log;
use gale_operator::{
    Bolt, Declaration, Description, Fault, Inputs, Kind, Next, OpenContext, Operator, Output,
    Spout, all_fields, async_trait,
};
use gale_spec::MOCK_SPOUT;
use gale_tuple::Value;
use gale_tuple::abi::{Action, Anchors, Setup};
use tokio::sync::watch;

/// A bolt that emits without end should fail its test, and not fill the memory.
pub const MAX_TUPLES: usize = 1_000_000;

type Row = Vec<Value>;

/// The tuples that the mock spouts have yet to emit. Its clones share them.
#[derive(Clone, Default)]
pub struct Feeds(watch::Sender<Waiting>);

#[derive(Default)]
struct Waiting {
    /// By spout, each after the name of its stream.
    rows: HashMap<String, VecDeque<(String, Row)>>,
    has_ended: bool,
}

impl Feeds {
    pub fn push(&self, spout: &str, stream: &str, row: Row) {
        self.0.send_modify(|it| {
            it.rows.entry(spout.into()).or_default().push_back((stream.into(), row))
        });
    }

    pub fn end(&self) {
        self.0.send_modify(|it| it.has_ended = true);
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().rows.values().all(VecDeque::is_empty)
    }
}

/// Opens every component with `code`: a mock spout itself, and any other through the real host.
pub struct MockingHost {
    pub host: Arc<dyn Kind>,
    pub feeds: Feeds,
}

#[async_trait]
impl Kind for MockingHost {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        self.host.describe(declared)
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        if opening.setup.operator != MOCK_SPOUT {
            return self.host.open(opening).await;
        }
        Ok(Operator::Spout(Box::new(MockSpout {
            setup: opening.setup.clone(),
            feeds: self.feeds.clone(),
        })))
    }
}

struct MockSpout {
    setup: Setup,
    feeds: Feeds,
}

#[async_trait]
impl Spout for MockSpout {
    async fn next(&mut self, _: usize, out: &mut Output) -> Result<Next, Fault> {
        let (Setup { component, streams, .. }, mut fed, mut next) = (&self.setup, None, Next::Idle);
        self.feeds.0.send_if_modified(|waiting| {
            fed = waiting.rows.get_mut(component).and_then(VecDeque::pop_front);
            next = if waiting.has_ended { Next::Ended } else { Next::Idle };
            false
        });
        let Some((name, mut row)) = fed else { return Ok(next) };
        if let Some(stream) = streams.iter().position(|stream| stream.name == name) {
            // A row of a table that is fed with no time is one of its snapshot.
            let times = row
                .iter_mut()
                .zip(&streams[stream].fields)
                .filter(|(it, field)| field.name == log::TIME && **it == Value::Null);
            times.for_each(|(time, _)| *time = gale_tuple::Time(log::SNAPSHOT_TIME).into());
            out.emit(stream as u32, Anchors::None, row);
            if let Some(Action::Emit(emit)) = out.actions.last_mut() {
                emit.task = streams[stream].direct_tasks.map(|_| 0);
            }
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        let has_rows =
            |it: &Waiting| it.rows.get(&self.setup.component).is_some_and(|it| !it.is_empty());
        self.feeds.0.subscribe().wait_for(|it| it.has_ended || has_rows(it)).await.ok();
    }
}

/// A bolt that collects the tuples that a test expects, by their name. Its clones share what they collect.
#[derive(Clone, Default)]
pub struct Collector {
    rows: Arc<Mutex<HashMap<String, Vec<Row>>>>,
    /// The name that this task adds to.
    name: String,
    /// For each input, the index at which it has each field of any input.
    indexes: Vec<Vec<Option<usize>>>,
}

impl Collector {
    pub fn rows(&self, name: &str) -> Vec<Row> {
        self.lock().get(name).cloned().unwrap_or_default()
    }

    pub fn clear(&self, name: &str) {
        self.lock().remove(name);
    }

    pub fn total(&self) -> usize {
        self.lock().values().map(Vec::len).sum()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Vec<Row>>> {
        self.rows.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Kind for Collector {
    fn describe(&self, _: &Declaration<'_>) -> Description {
        Description { takes: vec![gale_operator::Takes::Changes], ..Description::default() }
    }

    async fn open(&self, OpenContext { setup, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (name, fields) =
            (setup.options.get("name").and_then(Value::as_str), all_fields(&setup.inputs));
        let indexes = setup.inputs.iter().map(|input| {
            fields
                .iter()
                .map(|field| input.fields.iter().position(|it| it.name == field.name))
                .collect()
        });
        let name = name.unwrap_or_default().into();
        Ok(Operator::Bolt(Box::new(Self { name, indexes: indexes.collect(), ..self.clone() })))
    }
}

#[async_trait]
impl Bolt for Collector {
    async fn process(&mut self, inputs: &Inputs<'_>, _: &mut Output) -> Result<(), Fault> {
        let mut all = self.lock();
        let rows = all.entry(self.name.clone()).or_default();
        if rows.len() >= MAX_TUPLES {
            return Err(Fault::Fatal(format!("over {MAX_TUPLES} tuples came out")));
        }
        rows.extend(inputs.iter().map(|(_, input, row)| {
            let values = self.indexes[input].iter().map(|index| row.get((*index)?).ok());
            values.map(Option::unwrap_or_default).collect::<Row>()
        }));
        Ok(())
    }
}
