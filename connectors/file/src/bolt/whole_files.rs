//! The bolt behind output that appears one whole file at a time: in a bucket, in partitions,
//! compressed, as Avro, or as a table.
//!
//! Rows gather in a *piece*, which names the files that it will become. Writing a piece twice
//! therefore changes nothing. Under `exactly-once` a piece is written when a checkpoint has it.
//! Otherwise the bolt holds its inputs for a moment, and acks them once their piece is written.

use std::time::Duration;

use bytes::Bytes;
use gale_connector::sink::unique_name;
use gale_operator::{Bolt, Committer, Fault, Gate, Inputs, Output, SinkWriter, Stamp, async_trait};
use gale_tuple::abi::{Action, InputId};
use gale_tuple::{Encode, Field, Reader, Row, Time, Type, Value};
use tokio::time::{Instant, sleep_until};

use crate::store::{S3Options, Store};

/// A bolt that does not stage writes once it holds this many inputs, which is half of what a spout
/// task may have open. It also writes at this many bytes, or when it has held an input this long.
const MOST_INPUTS: usize = 1 << 14;
const MOST_BYTES: usize = 16 << 20;
const LONGEST_HOLD: Duration = Duration::from_secs(1);

/// What is particular to one kind of output: how rows become a piece, and how that is written.
pub trait Staging: Send + 'static {
    /// Whether no piece may be written before an earlier one of any task.
    const KEEPS_ORDER: bool;

    /// An error adds nothing, and makes the tuple a dead letter.
    fn add(&mut self, input: usize, row: Row<'_>, stamp: Option<&Stamp>) -> Result<(), String>;

    fn note_watermark(&mut self, _watermark: Time) {}

    /// About how much memory the piece takes, which is 0 only if there is nothing to write.
    fn bytes(&self) -> usize;

    /// Ends the piece. `name` is new, and sorts after those of the task's earlier pieces.
    fn take(&mut self, name: String) -> Piece;

    fn committer(&self) -> Box<dyn Committer>;
}

/// A piece is a MessagePack map, whose first entry has its kind and its version. This is a stored
/// format.
pub struct Piece(pub Value);

impl Piece {
    pub fn decode(bytes: &[u8], kind: &str, version: i64) -> Result<Self, Fault> {
        let piece: Value = Reader::new(bytes).read().unwrap_or_default();
        match piece.get(kind).and_then(Value::as_int) {
            Some(found) if found == version => Ok(Self(piece)),
            Some(_) => Err(Fault::Fatal("its staged output is from a later release".into())),
            None => Err(super::staged_for_another_kind()),
        }
    }

    pub fn damaged() -> Fault {
        Fault::Fatal("its staged output is damaged".into())
    }

    pub fn text(&self, key: &str) -> Result<&str, Fault> {
        self.0.get(key).and_then(Value::as_str).ok_or_else(Self::damaged)
    }

    /// The store that the piece was staged for, if that is not `own` since `path` has been changed.
    pub async fn other_store(
        &self,
        own: &Store,
        (s3, gate): (&S3Options, &Gate),
    ) -> Result<Option<Store>, Fault> {
        let root = self.text("root")?;
        if root == own.root() {
            return Ok(None);
        }
        // The present options lead to the bucket, and must not lead to another server's of that name.
        let server = self.text("server").ok();
        match Store::open(root, s3, gate).await {
            Ok(store) if store.server().as_deref() == server => {
                tracing::info!("output that was staged before `path` was changed goes to {root}");
                Ok(Some(store))
            }
            Err(fault) if server.is_none() => Err(fault),
            _ => Err(super::staged_for_another_kind()),
        }
    }

    pub fn save_fields(fields: &[Field]) -> Value {
        Value::map(fields.iter().map(|it| (it.name.clone(), it.holds.name().into())))
    }

