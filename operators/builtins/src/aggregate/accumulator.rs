//! The accumulator of each aggregate function: how it adds, merges, finishes and is stored.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use gale_operator::{EventOrder, key};
use gale_tuple::decimal::Fixed;
use gale_tuple::{Decimal, DecodeError, Encode, EncodeRow, Reader, convert_number, write};

use super::exact_sum::ExactSum;
use super::sketch::Sketch;
use super::sum::Sum;
use super::{Aggregate, Function, order, quantile};

/// The running state of one aggregate over some tuples. Values stay encoded.
///
/// Except for a sketch, the result depends neither on the order of the tuples nor on how they were
/// divided into slices.
#[derive(Clone, Debug)]
pub enum Accumulator {
    Count(i64),
    Sum(Sum),
    Moments(Box<Moments>),
    /// The argument that `min`, `max`, `min_by`, `max_by`, `first` or `last` has chosen so far. It is
    /// empty before the first one.
    Selected(EventOrder, Vec<u8>),
    /// `Numbers`, `Decimals`, `Items` and `Distinct` keep every value, so they are read from their slices and
    /// are not merged for each window.
    Numbers(Vec<f64>),
    Decimals(Vec<Fixed>),
    Items(Vec<(EventOrder, Box<[u8]>)>),
    /// Values are encoded as in a key, so that equal numbers are one.
    Distinct(BTreeSet<Box<[u8]>>),
    Sketch(Box<Sketch>),
    /// The aggregate was added after some of these tuples had come, so its result is null.
    Unknown,
}

/// The sums from which `stddev` is computed.
#[derive(Clone, Debug, Default)]
pub struct Moments {
    count: i64,
    sum: ExactSum,
    squares: ExactSum,
}

/// The memory that an item of `collect` takes beyond its bytes.
const ITEM_BYTES: usize = 64;

impl Accumulator {
    pub fn new(function: Function) -> Self {
        match function {
            Function::Count => Self::Count(0),
            Function::Sum | Function::Avg => Self::Sum(Sum::default()),
            Function::Stddev => Self::Moments(Box::default()),
            Function::Distinct => Self::Distinct(BTreeSet::new()),
            Function::Min
            | Function::Max
            | Function::MinBy
            | Function::MaxBy
            | Function::First
            | Function::Last => Self::Selected(EventOrder::default(), Vec::new()),
            Function::Quantile(_) => Self::Numbers(Vec::new()),
            Function::DecimalQuantile(_) => Self::Decimals(Vec::new()),
            Function::Collect => Self::Items(Vec::new()),
            Function::ApproxDistinct | Function::ApproxQuantile(_) | Function::TopK(_) => {
                let null = || Self::Selected(EventOrder::default(), Vec::new());
                Sketch::new(function).map_or_else(null, |sketch| Self::Sketch(sketch.into()))
            }
        }
    }

    /// Adds a value that is not null and that `function` accepts. Returns how many bytes the
    /// accumulator has grown by.
    #[inline]
    pub fn add(&mut self, function: Function, value: &[u8], place: EventOrder) -> usize {
        let float = || Reader::new(value).read().unwrap_or(f64::NAN);
        match self {
            Self::Count(count) => *count += 1,
            Self::Sum(sum) => sum.add(value),
            Self::Moments(moments) => {
                moments.count += 1;
                moments.sum.add(float());
                moments.squares.add_product(float(), float());
            }
            Self::Selected(held, best) => {
                if best.is_empty() || wins(function, (place, value), (*held, best)) {
                    let before = best.capacity();
                    *held = place;
                    value.clone_into(best);
                    return best.capacity() - before;
                }
            }
            Self::Numbers(numbers) => {
                numbers.push(float());
                return size_of::<f64>();
            }
            Self::Decimals(numbers) => {
                numbers.extend(read_fixed(&mut Reader::new(value)));
                return size_of::<Fixed>();
            }
            Self::Items(items) => {
                items.push((place, value.into()));
                return ITEM_BYTES + value.len();
            }
            Self::Distinct(values) => {
                let mut item = Vec::with_capacity(value.len());
                key::write_one(value, &mut item);
                let bytes = ITEM_BYTES + item.len();
                return if values.insert(item.into()) { bytes } else { 0 };
            }
            Self::Sketch(sketch) => return sketch.add(value),
            Self::Unknown => {}
        }
        0
    }

