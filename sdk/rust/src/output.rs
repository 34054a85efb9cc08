use std::fmt::Display;
use std::mem;

use gale_tuple::abi::{Action, Anchors, Emit, InputId, Offspring, Outcome, Stream, Unreadable};
use gale_tuple::{Reader, RowError, check_row, convert_numbers};

use crate::runtime::Reply;
use crate::uncovered::Uncovered;
use crate::{EncodeRow, Error, Result, Tuple};

/// An input that a bolt has yet to ack, fail or reject. If it is dropped, its tree times out.
#[derive(Debug, PartialEq, Eq, Hash)]
#[must_use = "ack, fail or reject a held tuple, or it will time out"]
pub struct Held(InputId);

/// Lets an input of a batch, or the one being processed, be settled on its own.
impl From<&Tuple<'_>> for Held {
    fn from(tuple: &Tuple<'_>) -> Self {
        Self(tuple.id)
    }
}

/// An input that an emit can descend from: a `&Held` or a `&Tuple`.
pub trait Anchor {
    #[doc(hidden)]
    fn id(self) -> InputId;
}

impl Anchor for &Held {
    fn id(self) -> InputId {
        self.0
    }
}

impl Anchor for &Tuple<'_> {
    fn id(self) -> InputId {
        self.id
    }
}

/// Where a bolt or spout emits tuples and settles the inputs that it holds.
pub struct Output {
    streams: Vec<Stream>,
    /// The default stream's field count, if counting is all the checking that it needs.
    plain_fields: Option<usize>,
    reply: Reply,
    /// The input being processed.
    current: Option<InputId>,
    /// Or the batch, in ascending order.
    batch: Vec<InputId>,
    /// The running method's last rows on the default stream, which have no action yet.
    plain_rows: u32,
    /// Whether it has emitted its input as it is, before those, with no action for that either.
    passes_input: bool,
    /// The same for the methods before it.
    uncovered: Uncovered,
    /// Where the running method's actions begin.
    first_action: usize,
    /// Held inputs that the running method has settled, which its failure would undo.
    settled: Vec<InputId>,
}

/// One emit that is being described. Start it from [`Output`].
#[must_use = "nothing is sent until `emit` is called"]
pub struct Emitter<'a> {
    out: &'a mut Output,
    stream: &'a str,
    task: Option<u32>,
    anchors: Vec<InputId>,
    id: Option<i64>,
}

impl Output {
    /// Emits on the default stream, one value for each field of `emits`: `(word, count)`.
    #[inline(always)]
    pub fn emit(&mut self, row: impl EncodeRow) -> Result {
        if self.plain_fields != Some(row.field_count()) {
            return self.emit_with_checks(row);
        }
        if row.as_input().is_some_and(|input| Some(input) == self.current) && self.is_untouched() {
            self.passes_input = true;
            return Ok(());
        }
        row.encode_row(&mut self.reply.rows);
        self.plain_rows += 1;
        Ok(())
    }

    /// Starts an emit on a named stream.
    pub fn to<'a>(&'a mut self, stream: &'a str) -> Emitter<'a> {
        Emitter { out: self, stream, task: None, anchors: Vec::new(), id: None }
    }

