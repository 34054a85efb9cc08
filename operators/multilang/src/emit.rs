//! Checks what a child emits, and tells the child which tasks receive it.

use std::time::Duration;

use gale_formats::json_read;
use gale_operator::{Edge, Output, Shell};
use gale_tuple::abi::{self, Action, Anchors, Stream};

use super::child::Child;
use super::message::{self, Emit};
use super::{Launch, storm_id};

/// A call ends once its output has this many bytes, however much more the child has sent.
const CALL_BYTES: usize = 1 << 20;

/// How long a call that has some output may wait for more.
pub const CALL_TIME: Duration = Duration::from_millis(4);

pub fn is_full(out: &Output) -> bool {
    let is_large = |action: &Action| matches!(action, Action::Unreadable(it) if it.raw.len() > CALL_BYTES >> 10);
    out.rows.len() + out.actions.len() * size_of::<Action>() >= CALL_BYTES
        || out.actions.last().is_some_and(is_large)
}

/// Where a row went.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    stream: u32,
    /// On a direct stream, the receiver's id in the topology.
    task: Option<u32>,
}

impl Route {
    /// Emits the bytes that have been appended to `out.rows` since the last emit.
    pub fn cover_last_row(self, anchors: Anchors, out: &mut Output) {
        let Self { stream, task } = self;
        if task.is_none() {
            return out.cover_last_row(stream, anchors);
        }
        out.ends.push(out.rows.len() as u32);
        out.actions.push(Action::Emit(abi::Emit { stream, count: 1, anchors, task }));
    }
}

/// One task's streams, each with its readers.
pub struct OutputStreams {
    streams: Vec<(Stream, Vec<Edge>)>,
    shell: Shell,
}

impl OutputStreams {
    pub fn new(Launch { opening, shell, .. }: &Launch) -> Self {
        let with_readers = |stream: &Stream| {
            let reads =
                |it: &&Edge| it.source == opening.setup.component && it.stream == stream.name;
            (stream.clone(), shell.layout.edges.iter().filter(reads).cloned().collect())
        };
        Self {
            streams: opening.setup.streams.iter().map(with_readers).collect(),
            shell: shell.clone(),
        }
    }

    /// Adds the emit to `out`, unless it does not fit its stream. The child is answered either way.
    pub fn pass(
        &self,
        emit: &Emit,
        anchors: Anchors,
        child: &mut Child,
        out: &mut Output,
    ) -> Result<Route, String> {
        let start = out.rows.len();
        let route = self.write_row(emit, &mut out.rows).inspect_err(|_| out.rows.truncate(start));
        if emit.wants_task_ids {
            let ids = route.as_ref().map(|route| self.receivers(*route, &out.rows[start..]));
            child.send(format!("{:?}", ids.unwrap_or_default()).as_bytes());
        }
        route.inspect(|route| route.cover_last_row(anchors, out))
    }

    fn write_row(&self, emit: &Emit, rows: &mut Vec<u8>) -> Result<Route, String> {
        let name = emit.stream.as_deref().unwrap_or(Stream::DEFAULT);
        let index = self.streams.iter().position(|(stream, _)| stream.name == name);
        let index = index.ok_or_else(|| {
            format!("it emitted on the stream `{name:.100}`, which is not among its `streams`")
        })?;
        let (stream, readers) = &self.streams[index];
        if !emit.is_utf8 {
            return Err(format!("its emit on the stream `{name}` has text that is not UTF-8"));
        }
        let task = json_read::row(emit.tuple.get(), &stream.fields, rows)
            .and_then(|()| direct_task(emit, stream, readers))
            .map_err(|cause| format!("its emit on the stream `{name}` is wrong: {cause}"))?;
        Ok(Route { stream: index as u32, task })
    }

    /// The Storm ids of the tasks that receive a row. Where the task is chosen later, by load, a
    /// reader's first task stands in.
    fn receivers(&self, route: Route, row: &[u8]) -> Vec<u32> {
        let groups = self.shell.layout.key_groups;
        let of_reader = |Edge { tasks, by, grouping, .. }: &Edge| {
            let index = match *grouping {
                "all" => return tasks.clone(),
                "fields" => (self.shell.owner_of_key)(row, by, groups, tasks.len() as u32),
                _ => 0,
            };
            tasks.start + index..tasks.start + index + 1
        };
        self.streams[route.stream as usize].1.iter().flat_map(of_reader).map(storm_id).collect()
    }
}

fn direct_task(emit: &Emit, stream: &Stream, readers: &[Edge]) -> Result<Option<u32>, String> {
    let Some(named) = emit.task.as_ref().filter(|_| stream.direct_tasks.is_some()) else {
        return stream.check_target(emit.task.as_ref().map(|_| 0)).map(|()| None);
    };
    let task = message::number::<u32>(named).and_then(|id| id.checked_sub(storm_id(0)));
    let task = task.filter(|task| readers.iter().any(|reader| reader.tasks.contains(task)));
    task.map(Some).ok_or_else(|| format!("task {:.40} does not read it", named.get()))
}

/// Makes a dead letter of an emit that was refused, when there is no input to fail instead.
pub fn discard(emit: &Emit, error: String, out: &mut Output) {
    let record = abi::Unreadable { error, origin: None, raw: emit.tuple.get().into() };
    out.actions.push(Action::Unreadable(Box::new(record)));
}