    /// Takes back a value that was added to a count, a sum or the moments. Its square must be finite.
    pub fn retract(&mut self, value: &[u8]) {
        match self {
            Self::Count(count) => *count -= 1,
            Self::Sum(sum) => sum.add_times(value, -1),
            Self::Moments(moments) => {
                let float: f64 = Reader::new(value).read().unwrap_or(f64::NAN);
                moments.count -= 1;
                moments.sum.add(-float);
                moments.squares.add_product(-float, float);
            }
            _ => {}
        }
    }

    /// Merges `other` into this accumulator, leaving out those that keep every value.
    pub fn merge_summary(&mut self, function: Function, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Unknown) => *self = Self::Unknown,
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Sum(sum), Self::Sum(more)) => sum.merge(more),
            (Self::Moments(moments), Self::Moments(more)) => {
                moments.count += more.count;
                moments.sum.merge(&more.sum);
                moments.squares.merge(&more.squares);
            }
            (Self::Sketch(sketch), Self::Sketch(more)) => sketch.merge(more),
            (Self::Selected(..), Self::Selected(place, value)) if !value.is_empty() => {
                self.add(function, value, *place);
            }
            _ => {}
        }
    }

    /// Merges all of `other` into this accumulator.
    pub fn merge(&mut self, function: Function, other: Self) {
        fn join<T>(this: &mut Vec<T>, mut more: Vec<T>) {
            if more.len() > this.len() {
                std::mem::swap(this, &mut more);
            }
            this.append(&mut more);
        }
        match (self, other) {
            (Self::Numbers(numbers), Self::Numbers(more)) => join(numbers, more),
            (Self::Decimals(numbers), Self::Decimals(more)) => join(numbers, more),
            (Self::Items(items), Self::Items(more)) => join(items, more),
            (Self::Distinct(values), Self::Distinct(mut more)) => {
                if more.len() > values.len() {
                    std::mem::swap(values, &mut more);
                }
                values.extend(more);
            }
            (this, other) => this.merge_summary(function, &other),
        }
    }

    /// Writes the result for `parts`, of which `self` is the summary. Writes nothing on an error.
    /// `moved_out` goes through the values that have been moved out of a quantile's parts.
    pub fn finish<'a>(
        &self,
        aggregate: &Aggregate,
        parts: impl Iterator<Item = &'a Self> + Clone,
        moved_out: &mut impl FnMut(&mut dyn FnMut(&Self)),
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let share = match aggregate.function {
            Function::Quantile(share) | Function::DecimalQuantile(share) => share,
            _ => 0.5,
        };
        let mut each_part = |each: &mut dyn FnMut(&Self)| {
            parts.clone().for_each(&mut *each);
            moved_out(each);
        };
        match self {
            Self::Unknown => write::null(out),
            Self::Count(count) => write::int(out, *count),
            Self::Sketch(sketch) => sketch.finish(aggregate, out),
            Self::Sum(sum) if aggregate.function == Function::Avg => {
                sum.mean(aggregate.input_type())?.encode(out)
            }
            Self::Sum(sum) => sum.total(aggregate.input_type())?.encode(out),
            Self::Moments(moments) => moments.deviation().encode(out),
            Self::Selected(_, value) if value.is_empty() => write::null(out),
            // An update may have changed the field from `float` to `decimal`, or back.
            Self::Selected(_, value) => {
                let value = split_by(aggregate.function, value).1;
                match convert_number(value, aggregate.input_type()) {
                    Some(converted) => converted.encode(out),
                    None => out.extend_from_slice(value),
                }
            }
            Self::Distinct(_) => {
                let sets = parts
                    .filter_map(|part| if let Self::Distinct(it) = part { Some(it) } else { None });
                // A tick reports a growing window again and again, so the largest set is not gone through.
                let mut sets = Vec::from_iter(sets);
                sets.sort_by_key(|it| it.len());
                let largest = sets.pop();
                let others = sets
                    .into_iter()
                    .flatten()
                    .filter(|it| !largest.is_some_and(|set| set.contains(*it)));
                write::int(
                    out,
                    (largest.map_or(0, BTreeSet::len) + BTreeSet::from_iter(others).len()) as i64,
                );
            }
            Self::Numbers(_) => {
                let mut all = |each: &mut dyn FnMut(&[f64])| {
                    each_part(&mut |it| each(if let Self::Numbers(all) = it { all } else { &[] }))
                };
                quantile::of_floats(&mut all, share).encode(out);
            }
            Self::Decimals(_) => {
                let mut all = |each: &mut dyn FnMut(&[Fixed])| {
                    each_part(&mut |it| each(if let Self::Decimals(all) = it { all } else { &[] }))
                };
                let found = quantile::of_decimals(&mut all, share);
                found.map_err(|error| error.to_string())?.encode(out);
            }
            Self::Items(_) => {
                let all =
                    parts.flat_map(|part| if let Self::Items(all) = part { &all[..] } else { &[] });
                let mut items: Vec<_> = all.collect();
                items.sort();
                write::list(out, items.len());
                items.iter().for_each(|(_, value)| out.extend_from_slice(value));
            }
        }
        Ok(())
    }

    /// Calls `change` on the place of each value that the accumulator keeps.
    pub fn move_places(&mut self, change: impl Fn(&mut EventOrder)) {
        match self {
            Self::Selected(place, _) => change(place),
            Self::Items(items) => items.iter_mut().for_each(|(place, _)| change(place)),
            _ => {}
        }
    }

    /// Replaces each item of a `collect`.
    pub fn change_items(&mut self, change: impl Fn(&[u8]) -> Vec<u8>) {
        if let Self::Items(items) = self {
            items.iter_mut().for_each(|(_, item)| *item = change(item).into());
        }
    }

    /// The total growth that `add` has reported.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Selected(_, value) => value.capacity(),
            Self::Sketch(sketch) => sketch.bytes,
            Self::Numbers(numbers) => size_of_val(&numbers[..]),
            Self::Decimals(numbers) => size_of_val(&numbers[..]),
            Self::Items(items) => items.iter().map(|(_, value)| ITEM_BYTES + value.len()).sum(),
            Self::Distinct(values) => values.iter().map(|value| ITEM_BYTES + value.len()).sum(),
            _ => 0,
        }
    }

    /// Writes a stored format.
    pub fn save(&self, out: &mut Vec<u8>) {
        match self {
            Self::Unknown => write::null(out),
            Self::Count(count) => count.encode(out),
            Self::Sketch(sketch) => sketch.save(out),
            Self::Sum(sum) => sum.save(out),
            Self::Moments(moments) => {
                (moments.count, &moments.sum, &moments.squares).encode_fields(out)
            }
            Self::Selected(place, value) => save_placed(*place, value, out),
            Self::Numbers(numbers) => numbers.encode(out),
            Self::Distinct(values) => {
                write::list(out, values.len());
                values.iter().for_each(|value| write::bytes(out, value));
            }
            Self::Decimals(numbers) => {
                write::list(out, numbers.len());
                numbers.iter().for_each(|number| Decimal::from(*number).encode(out));
            }
            Self::Items(items) => {
                write::int(out, items.len() as i64);
                items.iter().for_each(|(place, value)| save_placed(*place, value, out));
            }
        }
    }

    pub fn load(function: Function, reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        const NULL: u8 = 0xc0;
        let is_known = reader.rest().first() != Some(&NULL);
        Ok(match if is_known { Self::new(function) } else { Self::Unknown } {
            Self::Unknown => reader.skip().map(|_| Self::Unknown)?,
            Self::Count(_) => Self::Count(reader.read()?),
            Self::Sum(_) => Self::Sum(Sum::load(reader)?),
            Self::Moments(_) => Self::Moments(
                Moments { count: reader.read()?, sum: reader.read()?, squares: reader.read()? }
                    .into(),
            ),
            Self::Selected(..) => {
                load_placed(reader).map(|(place, value)| Self::Selected(place, value.into()))?
            }
            Self::Numbers(_) => Self::Numbers(reader.read()?),
            Self::Distinct(_) => Self::Distinct(
                (0..reader.list()?)
                    .map(|_| reader.read::<&[u8]>().map(Box::from))
                    .collect::<Result<_, _>>()?,
            ),
            Self::Decimals(_) => Self::Decimals(
                (0..reader.list()?).map(|_| read_fixed(reader)).collect::<Result<_, _>>()?,
            ),
            Self::Sketch(empty) => Self::Sketch(
                empty.load(reader.read()?, reader.read()?).ok_or(DecodeError::Truncated)?.into(),
            ),
            Self::Items(_) => {
                let items = (0..reader.read::<usize>()?).map(|_| load_placed(reader));
                Self::Items(items.collect::<Result<_, _>>()?)
            }
        })
    }
}

