//! Encodes messages as the frames that cross between workers, and decodes them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_operator::Reply;
use gale_operator::{Lineage, Stamp};
use gale_proto::frame::Body;
use gale_proto::reply_frame::Outcome;
use gale_proto::{
    AcksFrame, BatchFrame, CreditFrame, Empty, EndFrame, Epoch, ExcusedFrame, FailureFrame,
    FlushFrame, Frame, StalledFrame, SweepFrame, TaskId, WatermarkFrame,
};
use gale_proto::{ExtendedFrame, ReplyFrame};

use crate::anchor::{Anchor, EdgeId, EdgeSum, Parent, RootId};
use crate::batch::{Batch, InputRun, TupleEnd};
use crate::message::{Acks, Failure, Message, StreamMarker, Sweep};
use crate::time::Watermark;

pub fn encode(epoch: Epoch, from: TaskId, to: TaskId, message: Message) -> Frame {
    let numbers = |roots: &[RootId]| roots.iter().map(|root| root.0).collect();
    let body = match message {
        Message::Batch(batch) => Body::Batch(BatchFrame {
            ends: pack(&batch.ends, |end| [end.row, end.anchor].map(u32::to_le_bytes)),
            input_runs: flatten(&batch.input_runs, |run| [run.input, run.end]),
            anchors: pack(&batch.anchors, |it| [it.root.0, it.edge.0].map(u64::to_le_bytes)),
            stamps: pack(&batch.stamps, |it| {
                [it.time, it.sequence, it.watermark].map(i64::to_le_bytes)
            }),
            lineages: match batch.stamps.iter().all(|it| it.lineage == Lineage::ROOT) {
                true => Bytes::new(),
                false => pack(&batch.stamps, |it| [it.lineage.0.to_le_bytes()]),
            },
            rows: batch.rows.into(),
        }),
        Message::Marker(StreamMarker::Flush { origin, round }) => {
            Body::Flush(FlushFrame { origin: origin.0, round })
        }
        Message::Marker(StreamMarker::Barrier(id)) => Body::Barrier(id),
        Message::Marker(StreamMarker::Watermark(Watermark { time, is_idle, provisional })) => {
            Body::Watermark(WatermarkFrame { time, is_idle, provisional })
        }
        Message::Marker(StreamMarker::Drained) => Body::Drained(Empty {}),
        Message::Marker(StreamMarker::End { input_ended }) => Body::End(EndFrame { input_ended }),
        Message::Credit { returned, window } => {
            Body::Credit(CreditFrame { returned: returned as u64, window: window as u64 })
        }
        Message::Acks(acks) => Body::Acks(AcksFrame {
            sums: pack(&acks.sums, |(root, edges)| [root.0, edges.0].map(u64::to_le_bytes)),
            newly_held: acks.newly_held,
        }),
        Message::Failure(failure) => Body::Failure(FailureFrame {
            trees: flatten(&failure.trees, |tree| [tree.root.0, tree.edge.0, tree.owed.0]),
            cause: failure.cause.into(),
            error: failure.error,
            input: failure.input,
            row: failure.row,
        }),
        Message::Sweep(sweep) => {
            Body::Sweep(SweepFrame { floor: sweep.floor, overdue: numbers(&sweep.overdue) })
        }
        Message::Stalled(time) => Body::Stalled(StalledFrame { micros: time.as_micros() as u64 }),
        Message::Excused(roots) => Body::Excused(ExcusedFrame { roots: numbers(&roots) }),
        Message::Extended(roots) => Body::Extended(ExtendedFrame { roots: numbers(&roots) }),
        Message::Marker(StreamMarker::LoopProbe) => Body::LoopProbe(Empty {}),
        Message::Loop(signal) => Body::LoopSignal(signal.into()),
        Message::Reply(Reply::Answer(id, answer)) => {
            Body::Reply(ReplyFrame { id, outcome: Some(Outcome::Answer(answer.into())) })
        }
        Message::Reply(Reply::Error(tag, error)) => {
            Body::Reply(ReplyFrame { id: tag.into(), outcome: Some(Outcome::Error(error)) })
        }
    };
    Frame { epoch: epoch.0, from: from.0, to: to.0, body: Some(body) }
}

