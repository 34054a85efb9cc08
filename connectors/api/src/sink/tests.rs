//! Steps a [`SinkBolt`] through commits, outages and crashes, with a destination in memory.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use gale_operator::testing::feed;
use gale_operator::{
    Bolt, Committer, Fault, Inputs, Output, Refusals, Refused, SinkWriter, async_trait,
};
use gale_tuple::Row;

use super::{Commit, Progress, Rollback, Sink, SinkBolt, SinkCommitter};

/// The record that the destination refuses.
const BAD: u8 = 13;

#[derive(Default)]
struct Destination {
    records: Vec<u8>,
    marker: u8,
    /// The destination has one outage, when it is about to get this record.
    outage_at: Option<u8>,
    is_closed: bool,
}

type Shared = Arc<Mutex<Destination>>;

/// A record is one byte, and a committable is its sequence number and then its records.
struct MemorySink<const IS_TRANSACTIONAL: bool>(Shared);

fn dead_letter(record: u8, error: String) -> Refused {
    Refused { destination: "memory".into(), error, parts: Vec::new(), raw: vec![record] }
}

impl Destination {
    fn write(&mut self, records: &[u8], progress: &mut Progress) -> Result<(), Fault> {
        for &record in &records[progress.done..] {
            if self.outage_at.take_if(|it| *it == record).is_some() {
                return Err(Fault::Retry("down".into()));
            }
            match record {
                BAD => progress.refused.push((progress.done, "bad".into())),
                _ => self.records.push(record),
            }
            progress.done += 1;
        }
        Ok(())
    }
}

#[async_trait]
impl<const T: bool> Sink for MemorySink<T> {
    type Batch = Vec<u8>;
    type Committer = Self;

    const IS_TRANSACTIONAL: bool = T;

    async fn prepare_to_encode(&mut self, _: &Inputs<'_>) -> Result<(), Fault> {
        Ok(())
    }

    fn encode(&mut self, _: usize, row: Row<'_>, batch: &mut Vec<u8>) -> Result<(), String> {
        batch.push(row.get::<i64>(0).unwrap().try_into().map_err(|_| "too large")?);
        Ok(())
    }

    async fn send(&mut self, batch: Vec<u8>, progress: &mut Progress) -> Result<(), Fault> {
        self.0.lock().unwrap().write(&batch, progress)
    }

    fn staged_bytes(staged: &Vec<u8>) -> usize {
        staged.len()
    }

    fn to_committable(&self, staged: &Vec<u8>, sequence: i64) -> Vec<u8> {
        [&[sequence as u8], &staged[..]].concat()
    }

    fn committer(&self) -> Self {
        Self(self.0.clone())
    }
}

#[async_trait]
impl<const T: bool> SinkCommitter for MemorySink<T> {
    async fn commit(
        &mut self,
        committable: Bytes,
        progress: &mut Progress<Refused>,
    ) -> Result<Commit, Fault> {
        let (mut destination, sequence, records) =
            (self.0.lock().unwrap(), committable[0], &committable[1..]);
        if !T {
            let mut sent = Progress::starting_at(progress.done);
            let result = destination.write(records, &mut sent);
            progress.done = sent.done;
            let refused = sent.refused.into_iter();
            progress.refused.extend(refused.map(|(at, why)| dead_letter(records[at], why)));
            return result.map(|()| Commit::Done);
        }
        if destination.marker < sequence {
            if let Some(index) = records.iter().position(|it| *it == BAD) {
                let rest = |rest| [vec![sequence], rest].concat();
                let refused = [(index, "bad".into())];
                let rollback = Rollback::new(records.iter().copied(), refused, dead_letter, rest);
                return Ok(Commit::RolledBack(rollback));
            }
            destination.records.extend(records);
            destination.marker = sequence;
        }
        Ok(Commit::Done)
    }

    async fn close(&mut self) {
        self.0.lock().unwrap().is_closed = true;
    }
}

fn open<const T: bool>(destination: &Shared, stages: bool) -> SinkBolt<MemorySink<T>> {
    SinkBolt::new(MemorySink(destination.clone()), stages)
}

/// Commits as the engine does, and returns the refused records and the rest.
async fn commit(
    committer: &mut dyn Committer,
    committable: &[u8],
) -> Result<(Vec<u8>, Option<Vec<u8>>), Fault> {
    let Refusals { records, rest } = committer.commit(committable.to_vec().into()).await?;
    Ok((records.into_iter().flat_map(|it| it.raw).collect(), rest))
}

#[tokio::test]
async fn a_refusal_is_reported_again_after_a_crash_and_the_rest_is_written_once() {
    let destination = Shared::default();
    let mut bolt = open::<true>(&destination, true);
    feed(&mut bolt, &[(1,), (i64::from(BAD),), (2,)]).await.unwrap();
    let (committable, rest) = (bolt.take_staged(), vec![1, 1, 2]);
    for task in [&mut bolt, &mut open(&destination, true)] {
        let refused = commit(&mut *task.committer(), &committable).await;
        assert_eq!(refused, Ok((vec![BAD], Some(rest.clone()))));
        assert!(destination.lock().unwrap().records.is_empty());
    }
    for task in [&mut bolt, &mut open(&destination, false)] {
        assert_eq!(commit(&mut *task.committer(), &rest).await, Ok((vec![], None)));
        assert_eq!(destination.lock().unwrap().records, [1, 2]);
    }
}

#[tokio::test]
async fn a_commit_without_a_transaction_resumes_where_it_failed_and_closes_at_the_end() {
    let destination = Arc::new(Mutex::new(Destination { outage_at: Some(2), ..<_>::default() }));
    let mut bolt = open::<false>(&destination, true);
    feed(&mut bolt, &[(1,), (i64::from(BAD),), (2,)]).await.unwrap();
    let first = bolt.take_staged();
    feed(&mut bolt, &[(3,)]).await.unwrap();
    let second = bolt.take_staged();
    bolt.last_flush(&mut Output::default()).await.unwrap();
    let committer = &mut *bolt.committer();
    assert_eq!(commit(committer, &first).await, Err(Fault::Retry("down".into())));
    for (committable, refused) in [(first, vec![BAD]), (second, vec![])] {
        assert_eq!(commit(committer, &committable).await, Ok((refused, None)));
    }
    assert!(!destination.lock().unwrap().is_closed);
    committer.close().await.unwrap();
    let destination = destination.lock().unwrap();
    assert_eq!((&destination.records[..], destination.is_closed), (&[1, 2, 3][..], true));
}

#[tokio::test]
async fn a_copy_has_the_marker_of_the_piece_that_it_grows_into() {
    let mut bolt = open::<true>(&Shared::default(), true);
    feed(&mut bolt, &[(7,)]).await.unwrap();
    assert_eq!(bolt.copy_staged().unwrap(), [1, 7]);
    feed(&mut bolt, &[(8,)]).await.unwrap();
    assert_eq!(bolt.take_staged(), [1, 7, 8]);
}

#[tokio::test]
async fn without_staging_a_batch_is_sent_at_once_and_bad_records_are_rejected() {
    let destination = Shared::default();
    let mut bolt = open::<false>(&destination, false);
    let out = feed(&mut bolt, &[(1,), (1000,), (i64::from(BAD),), (2,)]).await.unwrap();
    assert_eq!((out.actions.len(), bolt.staged_bytes()), (2, 0));
    assert_eq!(destination.lock().unwrap().records, [1, 2]);
}