impl Moments {
    /// The sample standard deviation. The difference of squares is exact, so no precision is lost
    /// to cancellation.
    fn deviation(&self) -> Option<f64> {
        let (count, mut moments) =
            (Some(self.count).filter(|count| *count > 1)? as f64, ExactSum::default());
        self.squares.parts().for_each(|part| moments.add_product(part, count));
        for part in self.sum.parts() {
            self.sum.parts().for_each(|other| moments.add_product(-part, other));
        }
        Some((moments.round() / (count * (count - 1.0))).abs().sqrt())
    }
}

/// Whether `new` replaces `held`. Between two tuples with the same place the encoded values decide,
/// so that the order of arrival does not.
#[inline]
fn wins(function: Function, new: (EventOrder, &[u8]), held: (EventOrder, &[u8])) -> bool {
    match function {
        Function::First => new < held,
        Function::Last => new > held,
        Function::Min => order::compare(new.1, held.1) == Ordering::Less,
        Function::MinBy | Function::MaxBy => {
            let order =
                order::compare_values(split_by(function, new.1).0, split_by(function, held.1).0);
            let order = if function == Function::MinBy { order } else { order.reverse() };
            order.then_with(|| new.cmp(&held)) == Ordering::Less
        }
        _ => order::compare(new.1, held.1) == Ordering::Greater,
    }
}

/// What an argument is compared by, and its value. They differ only for `min_by` and `max_by`.
fn split_by(function: Function, argument: &[u8]) -> (&[u8], &[u8]) {
    if !matches!(function, Function::MinBy | Function::MaxBy) {
        return (argument, argument);
    }
    let mut reader = Reader::new(argument);
    (reader.list().and_then(|_| reader.skip()).unwrap_or_default(), reader.rest())
}

/// Reads a float too, which a window holds if it was open when its field became a `decimal`.
fn read_fixed(reader: &mut Reader<'_>) -> Result<Fixed, DecodeError> {
    reader.read::<Decimal>()?.to_fixed().or(Err(DecodeError::NotADecimal))
}

fn save_placed(place: EventOrder, value: &[u8], out: &mut Vec<u8>) {
    place.save(out);
    write::bytes(out, value);
}

fn load_placed(reader: &mut Reader<'_>) -> Result<(EventOrder, Box<[u8]>), DecodeError> {
    Ok((EventOrder::load(reader)?, reader.read::<&[u8]>()?.into()))
}