/// `None` if the frame is malformed.
pub fn decode(body: Body) -> Option<Message> {
    let roots = |numbers: Vec<u64>| numbers.into_iter().map(RootId).collect();
    Some(match body {
        Body::Batch(frame) => {
            let anchor = |[root, edge]: [u64; 2]| Anchor { root: RootId(root), edge: EdgeId(edge) };
            let mut batch = Batch {
                ends: unpack(&frame.ends, u32::from_le_bytes, |[row, anchor]| TupleEnd {
                    row,
                    anchor,
                })?,
                input_runs: group(&frame.input_runs, |[input, end]| InputRun { input, end })?,
                anchors: unpack(&frame.anchors, u64::from_le_bytes, anchor)?,
                stamps: unpack(
                    &frame.stamps,
                    i64::from_le_bytes,
                    |[time, sequence, watermark]| Stamp {
                        time,
                        sequence,
                        watermark,
                        ..Stamp::NONE
                    },
                )?,
                rows: frame.rows.into(),
            };
            let lineages = unpack(&frame.lineages, u64::from_le_bytes, |[bits]| Lineage(bits))?;
            batch.stamps.iter_mut().zip(lineages).for_each(|(stamp, it)| stamp.lineage = it);
            Message::Batch(Some(batch).filter(Batch::is_well_formed)?)
        }
        Body::Flush(frame) => Message::Marker(StreamMarker::Flush {
            origin: TaskId(frame.origin),
            round: frame.round,
        }),
        Body::Barrier(id) => Message::Marker(StreamMarker::Barrier(id)),
        Body::Watermark(WatermarkFrame { time, is_idle, provisional }) => {
            Message::Marker(StreamMarker::Watermark(Watermark { time, is_idle, provisional }))
        }
        Body::Drained(_) => Message::Marker(StreamMarker::Drained),
        Body::End(frame) => Message::Marker(StreamMarker::End { input_ended: frame.input_ended }),
        Body::Credit(frame) => {
            Message::Credit { returned: frame.returned as usize, window: frame.window as usize }
        }
        Body::Acks(frame) => Message::Acks(Acks {
            sums: unpack(&frame.sums, u64::from_le_bytes, |[root, edges]| {
                (RootId(root), EdgeSum(edges))
            })?,
            newly_held: frame.newly_held,
        }),
        Body::Failure(frame) => Message::Failure(Box::new(Failure {
            cause: frame.cause(),
            trees: group(&frame.trees, |[root, edge, owed]| Parent {
                root: RootId(root),
                edge: EdgeId(edge),
                owed: EdgeSum(owed),
                children: 0,
            })?,
            error: frame.error,
            input: frame.input,
            row: frame.row,
        })),
        Body::Sweep(frame) => {
            Message::Sweep(Arc::new(Sweep { floor: frame.floor, overdue: roots(frame.overdue) }))
        }
        Body::Stalled(frame) => Message::Stalled(Duration::from_micros(frame.micros)),
        Body::Excused(frame) => Message::Excused(roots(frame.roots)),
        Body::Extended(frame) => Message::Extended(roots(frame.roots)),
        Body::LoopProbe(_) => Message::Marker(StreamMarker::LoopProbe),
        Body::LoopSignal(signal) => Message::Loop(signal.try_into().ok()?),
        Body::Reply(ReplyFrame { id, outcome }) => Message::Reply(match outcome? {
            Outcome::Answer(answer) => Reply::Answer(id, answer.into()),
            Outcome::Error(error) => Reply::Error(id as u32, error),
        }),
        Body::Ping(_) => return None,
    })
}

fn flatten<T, N, const LEN: usize>(items: &[T], numbers: impl Fn(&T) -> [N; LEN]) -> Vec<N> {
    items.iter().map(numbers).collect::<Vec<_>>().into_flattened()
}

fn group<T, N: Copy, const LEN: usize>(
    numbers: &[N],
    item: impl Fn([N; LEN]) -> T,
) -> Option<Vec<T>> {
    let (groups, rest) = numbers.as_chunks();
    rest.is_empty().then(|| groups.iter().copied().map(item).collect())
}

/// Packs per-tuple numbers as raw bytes, since protobuf's own lists are written a number at a time.
fn pack<T, const SIZE: usize, const LEN: usize>(
    items: &[T],
    numbers: impl Fn(&T) -> [[u8; SIZE]; LEN],
) -> Bytes {
    flatten(items, numbers).into_flattened().into()
}

fn unpack<T, N, const SIZE: usize, const LEN: usize>(
    bytes: &[u8],
    number: impl Fn([u8; SIZE]) -> N,
    item: impl Fn([N; LEN]) -> T,
) -> Option<Vec<T>> {
    let (numbers, []) = bytes.as_chunks() else { return None };
    group(numbers, |numbers| item(numbers.map(&number)))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use prost::Message as _;

    use super::*;

    fn any_batch(rng: &mut Rng) -> Batch {
        let (mut batch, has_stamps) = (Batch::default(), rng.bool());
        for _ in 0..rng.u8(1..6) {
            let count = rng.u8(..3);
            let parent = |_| Parent {
                root: RootId(rng.u64(..)),
                edge: EdgeId(rng.u64(..)),
                owed: EdgeSum(0),
                children: 0,
            };
            let mut parents: Vec<Parent> = (0..count).map(parent).collect();
            let lineage = if rng.bool() { Lineage::ROOT } else { Lineage(rng.u64(..)) };
            let stamp = Stamp { time: rng.i64(..), sequence: rng.i64(..), lineage, watermark: 0 };
            batch.push(
                rng.u32(..3),
                (&[0x91, rng.u8(..128)]).into(),
                has_stamps.then_some(&stamp),
                &mut parents,
            );
        }
        batch
    }

    fn read(bytes: &[u8]) -> Option<Message> {
        decode(Frame::decode(bytes).ok()?.body?)
    }

    #[test]
    fn a_batch_reads_back_and_a_damaged_one_is_refused_or_still_sound() {
        let (mut rng, mut sound) = (Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let message = Message::Batch(any_batch(&mut rng));
            let mut bytes = encode(Epoch(1), TaskId(2), TaskId(3), message.clone()).encode_to_vec();
            assert_eq!(read(&bytes), Some(message));
            for _ in 0..rng.u8(1..3) {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..) >> rng.u8(..8);
            }
            let Some(Message::Batch(batch)) = read(&bytes) else { continue };
            let each = (0..batch.len()).map(|tuple| {
                assert_eq!(batch.runs(tuple..tuple + 1)[0].input, batch.input_of(tuple));
                batch.cost(tuple..tuple + 1)
            });
            assert_eq!(each.sum::<usize>(), batch.cost(0..batch.len()));
            sound += 1;
        }
        assert!((3_000..27_000).contains(&sound), "{sound}");
    }
}
