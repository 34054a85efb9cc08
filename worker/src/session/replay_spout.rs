//! The spout that feeds letters from the dead-letter queue back to their bolts.

use bytes::Bytes;
use gale_operator::dead_letter::{self, Delivery};
use gale_operator::{
    Declaration, Description, Fault, Kind, Next, OpenContext, Operator, Output, Positions, Spout,
    Stamp, async_trait,
};
use gale_proto::coordination_client::CoordinationClient;
use gale_proto::{
    DeadLetterBatch, Locator, REPLAY_ID, Replay, ReplayPosition, ReplayQuery, transport,
};
use gale_tuple::abi::{Action, Anchors, Emit, Stream};
use gale_tuple::{Field, Reader, Row, Token, Value, check_row, write};
use prost::Message;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::graph::replay_stream;

#[derive(Clone)]
pub struct ReplayKind {
    pub id: u64,
    pub nimbus: Locator,
}

#[async_trait]
impl Kind for ReplayKind {
    fn describe(&self, _: &Declaration<'_>) -> Description {
        Description::default()
    }

    async fn open(&self, OpenContext { setup, .. }: &OpenContext) -> Result<Operator, Fault> {
        Ok(Operator::Spout(Box::new(ReplaySpout {
            nimbus: self.nimbus.clone(),
            topology: setup.topology.clone(),
            streams: setup.streams.clone(),
            replay: Replay { id: self.id, ..Replay::default() },
            place: (0, 0),
            batches: None,
            arrived: None,
            rows: Bytes::new(),
            only: None,
        })))
    }
}

type Batch = Result<DeadLetterBatch, String>;

async fn fetch(nimbus: &Locator, query: ReplayQuery, to: &Sender<Batch>) -> Result<(), String> {
    let leader = timeout(transport::NIMBUS_PING_TIMEOUT, nimbus.leader()).await;
    let client = CoordinationClient::new(leader.map_err(|_| nimbus.failures().to_string())?);
    let mut client = client.max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
    let in_words = |status: tonic::Status| transport::cause(&status);
    let mut batches = client.get_replay(query).await.map_err(in_words)?.into_inner();
    while let Some(letters) = batches.message().await.map_err(in_words)? {
        to.send(Ok(letters)).await.ok();
    }
    Ok(())
}

/// Encodes named values as a row of `fields`. Each value is used once, since the key of a timer may
/// have a field called `due` too.
fn as_row(mut values: Vec<(&str, &[u8])>, fields: &[Field]) -> Option<Vec<u8>> {
    let mut row = Vec::new();
    write::list(&mut row, fields.len());
    for field in fields {
        let at = values.iter().position(|(name, _)| *name == field.name)?;
        row.extend_from_slice(values.remove(at).1);
    }
    check_row(&row, fields).is_ok().then_some(row)
}

struct ReplaySpout {
    nimbus: Locator,
    topology: String,
    streams: Vec<Stream>,
    replay: Replay,
    /// How many batches have been replayed, and how many letters of the next batch.
    place: (u64, u64),
    batches: Option<(Receiver<Batch>, JoinSet<()>)>,
    /// What `ready` has heard from Nimbus.
    arrived: Option<Result<Option<DeadLetterBatch>, String>>,
    /// What is left of the present batch.
    rows: Bytes,
    /// Set if only the letter at this index of the current batch is to be replayed.
    only: Option<u32>,
}

impl ReplaySpout {
    /// The batches from Nimbus. A tokio task of its own fetches them, since `ready` may be
    /// cancelled at any point.
    fn batches(&mut self) -> &mut Receiver<Batch> {
        let (batches, _) = self.batches.get_or_insert_with(|| {
            let query = ReplayQuery {
                topology: self.topology.clone(),
                id: self.replay.id,
                skip: self.place.0,
            };
            let ((sender, batches), nimbus) = (channel(1), self.nimbus.clone());
            let fetching = async move {
                if let Err(cause) = fetch(&nimbus, query, &sender).await {
                    sender.send(Err(cause)).await.ok();
                }
            };
            (batches, JoinSet::from_iter([fetching]))
        });
        batches
    }

