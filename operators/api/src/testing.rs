//! Drives one built-in task with no engine around it.

use gale_tuple::abi::{Action, Input, InputId, Run, Setup, Stream, Unreadable};
use gale_tuple::{EncodeRow, Field, Row, Value};

use crate::{Bolt, Declaration, Fault, Inputs, Kind, Next, Opening, Operator, Output, Spout};

/// A component, as far as a built-in can see it.
#[derive(Clone, Debug)]
pub struct Component {
    pub options: Value,
    pub emits: Option<Vec<Field>>,
    /// The fields of its one input.
    pub input: Vec<Field>,
    pub task: u32,
    pub tasks: u32,
}

impl Component {
    pub fn with<'a>(options: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self { options: Value::map(options), emits: None, input: Vec::new(), task: 0, tasks: 1 }
    }

    pub async fn spout(&self, kind: &dyn Kind) -> Result<Box<dyn Spout>, Fault> {
        match self.open(kind).await? {
            Operator::Spout(spout) => Ok(spout),
            Operator::Bolt(_) => Err(Fault::Fatal("it is a bolt".into())),
        }
    }

    /// Opens and starts a bolt.
    pub async fn bolt(&self, kind: &dyn Kind) -> Result<Box<dyn Bolt>, Fault> {
        match self.open(kind).await? {
            Operator::Bolt(mut bolt) => bolt.start().await.map(|()| bolt),
            Operator::Spout(_) => Err(Fault::Fatal("it is a spout".into())),
        }
    }

    async fn open(&self, kind: &dyn Kind) -> Result<Operator, Fault> {
        let inputs = vec![Input { fields: self.input.clone(), ..Input::default() }];
        let (options, tasks, emits) = (&self.options, self.tasks, self.emits.as_deref());
        let described = kind.describe(&Declaration { options, tasks, emits, inputs: &inputs });
        if let Some(problem) = described.problems.first() {
            return Err(Fault::Fatal(problem.message.clone()));
        }
        let streams = vec![Stream::new(Stream::DEFAULT, described.emits.unwrap_or_default())];
        let (options, task) = (options.clone(), self.task);
        let setup = Setup { options, task, tasks, inputs, streams, ..Setup::default() };
        kind.open(&Opening { setup, code: None }).await
    }
}

/// All that a spout gave before it ended.
#[derive(Debug, Default)]
pub struct Drained {
    pub rows: Vec<Vec<Value>>,
    pub unreadable: Vec<Unreadable>,
}

pub async fn drain(spout: &mut dyn Spout, max: usize) -> Result<Drained, Fault> {
    let mut drained = Drained::default();
    loop {
        let mut out = Output::default();
        let next = spout.next(max, &mut out).await?;
        for index in 0..out.ends.len() {
            let values = Row(out.row(index)).values();
            drained.rows.push(values.map_err(|error| Fault::Fatal(error.to_string()))?);
        }
        drained.unreadable.extend(out.actions.into_iter().filter_map(|action| match action {
            Action::Unreadable(record) => Some(*record),
            _ => None,
        }));
        match next {
            Next::More => {}
            Next::Idle => spout.ready().await,
            Next::Ended => return Ok(drained),
        }
    }
}

/// Gives a bolt these tuples in one call.
pub async fn feed(bolt: &mut dyn Bolt, tuples: &[impl EncodeRow]) -> Result<Output, Fault> {
    let mut rows = Vec::new();
    tuples.iter().for_each(|tuple| tuple.encode_row(&mut rows));
    let runs = [Run { input: 0, count: tuples.len() as u32 }];
    let mut out = Output::default();
    bolt.process(&Inputs { first: InputId(0), runs: &runs, rows: &rows }, &mut out).await?;
    Ok(out)
}
