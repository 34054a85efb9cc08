//! The batch of tuples that one call of a bolt is given.

use gale_tuple::abi::{InputId, Run};
use gale_tuple::{Reader, Row};

use crate::Stamp;

/// Consecutive tuples for one call of a bolt. Each tuple has been checked against its stream's
/// fields.
#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    /// The id of the first tuple. The others count up from it.
    pub first: InputId,
    /// The task that sent the tuples, counted from 0 through the topology.
    pub sender: u32,
    /// Which input of the bolt each tuple came from.
    pub runs: &'a [Run],
    pub rows: &'a [u8],
    /// One stamp for each tuple, or none if the sender has no event time.
    pub stamps: &'a [Stamp],
    /// The watermark of the task that receives the tuples.
    pub watermark: i64,
    /// Whether some tuple belongs to a tree, a trace or a request, which a bolt keeps by holding it.
    pub has_anchors: bool,
}

impl<'a> Inputs<'a> {
    /// Tuples from the first task, with ids from 0 and no event time.
    pub fn plain(runs: &'a [Run], rows: &'a [u8]) -> Self {
        Self {
            first: InputId(0),
            sender: 0,
            runs,
            rows,
            stamps: &[],
            watermark: Stamp::NEVER,
            has_anchors: true,
        }
    }

    pub fn count(&self) -> usize {
        self.runs.iter().map(|run| run.count as usize).sum()
    }

    /// Each tuple's id, the index of the input that it came from, and its row.
    pub fn iter(&self) -> impl Iterator<Item = (InputId, usize, Row<'a>)> + use<'a> {
        let mut reader = Reader::new(self.rows);
        let inputs = self.runs.iter();
        let inputs = inputs.flat_map(|run| std::iter::repeat_n(run.input, run.count as usize));
        (self.first.0..).zip(inputs).map_while(move |(id, input)| {
            Some((InputId(id), input as usize, Row(reader.skip().ok()?)))
        })
    }
}