    /// Starts an emit to one task of each bolt that reads the stream with `direct`.
    pub fn direct(&mut self, task: u32) -> Emitter<'_> {
        self.to(Stream::DEFAULT).direct(task)
    }

    /// Starts an emit that descends from held inputs, as well as from the one being processed.
    /// In a batch, it descends from these alone.
    pub fn anchored(&mut self, inputs: impl IntoIterator<Item: Anchor>) -> Emitter<'_> {
        self.to(Stream::DEFAULT).anchored(inputs)
    }

    /// Starts an emit whose fate the spout will be told of, under this id.
    pub fn with_id(&mut self, id: i64) -> Emitter<'_> {
        self.to(Stream::DEFAULT).with_id(id)
    }

    /// Keeps the input unacked when `process` returns. Settle it at the latest in `flush`.
    pub fn hold(&mut self, tuple: &Tuple) -> Held {
        self.settle(tuple, Action::Hold);
        Held(tuple.id)
    }

    pub fn ack(&mut self, input: impl Into<Held>) {
        self.settle(input, Action::Ack);
    }

    /// Fails a held input, so that it is replayed.
    pub fn fail(&mut self, input: impl Into<Held>, cause: impl Display) {
        self.settle(input, |id| Action::Fail(id, cause.to_string().into()));
    }

    /// Makes a held input a dead letter.
    pub fn reject(&mut self, input: impl Into<Held>, cause: impl Display) {
        self.settle(input, |id| Action::Reject(id, cause.to_string().into()));
    }

    /// Makes a dead letter of a record that a spout cannot parse; `origin` says where it was.
    pub fn unreadable(&mut self, raw: &[u8], origin: impl Display, cause: impl Display) {
        let (error, origin) = (cause.to_string(), Some(origin.to_string()));
        self.act(&Action::Unreadable(Box::new(Unreadable { error, origin, raw: raw.to_vec() })));
    }

    pub(crate) fn new(streams: Vec<Stream>) -> Self {
        let default = streams.first().filter(|stream| stream.direct_tasks.is_none());
        Self {
            plain_fields: default.and_then(Stream::untyped_fields),
            streams,
            reply: Reply::default(),
            current: None,
            batch: Vec::new(),
            plain_rows: 0,
            passes_input: false,
            uncovered: Uncovered::default(),
            first_action: 0,
            settled: Vec::new(),
        }
    }

    /// Runs one of the user's methods, and undoes what it did if it fails.
    #[inline(always)]
    pub(crate) fn attempt<T>(
        &mut self,
        input: Option<InputId>,
        method: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let rows = self.reply.rows.len();
        (self.current, self.first_action) = (input, self.reply.actions.len());
        self.settled.clear();
        let result = method(self);
        match &result {
            Ok(_) if self.leave_uncovered() => (self.plain_rows, self.passes_input) = (0, false),
            Ok(_) => self.cover_plain_rows(),
            Err(error) => self.undo(rows, error),
        }
        result
    }

    /// The same for a batch, of which success acks all that the method has not dealt with.
    pub(crate) fn attempt_batch(
        &mut self,
        batch: &[Tuple],
        method: impl FnOnce(&mut Self) -> Result,
    ) -> Result {
        self.batch.extend(batch.iter().map(|tuple| tuple.id));
        let result = self.attempt(None, method);
        self.settled.sort_unstable();
        for input in mem::take(&mut self.batch) {
            if result.is_ok() && self.settled.binary_search(&input).is_err() {
                self.act(&Action::Ack(input));
            }
        }
        result
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.reply.rows.len() + self.reply.actions.len()
    }

    /// Whether the running method has held or settled an input.
    #[inline]
    pub(crate) fn has_settled(&self) -> bool {
        !self.settled.is_empty()
    }

    pub(crate) fn act(&mut self, action: &Action) {
        self.cover_plain_rows();
        action.write(&mut self.reply.actions);
    }

    /// Ends the call. The next reply starts with as much room as this one used.
    pub(crate) fn conclude(&mut self, outcome: &Outcome) -> Reply {
        self.cover_plain_rows();
        outcome.write(&mut self.reply.actions);
        let room = |used: &[u8]| Vec::with_capacity((used.len() * 5 / 4).min(1 << 20));
        let next = Reply { actions: room(&self.reply.actions), rows: room(&self.reply.rows) };
        mem::replace(&mut self.reply, next)
    }

    #[inline(never)]
    fn emit_with_checks(&mut self, row: impl EncodeRow) -> Result {
        let start = self.reply.rows.len();
        row.encode_row(&mut self.reply.rows);
        let stream = self.streams.first().filter(|stream| stream.direct_tasks.is_none());
        if stream.is_some_and(|it| check_row(&self.reply.rows[start..], &it.fields).is_ok()) {
            self.plain_rows += 1;
            return Ok(());
        }
        // It says what is wrong.
        self.to(Stream::DEFAULT).send(start)
    }

    fn settle(&mut self, input: impl Into<Held>, action: impl FnOnce(InputId) -> Action) {
        let Held(input) = input.into();
        self.settled.push(input);
        self.act(&action(input));
    }

    /// What an emit that names no anchors descends from.
    #[inline(always)]
    fn usual_anchors(&self) -> Anchors {
        match self.current {
            Some(input) => Anchors::One(input),
            None if self.batch.is_empty() => Anchors::None,
            None => Anchors::Many(self.batch[..].into()),
        }
    }

    /// Whether the running method has done nothing yet.
    #[inline(always)]
    fn is_untouched(&self) -> bool {
        self.plain_rows == 0 && !self.passes_input && self.reply.actions.len() == self.first_action
    }

    /// Adds what the running method has left to what the methods before it have, if that can be.
    #[inline(always)]
    fn leave_uncovered(&mut self) -> bool {
        const MOST_ROWS: u32 = Offspring::ITSELF as u32 - 1;
        match (self.current, self.passes_input, self.plain_rows) {
            (None, _, rows) => self.batch.is_empty() && self.uncovered.add_roots(rows),
            (Some(input), true, 0) => self.uncovered.add_children(input, Offspring::ITSELF),
            (Some(input), false, rows @ ..=MOST_ROWS) => {
                self.uncovered.add_children(input, rows as u8)
            }
            _ => false,
        }
    }

    fn cover_plain_rows(&mut self) {
        // They are older than any action of the running method, and its failure must leave them.
        if self.uncovered.cover(&mut self.reply.actions) {
            self.first_action = self.reply.actions.len();
        }
        if let Some(input) = self.current.filter(|_| mem::take(&mut self.passes_input)) {
            self.uncovered.add_children(input, Offspring::ITSELF);
            self.uncovered.cover(&mut self.reply.actions);
        }
        if self.plain_rows > 0 {
            let count = mem::take(&mut self.plain_rows);
            let anchors = self.usual_anchors();
            Emit { stream: 0, count, anchors, task: None }.write(&mut self.reply.actions);
        }
    }

    #[cold]
    fn undo(&mut self, rows: usize, error: &Error) {
        (self.plain_rows, self.passes_input) = (0, false);
        self.reply.rows.truncate(rows);
        self.reply.actions.truncate(self.first_action);
        // The bolt gave up these handles, and what it made of their tuples is gone.
        for input in mem::take(&mut self.settled) {
            match error {
                _ if Some(input) == self.current || self.batch.binary_search(&input).is_ok() => {}
                Error::Fail(cause) => self.act(&Action::Fail(input, cause.as_str().into())),
                Error::Reject(_) | Error::Retry(_) => self.act(&Action::Release(input)),
            }
        }
    }

    fn stream_index(&self, name: &str) -> Result<usize> {
        self.streams.iter().position(|stream| stream.name == name).ok_or_else(|| {
            Error::fail(format_args!("there is no stream `{name}`: declare it under `streams`"))
        })
    }
}

