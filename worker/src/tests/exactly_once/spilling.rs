//! A bolt with a value, a list and a timer for each key, whose state is far larger than its budget.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_operator::{Bolt, Fault, Inputs, Output, Stateful, async_trait};
use gale_state::{Call, CallInputs, TaskState};
use gale_tuple::abi::{Anchors, InputId, StateOp};
use gale_tuple::{Encode, Reader, Time, Value, write};

use super::cluster::Cluster;
use super::external::{ExternalSystems, Record};
use super::{SECOND, as_text, committed_rows, simulate};

const TALLIES: &str = r#"
name: tallies
checkpoint_interval: 100ms
key_groups: 4
state_memory: 64KiB
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list } }
bolts:
  tally: { use: tally, inputs: [{ from: log, grouping: fields, by: [key] }] }
  sink: { use: sink, inputs: [tally] }
"#;

/// Emits each key's count with each tuple. At the end of input, it emits minus the length of the key's list.
pub struct Tally {
    state: TaskState,
    call: Call,
}

impl Tally {
    pub fn new(stateful: &Stateful) -> Self {
        Self { state: stateful.state.clone(), call: Call::new(stateful.scopes.clone()) }
    }

    fn ask(&mut self, op: StateOp, id: InputId, arguments: &[&dyn Encode]) -> Value {
        let mut request = Vec::new();
        write::list(&mut request, 3 + arguments.len());
        let head: [&dyn Encode; 3] = [&(op as i64), &id, &false];
        head.iter().chain(arguments).for_each(|it| it.encode(&mut request));
        let answer = self.call.request(&mut self.state.lock(), &request);
        let mut answer: Vec<Value> = Reader::new(&answer).read().unwrap();
        assert_eq!(answer[0], Value::Int(0), "{answer:?}");
        answer.pop().unwrap()
    }
}

#[async_trait]
impl Bolt for Tally {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let Inputs { first, runs, rows, stamps, .. } = *inputs;
        let tuples = CallInputs { first, runs, rows, stamps };
        self.call.begin_with(&mut self.state.lock(), &tuples, Time(0)).unwrap();
        for (id, input, row) in inputs.iter() {
            let (is_timer, never) = (input == 1, None::<i64>);
            let key: i64 = row.get(usize::from(!is_timer)).unwrap();
            let count = if is_timer {
                -self.ask(StateOp::ListLength, id, &[&"seen"]).as_int().unwrap()
            } else {
                let count = self.ask(StateOp::Get, id, &[&"count"]).as_int().unwrap_or(0) + 1;
                self.ask(StateOp::Set, id, &[&"count", &count, &never]);
                self.ask(StateOp::ListAppend, id, &[&"seen", &"x".repeat(40), &never]);
                self.ask(StateOp::SetTimer, id, &[&Time(9_000_000_000 * SECOND + key)]);
                count
            };
            out.emit(0, Anchors::One(id), (key, count));
        }
        self.call.commit(&mut self.state.lock(), None, &[]).map_err(Fault::Fatal)
    }
}

#[test]
fn state_that_spills_is_exact_under_any_fault() {
    for seed in 0..6 {
        simulate(seed, async |mut rng| {
            let mut record = |n: u64| Record {
                written: Duration::from_millis(15 * n),
                time: 0,
                key: rng.i64(0..1500),
                groups: Vec::new(),
            };
            let log: [Vec<_>; _] = std::array::from_fn(|_| (0..1200).map(&mut record).collect());
            let mut counts = BTreeMap::<i64, i64>::new();
            log.iter().flatten().for_each(|record| *counts.entry(record.key).or_default() += 1);
            let expected = as_text(counts.into_iter().flat_map(|(key, total)| {
                (1..=total).chain([-total]).map(move |n| Value::List(vec![key.into(), n.into()]))
            }));

            let external = ExternalSystems::new(log, rng);
            let (mut cluster, start) =
                (Cluster::start(TALLIES, external.clone()).await, external.lock().start);
            let mut had_files = false;
            while !cluster.has_finished() {
                assert!(start.elapsed() < Duration::from_secs(600), "it never ends");
                cluster.inject_fault().await;
                had_files |= external.lock().blobs.values().any(|it| !it.file_chunk.is_empty());
            }
            let found = committed_rows(&external);
            let wrong = found.iter().zip(&expected).find(|(found, expected)| found != expected);
            assert_eq!((had_files, wrong, found.len()), (true, None, expected.len()));
        });
    }
}