    fn take_letter(&mut self) -> Result<Bytes, Fault> {
        let letter = Reader::new(&self.rows).skip();
        let length = letter.map_err(|_| Fault::Fatal("a parked letter is damaged".into()))?.len();
        Ok(self.rows.split_to(length))
    }

    /// Appends the letter's tuple to `rows`, if the letter's bolt still has that input with
    /// matching fields.
    fn unwrap<'a>(&self, letter: Row<'a>, rows: &mut Vec<u8>) -> Option<(u32, Delivery<'a>)> {
        let (delivery, bolt) = (Delivery::of(letter)?, letter.get(dead_letter::COMPONENT).ok()?);
        let name = replay_stream(bolt, delivery.source, delivery.stream);
        let mut record = letter.seek(dead_letter::RECORD).ok()?;
        let Ok(Token::Map(count)) = record.token() else { return None };
        let entry = |_| Some((record.read::<&str>().ok()?, record.skip().ok()?));
        let values: Vec<(&str, &[u8])> = (0..count).map(entry).collect::<Option<_>>()?;
        // A bolt's timers come last, and have the same name as a component called `timers`.
        let mut streams = self.streams.iter().enumerate().rev().filter(|(_, it)| it.name == name);
        let (stream, mut row) =
            streams.find_map(|(index, it)| Some((index, as_row(values.clone(), &it.fields)?)))?;
        rows.append(&mut row);
        Some((stream as u32, delivery))
    }

    /// Emits a letter's tuple to its bolt. A letter that no bolt can take, or that was not asked
    /// for, goes back to the dead-letter queue unchanged.
    fn emit(&mut self, letter: &[u8], out: &mut Output) {
        let is_wanted = self.only.is_none_or(|index| u64::from(index) == self.place.1);
        let unwrapped = is_wanted.then(|| self.unwrap(Row(letter), &mut out.rows));
        let (stream, delivery) = unwrapped.flatten().unzip();
        match (stream, is_wanted) {
            (Some(_), _) => self.replay.fed += 1,
            (None, true) => self.replay.kept += 1,
            (None, false) => self.replay.passed += 1,
        }
        if stream.is_none() {
            out.rows.extend_from_slice(letter);
        }
        let (stream, task) =
            (stream.unwrap_or(self.streams.len() as u32), delivery.map(|it| it.task));
        out.ends.push(out.rows.len() as u32);
        out.actions.push(Action::Emit(Emit { stream, count: 1, anchors: Anchors::None, task }));
        let time = delivery.and_then(|it| it.event_time).map_or(Stamp::NEVER, |time| time.0);
        out.stamps.push(Stamp { time, ..Stamp::NONE });
    }
}

#[async_trait]
impl Spout for ReplaySpout {
    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        if let Some(Value::Bytes(bytes)) = saved.get(REPLAY_ID)
            && let Ok(ReplayPosition { replay: Some(replay), batches, letters }) =
                ReplayPosition::decode(&bytes[..])
            && replay.id == self.replay.id
        {
            (self.replay, self.place) = (replay, (batches, letters));
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        let (replay, (batches, letters)) = (Some(self.replay), self.place);
        let position = ReplayPosition { replay, batches, letters }.encode_to_vec();
        Positions::from([(REPLAY_ID.into(), Value::Bytes(position))])
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        if self.rows.is_empty() {
            match self.arrived.take() {
                _ if self.replay.is_done => return Ok(Next::Ended),
                None => return Ok(Next::Idle),
                Some(Ok(None)) => {
                    self.replay.is_done = true;
                    return Ok(Next::Ended);
                }
                Some(Ok(Some(letters))) => (self.rows, self.only) = (letters.rows, letters.only),
                Some(Err(cause)) => {
                    self.batches = None;
                    return Err(Fault::Retry(format!("cannot fetch dead letters: {cause}")));
                }
            }
            for _ in 0..if self.rows.is_empty() { 0 } else { self.place.1 } {
                self.take_letter()?;
            }
        }
        while !self.rows.is_empty() && out.ends.len() < max {
            let letter = self.take_letter()?;
            self.emit(&letter, out);
            self.place.1 += 1;
        }
        if self.rows.is_empty() {
            self.place = (self.place.0 + 1, 0);
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        if self.arrived.is_none() {
            self.arrived = Some(self.batches().recv().await.transpose());
        }
    }
}
