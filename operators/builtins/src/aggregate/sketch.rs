//! Summaries of a bounded size, from Apache DataSketches. They are saved in that library's formats.

use datasketches::codec::{SketchBytes, SketchSlice};
use datasketches::common::SearchCriteria;
use datasketches::error::Error;
use datasketches::frequencies::{ErrorType, FrequentItemValue, FrequentItemsSketch};
use datasketches::hll::{HllSketch, HllType, HllUnion};
use datasketches::kll::KllSketch;
use gale_operator::key;
use gale_tuple::{Encode, Reader, write};

use super::{Aggregate, Function, order};

/// The manual's error bounds follow from these three sizes, and saved sketches record them.
const REGISTER_BITS: u8 = 12;
const RANK_ACCURACY: u16 = 200;
const fn counters(k: u16) -> usize {
    (if k < 32 { 32 } else { k as usize }).next_power_of_two() * 32
}

#[derive(Clone, Debug)]
pub struct Sketch {
    inner: Inner,
    /// The length of the longest value that the sketch has had to keep.
    longest: usize,
    /// The most memory that the sketch has taken.
    pub bytes: usize,
}

#[derive(Clone, Debug)]
enum Inner {
    Distinct(HllUnion),
    /// Holds floats, as [`ordered`] turns them into ints.
    Ranks(KllSketch<i64>),
    Frequent(FrequentItemsSketch<Item>),
}

/// A value, encoded as in a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Item(Box<[u8]>);

impl FrequentItemValue for Item {
    fn serialize_size(item: &Self) -> usize {
        size_of::<u32>() + item.0.len()
    }

    fn serialize_value(&self, bytes: &mut SketchBytes) {
        bytes.write_u32_le(self.0.len() as u32);
        bytes.write(&self.0);
    }

    fn deserialize_value(cursor: &mut SketchSlice<'_>) -> Result<Self, Error> {
        let short = |_| Error::new(datasketches::error::ErrorKind::InvalidData, "it is cut short");
        let length = cursor.read_u32_le().map_err(short)? as usize;
        let mut value = vec![0; length.min(gale_tuple::MAX_ROW_BYTES)];
        cursor.read_exact(&mut value).map_err(short)?;
        Ok(Self(value.into()))
    }
}

impl Sketch {
    /// Returns `None` only if the library refuses a size, and it accepts all of the sizes above.
    pub fn new(function: Function) -> Option<Self> {
        let inner = match function {
            Function::ApproxQuantile(_) => KllSketch::new(RANK_ACCURACY).map(Inner::Ranks),
            Function::TopK(k) => FrequentItemsSketch::new(counters(k)).map(Inner::Frequent),
            _ => HllUnion::new(REGISTER_BITS).map(Inner::Distinct),
        };
        Some(Self { inner: inner.ok()?, longest: 0, bytes: 0 })
    }

    /// Returns how many bytes the sketch has grown by.
    pub fn add(&mut self, value: &[u8]) -> usize {
        match &mut self.inner {
            Inner::Distinct(sketch) => sketch.update_value(key::hash_one(value)),
            Inner::Ranks(sketch) => {
                let number = Reader::new(value).read::<f64>().ok().filter(|it| !it.is_nan());
                sketch.update(ordered(number.unwrap_or(f64::NAN).to_bits() as i64))
            }
            Inner::Frequent(sketch) => {
                let mut item = Vec::with_capacity(value.len());
                key::write_one(value, &mut item);
                self.longest = self.longest.max(item.len());
                sketch.update(Item(item.into()));
            }
        }
        self.measure()
    }

    fn measure(&mut self) -> usize {
        let now = match &self.inner {
            Inner::Distinct(sketch) => sketch.estimated_size(),
            Inner::Ranks(sketch) => sketch.estimated_size(),
            Inner::Frequent(sketch) => {
                sketch.estimated_size() + sketch.num_retained() * self.longest
            }
        };
        let grown = now.saturating_sub(self.bytes);
        self.bytes += grown;
        grown
    }

    pub fn merge(&mut self, other: &Self) {
        match (&mut self.inner, &other.inner) {
            (Inner::Distinct(this), Inner::Distinct(more)) => {
                this.update(&more.to_sketch(HllType::Hll8))
            }
            (Inner::Ranks(this), Inner::Ranks(more)) => this.merge(more),
            (Inner::Frequent(this), Inner::Frequent(more)) => this.merge(more),
            _ => {}
        }
        self.longest = self.longest.max(other.longest);
    }

    pub fn finish(&self, aggregate: &Aggregate, out: &mut Vec<u8>) {
        match (&self.inner, aggregate.function) {
            // Unlike the library's usual estimate, this does not depend on the order of the values.
            (Inner::Distinct(sketch), _) => {
                write::int(out, sketch.composite_estimate().round() as i64)
            }
            (Inner::Ranks(sketch), Function::ApproxQuantile(share)) => {
                let found = sketch.quantile(share, SearchCriteria::Inclusive).ok().flatten();
                found.map(|bits| f64::from_bits(ordered(bits) as u64)).encode(out)
            }
            (Inner::Frequent(sketch), Function::TopK(k)) => {
                let mut rows = sketch.frequent_items(ErrorType::NoFalseNegatives);
                rows.sort_by(|a, b| {
                    let (first, second) = (&a.item().0, &b.item().0);
                    let by_count = b.lower_bound().cmp(&a.lower_bound());
                    by_count
                        .then_with(|| order::compare(first, second))
                        .then_with(|| first.cmp(second))
                });
                rows.truncate(k.into());
                write::list(out, rows.len());
                for row in rows {
                    write::map(out, 3);
                    write::str(out, "value");
                    let value = Reader::new(&row.item().0).read().unwrap_or_default();
                    key::restore_one(value, aggregate.input_type()).encode(out);
                    write::str(out, "count");
                    write::int(out, row.lower_bound() as i64);
                    write::str(out, "error");
                    write::int(out, (row.upper_bound() - row.lower_bound()) as i64);
                }
            }
            _ => write::null(out),
        }
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        write::int(out, self.longest as i64);
        write::bytes(
            out,
            &match &self.inner {
                Inner::Distinct(sketch) => sketch.serialize(HllType::Hll8),
                Inner::Ranks(sketch) => sketch.serialize(),
                Inner::Frequent(sketch) => sketch.serialize(),
            },
        );
    }

    /// Returns `None` if the saved sketch is damaged.
    pub fn load(mut self, longest: usize, saved: &[u8]) -> Option<Self> {
        match &mut self.inner {
            Inner::Distinct(sketch) => sketch.update(&HllSketch::deserialize(saved).ok()?),
            Inner::Ranks(sketch) => *sketch = KllSketch::deserialize(saved).ok()?,
            Inner::Frequent(sketch) => *sketch = FrequentItemsSketch::deserialize(saved).ok()?,
        }
        self.longest = longest;
        self.measure();
        Some(self)
    }
}

/// Turns the bits of a float into an int of the same order, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
