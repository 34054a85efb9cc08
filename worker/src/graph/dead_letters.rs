//! Where dead letters go, and the two nodes that Gale adds for the dead-letter queue: a sink that
//! stores letters and a spout that replays them. Each of the two has one task, on the first worker.

use gale_operator::dead_letter::{self, Delivery, Letter, Reason};
use gale_operator::{ONLY_CHOSEN, Stamp};
use gale_proto::{Cause, DEAD_LETTER_SINK_ID, Grouping, REPLAY_ID, TaskId, Topology};
use gale_tuple::abi::{Input, Stream};
use gale_tuple::{Row, Time};

use super::{Graph, Node, Subscription};
use crate::error::TaskError;

/// The name that a dead letter records for the stream of each input. If a bolt reads one stream
/// twice, the second input has `#2` appended, so that a replay feeds the side of a join that failed
/// the tuple.
pub(super) fn stream_labels(inputs: &[Input]) -> Vec<String> {
    let label = |(index, input): (usize, &Input)| match inputs[..index]
        .iter()
        .filter(|it| *it == input)
        .count()
    {
        0 => input.stream.clone(),
        earlier => format!("{}#{}", input.stream, earlier + 1),
    };
    inputs.iter().enumerate().map(label).collect()
}

/// The name of the stream on which a replay feeds one input of a bolt.
pub fn replay_stream(bolt: &str, source: &str, stream: &str) -> String {
    format!("{bolt} {source} {stream}")
}

impl Graph {
    /// Encodes a dead letter of `component`, or returns the error to stop with if the letter has no
    /// reader.
    pub fn encode_dead_letter(
        &self,
        component: usize,
        letter: &Letter<'_>,
    ) -> Result<Vec<u8>, TaskError> {
        let node = &self.nodes[component];
        if let Some(first) = node.subscriptions[node.streams.len()].first() {
            let delivery =
                letter.delivery.filter(|_| self.nodes[first.reader].id == DEAD_LETTER_SINK_ID);
            return Ok(Letter { delivery, ..*letter }.encode(Time::now()));
        }
        let help = if node.handles_dead_letters {
            "this bolt is among those that handle dead letters, so its own have nowhere to go"
        } else {
            "to keep such tuples and go on, add a bolt with `inputs: [dead-letters]`"
        };
        Err(TaskError::Unhandled(format!("{letter}\n  help: {help}")))
    }

    /// Where a replay should deliver an input that `task` did not ack. Returns `None` if only the
    /// input's child was too large, since that input has been processed and must not be processed
    /// again.
    pub fn delivery(
        &self,
        task: TaskId,
        input: u32,
        stamp: Stamp,
        cause: Cause,
    ) -> Option<Delivery<'_>> {
        let node = self.node_of(task);
        let stream = node.stream_labels.get(input as usize).filter(|_| cause != Cause::TooLarge)?;
        Some(Delivery {
            source: &node.inputs[input as usize].source,
            stream,
            task: task.0 - node.tasks.start,
            event_time: stamp.has_time().then_some(Time(stamp.time)),
        })
    }

    /// The dead letters for a tuple of `sender` that its readers may not have had, each with the
    /// reader that a replay will give it to.
    pub fn undelivered(
        &self,
        sender: usize,
        stream: u32,
        row: &[u8],
        task: Option<u32>,
    ) -> Result<Vec<(usize, Vec<u8>)>, TaskError> {
        let (node, mut letters) = (&self.nodes[sender], Vec::new());
        let error = format!(
            "`{}` had emitted it, and the drain ran out of time before it was acked",
            node.id
        );
        let (is_only_chosen, task) = (task >= Some(ONLY_CHOSEN), task.map(|it| it & !ONLY_CHOSEN));
        for &Subscription { reader, input, grouping, is_chosen_by_sender, .. } in
            &node.subscriptions[stream as usize]
        {
            let Node { id, tasks, inputs, .. } = &self.nodes[reader];
            let named = task.map(|it| if node.names_task_ids { it } else { tasks.start + it });
            let receivers = tasks.clone().filter(|receiver| match grouping {
                _ if is_chosen_by_sender => Some(*receiver) == named,
                _ if is_only_chosen => false,
                Grouping::All => true,
                Grouping::Direct => Some(*receiver) == named,
                _ => *receiver == tasks.start,
            });
            for receiver in receivers {
                let letter = Letter {
                    component: id,
                    reason: Reason::TimedOut,
                    error: &error,
                    attempts: 1,
                    origin: None,
                    record: Some((Row(row), &inputs[input as usize].fields)),
                    raw: None,
                    delivery: self.delivery(TaskId(receiver), input, Stamp::NONE, Cause::Held),
                };
                letters.push((reader, self.encode_dead_letter(sender, &letter)?));
            }
        }
        Ok(letters)
    }

    pub(super) fn add_dead_letter_sink(&mut self) {
        let reader = self.nodes.len();
        for node in &mut self.nodes {
            let letters = &mut node.subscriptions[node.streams.len()];
            if letters.is_empty() {
                letters.push(Subscription {
                    reader,
                    grouping: Grouping::Global,
                    ..Subscription::default()
                });
            }
        }
        self.add_system_node(Node {
            id: DEAD_LETTER_SINK_ID.into(),
            inputs: vec![dead_letter::input()],
            ..Node::default()
        });
    }

    /// Adds the replay spout, which has a stream into each input of each bolt, timers included. A
    /// bolt cannot tell such a stream from the real stream.
    pub(super) fn add_replay(&mut self, topology: &Topology) {
        let mut replay = Node { id: REPLAY_ID.into(), ..Node::default() };
        for (reader, (bolt, node)) in topology.components.iter().zip(&self.nodes).enumerate() {
            let written = bolt.inputs.iter().zip(&node.keys).map(|(input, by)| {
                let grouping = match input.grouping() {
                    // Under `all` grouping, only the task that failed the tuple needs the tuple
                    // again. Under a grouping that Java applies, only Java could pick another.
                    Grouping::All => Grouping::Direct,
                    _ if topology.is_chosen_by_sender(bolt, input) => Grouping::Direct,
                    Grouping::LocalOrShuffle => Grouping::Shuffle,
                    other => other,
                };
                (grouping, by.clone())
            });
            // A timer's row starts with its key, and must reach the task that owns that key now.
            let timers = bolt.key_fields().map(|count| match count {
                0 => (Grouping::Global, Vec::new()),
                _ => (Grouping::Fields, (0..count as usize).collect()),
            });
            for ((input, read), (grouping, by)) in
                (0..).zip(&node.inputs).zip(written.chain(timers))
            {
                let name =
                    replay_stream(&node.id, &read.source, &node.stream_labels[input as usize]);
                replay.streams.push(Stream::new(name, read.fields.clone()));
                let mut own = self.nodes.iter().flat_map(|it| it.subscriptions.iter().flatten());
                let chooser = own
                    .find(|it| (it.reader, it.input) == (reader, input))
                    .and_then(|it| it.chooser.clone());
                replay.subscriptions.push(vec![Subscription {
                    reader,
                    input,
                    grouping,
                    by,
                    chooser,
                    ..Subscription::default()
                }]);
            }
        }
        self.add_system_node(replay);
    }

    fn add_system_node(&mut self, mut node: Node) {
        let task = self.worker_of.len() as u32;
        self.worker_of.push(0);
        node.subscriptions.push(Vec::new());
        self.nodes.push(Node { tasks: task..task + 1, handles_dead_letters: true, ..node });
    }
}
