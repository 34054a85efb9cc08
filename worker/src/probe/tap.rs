//! Samples a task's output for `gale tap`.

use gale_operator::{Output, json};
use gale_proto::{Sample, TaskId, wall_micros};
use gale_tuple::Row;
use gale_tuple::abi::{Action, Offspring};

use super::rate_limiter::RateLimiter;
use crate::batch::Slice;
use crate::graph::Graph;

/// Takes a random few of the tuples that a task emits.
#[derive(Debug)]
pub struct Tap {
    rate_limiter: RateLimiter,
    pub samples: Vec<Sample>,
}

impl Tap {
    pub fn new(per_second: f64) -> Self {
        Self { rate_limiter: RateLimiter::new(per_second, 0), samples: Vec::new() }
    }

    #[cold]
    pub fn sample(&mut self, output: &Output, inputs: Option<&Slice>, graph: &Graph, task: TaskId) {
        let mut wanted = self.rate_limiter.left();
        if wanted == 0 {
            return;
        }
        let (node, rows) = (graph.node_of(task), emitted(output, inputs));
        for (passed, &(stream, row)) in rows.iter().enumerate() {
            let is_chosen = fastrand::usize(..rows.len() - passed) < wanted;
            let Some(stream) = node.streams.get(stream as usize).filter(|_| is_chosen) else {
                continue;
            };
            wanted -= 1;
            self.rate_limiter.spend(1);
            self.samples.push(Sample {
                time: wall_micros(),
                component: node.id.clone(),
                task: task.0 - node.tasks.start,
                stream: stream.name.clone(),
                tuple: json::glimpse(Row(row), &stream.fields),
            });
        }
    }
}

/// Each row of a call with its stream, in order.
fn emitted<'a>(output: &'a Output, inputs: Option<&'a Slice>) -> Vec<(u32, &'a [u8])> {
    let (mut all, mut rows) = (Vec::new(), output.rows_from(0, output.ends.len()));
    for action in &output.actions {
        match action {
            Action::Emit(emit) => {
                all.extend(rows.by_ref().take(emit.count as usize).map(|row| (emit.stream, row)));
            }
            Action::Offspring(offspring) => {
                for (place, &count) in offspring.counts.iter().enumerate() {
                    let on_stream = |row| (offspring.stream, row);
                    if count == Offspring::ITSELF {
                        all.extend(
                            inputs.and_then(|it| it.row(offspring.input(place))).map(on_stream),
                        );
                    } else {
                        all.extend(rows.by_ref().take(count.into()).map(on_stream));
                    }
                }
            }
            _ => {}
        }
    }
    all
}