impl<'a> Emitter<'a> {
    /// See [`Output::direct`].
    pub fn direct(self, task: u32) -> Self {
        Self { task: Some(task), ..self }
    }

    /// See [`Output::anchored`].
    pub fn anchored(mut self, inputs: impl IntoIterator<Item: Anchor>) -> Self {
        self.anchors.extend(inputs.into_iter().map(Anchor::id));
        self
    }

    /// See [`Output::with_id`].
    pub fn with_id(self, id: i64) -> Self {
        Self { id: Some(id), ..self }
    }

    pub fn emit(self, row: impl EncodeRow) -> Result {
        let start = self.out.reply.rows.len();
        row.encode_row(&mut self.out.reply.rows);
        self.send(start)
    }

    /// Sends the row that starts at `start`, or takes it back if it does not fit its stream.
    fn send(mut self, start: usize) -> Result {
        let stream = self.check(start).inspect_err(|_| self.out.reply.rows.truncate(start))?;
        let anchors = match (self.out.current, self.id) {
            (None, Some(id)) if self.anchors.is_empty() => Anchors::Tagged(id),
            _ if self.anchors.is_empty() => self.out.usual_anchors(),
            (current, _) => {
                self.anchors.extend(current);
                Anchors::Many(self.anchors.into())
            }
        };
        self.out.act(&Action::Emit(Emit { stream, count: 1, anchors, task: self.task }));
        Ok(())
    }

    fn check(&self, start: usize) -> Result<u32> {
        let index = self.out.stream_index(self.stream)?;
        let stream = &self.out.streams[index];
        let refuse = |why: &dyn Display| {
            Err(Error::fail(format_args!("cannot emit on stream `{}`: {why}", stream.name)))
        };
        let row = &self.out.reply.rows[start..];
        // The host converts between floats and decimals, so a row need only fit after that.
        let fits_converted = |error| {
            let mut converted = Vec::new();
            convert_numbers(&mut Reader::new(row), &stream.fields, &mut converted)
                .or(Err(error))?;
            check_row(&converted, &stream.fields)
        };
        match check_row(row, &stream.fields).or_else(fits_converted) {
            Ok(_) => {}
            Err(RowError::FieldCount(_)) if stream.fields.is_empty() => {
                return refuse(&"it has no fields; list them under `emits` in the topology");
            }
            Err(error) => return refuse(&error.explain(&stream.fields)),
        }
        match stream.check_target(self.task) {
            Ok(()) => Ok(index as u32),
            Err(why) => refuse(&why),
        }
    }
}
