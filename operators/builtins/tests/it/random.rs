//! Random streams, and a way to feed them to a bolt through crashes and rescaling.

use fastrand::Rng;
use gale_operator::Stamp;
use gale_tuple::Value;

use crate::rig::Rig;

/// A random tuple. Its value is [`Self::id`], so that a result shows which tuples made it.
#[derive(Clone, Copy, Debug)]
pub struct Tuple {
    pub input: usize,
    pub key: Option<i64>,
    /// A number from 0 to 3, which is also the last digit of the tuple's id.
    pub kind: i64,
    pub stamp: Stamp,
}

impl Tuple {
    pub fn id(&self) -> i64 {
        self.stamp.sequence * 10 + self.kind
    }

    pub fn time(&self) -> i64 {
        self.stamp.time
    }

    pub fn is_late(&self) -> bool {
        self.stamp.time < self.stamp.watermark
    }
}

/// Tuples that are out of order, with ties, gaps, null keys and late tuples.
pub fn stream(count: i64, inputs: usize, rng: &mut Rng) -> Vec<Tuple> {
    let (lag, mut clock, mut watermark) = (rng.i64(4..14), -60, Stamp::NEVER);
    let tuple = |sequence| {
        clock += if rng.u8(..40) == 0 { rng.i64(0..60) } else { rng.i64(0..3) };
        let stamp = Stamp { time: clock - rng.i64(0..10), sequence, watermark, ..Stamp::NONE };
        watermark = watermark.max(stamp.time - lag);
        let key = (rng.u8(..8) > 0).then(|| rng.i64(0..3));
        Tuple { input: rng.usize(..inputs), key, kind: rng.i64(0..4), stamp }
    };
    (0..count).map(tuple).collect()
}

/// Feeds the tuples in shuffled batches, and leaves them in the order in which they were fed. Between
/// batches come watermarks, checkpoints, rescaling, and crashes that go back to a checkpoint.
pub async fn feed_with_faults(rig: &mut Rig, tuples: &mut [Tuple], rng: &mut Rng) {
    let mark = |rig: &Rig, at| (at, rig.rows.len(), rig.late.len());
    let (mut at, mut saved) = (0, mark(rig, 0));
    while at < tuples.len() {
        let end = tuples.len().min(at + rng.usize(1..20));
        let watermark = tuples[end - 1].stamp.watermark;
        rng.shuffle(&mut tuples[at..end]);
        for tuple in &tuples[at..end] {
            rig.feed_input(tuple.input, vec![tuple.key.into(), tuple.id().into()], tuple.stamp)
                .await;
        }
        at = end;
        for _ in 0..rng.u8(..4) {
            match rng.u8(..8) {
                0..4 => rig.advance(watermark).await,
                4..7 => {
                    rig.checkpoint();
                    saved = mark(rig, at);
                }
                _ => {
                    at = saved.0;
                    rig.rows.truncate(saved.1);
                    rig.late.truncate(saved.2);
                    rig.restore(rng.u32(1..4)).await;
                    tuples[at..].sort_by_key(|tuple| tuple.stamp.sequence);
                    break;
                }
            }
        }
    }
}

pub fn sorted<T: Ord>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = Vec::from_iter(all);
    all.sort();
    all
}

pub fn int(value: &Value) -> Option<i64> {
    if let Value::Time(time) = value { Some(time.0) } else { value.as_int() }
}

/// The stamp of a tuple from centuries ahead.
pub fn future_dated() -> Stamp {
    Stamp {
        time: 9_000_000_000_000_000,
        lineage: gale_operator::Lineage::FUTURE_ROOT,
        ..Stamp::NONE
    }
}