    #[cfg_attr(not(feature = "parquet"), expect(dead_code))]
    pub fn fields(&self) -> Result<Vec<Field>, Fault> {
        let Some(Value::Map(all)) = self.0.get("fields") else { return Err(Self::damaged()) };
        let field = |(name, holds): &(String, Value)| {
            Some(Field::new(name, Type::from_name(holds.as_str()?)?))
        };
        all.iter().map(field).collect::<Option<_>>().ok_or_else(Self::damaged)
    }
}

pub struct WholeFiles<S> {
    staging: S,
    stages: bool,
    /// The task's number, and a name that is new for each start of it.
    writer: String,
    sequence: u64,
    committer: Box<dyn Committer>,
    /// The inputs of a bolt that does not stage, until they are written, and when that is due.
    held: Vec<InputId>,
    due: Option<Instant>,
    /// A piece of such a bolt that could not be written yet.
    unwritten: Option<Bytes>,
}

impl<S: Staging> WholeFiles<S> {
    pub fn new(staging: S, task: u32, stages: bool) -> Self {
        gale_operator::give_back_large_blocks();
        let (writer, committer) = (format!("{task}-{:.12}", unique_name()), staging.committer());
        Self {
            staging,
            stages,
            writer,
            sequence: 0,
            committer,
            held: Vec::new(),
            due: None,
            unwritten: None,
        }
    }

    async fn write(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.unwritten.is_none() && self.staging.bytes() > 0 {
            self.unwritten = Some(self.take_staged().into());
        }
        if let Some(piece) = &self.unwritten {
            self.committer.commit(piece.clone()).await?;
        }
        (self.unwritten, self.due) = (None, None);
        out.actions.extend(self.held.drain(..).map(Action::Ack));
        Ok(())
    }
}

#[async_trait]
impl<S: Staging> Bolt for WholeFiles<S> {
    /// A mistake is found here, before any checkpoint holds output that could never be written.
    async fn start(&mut self) -> Result<(), Fault> {
        match tokio::time::timeout(Duration::from_secs(5), self.committer.prepare_to_commit()).await
        {
            Ok(Err(fatal @ Fault::Fatal(_))) => Err(fatal),
            _ => Ok(()),
        }
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let is_full = |it: &Self| {
            !it.stages && (it.held.len() >= MOST_INPUTS || it.staging.bytes() >= MOST_BYTES)
        };
        if self.unwritten.is_some() || is_full(self) {
            self.write(out).await?;
        }
        for (index, (id, input, row)) in inputs.iter().enumerate() {
            match self.staging.add(input, row, inputs.stamps.get(index)) {
                Err(cause) => out.actions.push(Action::Reject(id, cause.into())),
                Ok(()) if self.stages => {}
                Ok(()) => {
                    self.held.push(id);
                    out.actions.push(Action::Hold(id));
                }
            }
        }
        if !self.held.is_empty() {
            let wait = if is_full(self) { Duration::ZERO } else { LONGEST_HOLD };
            self.due = self.due.into_iter().chain([Instant::now() + wait]).min();
        }
        Ok(())
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.stages { Ok(()) } else { self.write(out).await }
    }

    async fn ready(&mut self) {
        match self.due {
            Some(due) if due <= Instant::now() => {}
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.due.is_some_and(|due| due <= Instant::now()) {
            self.write(out).await
        } else {
            Ok(())
        }
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        Some(self)
    }
}

impl<S: Staging> SinkWriter for WholeFiles<S> {
    fn note_watermark(&mut self, watermark: Time) {
        self.staging.note_watermark(watermark);
    }

    fn staged_bytes(&self) -> usize {
        if self.stages { self.staging.bytes() } else { 0 }
    }

    fn take_staged(&mut self) -> Vec<u8> {
        self.sequence += 1;
        let (now, mut bytes) = (jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), Vec::new());
        self.staging.take(format!("{now}-{}-{}", self.writer, self.sequence)).0.encode(&mut bytes);
        bytes
    }

    fn waits_for_commits(&self) -> bool {
        S::KEEPS_ORDER || !self.stages
    }

    fn committer(&mut self) -> Box<dyn Committer> {
        self.staging.committer()
    }
}
