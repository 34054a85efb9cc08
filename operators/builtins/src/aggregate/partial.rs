use std::cmp::Ordering;

use gale_operator::Place;
use gale_tuple::{DecodeError, Encode, EncodeRow, Reader, Token, write};

use super::exact::Exact;
use super::sketch::Sketch;
use super::{Function, order};

/// What one aggregate has made of some tuples. Values stay encoded.
///
/// But for a sketch, the result depends neither on the order of the tuples nor on how they were divided.
#[derive(Clone, Debug)]
pub enum Partial {
    Count(i64),
    Sum(Sum),
    Spread(Box<Spread>),
    /// The value that wins so far, which is empty if there has been none.
    Pick(Place, Vec<u8>),
    /// These two keep every value, so they are read where they lie and not merged for each window.
    Numbers(Vec<f64>),
    Items(Vec<(Place, Box<[u8]>)>),
    Sketch(Box<Sketch>),
}

#[derive(Clone, Debug, Default)]
pub struct Sum {
    count: i64,
    ints: i128,
    floats: Option<Exact>,
}

#[derive(Clone, Debug, Default)]
pub struct Spread {
    count: i64,
    sum: Exact,
    squares: Exact,
}

/// What an item takes beyond its bytes.
const ITEM_BYTES: usize = 64;

impl Partial {
    pub fn new(function: Function) -> Self {
        match function {
            Function::Count => Self::Count(0),
            Function::Sum | Function::Avg => Self::Sum(Sum::default()),
            Function::Stddev => Self::Spread(Box::default()),
            Function::Min | Function::Max | Function::First | Function::Last => {
                Self::Pick(Place::default(), Vec::new())
            }
            Function::Quantile(_) => Self::Numbers(Vec::new()),
            Function::Collect => Self::Items(Vec::new()),
            Function::ApproxDistinct | Function::ApproxQuantile(_) | Function::TopK(_) => {
                let null = || Self::Pick(Place::default(), Vec::new());
                Sketch::new(function).map_or_else(null, |sketch| Self::Sketch(sketch.into()))
            }
        }
    }

    /// Takes a value that is not null and that `function` takes. Gives how much it has grown.
    #[inline]
    pub fn add(&mut self, function: Function, value: &[u8], place: Place) -> usize {
        let float = || Reader::new(value).read().unwrap_or(f64::NAN);
        match self {
            Self::Count(count) => *count += 1,
            Self::Sum(Sum { count, ints, floats }) => {
                *count += 1;
                match Reader::new(value).token() {
                    Ok(Token::Int(int)) => *ints += i128::from(int),
                    _ => floats.get_or_insert_default().add(float()),
                }
            }
            Self::Spread(spread) => {
                spread.count += 1;
                spread.sum.add(float());
                spread.squares.add_product(float(), float());
            }
            Self::Pick(held, best) => {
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
            Self::Items(items) => {
                items.push((place, value.into()));
                return ITEM_BYTES + value.len();
            }
            Self::Sketch(sketch) => return sketch.add(value),
        }
        0
    }

    /// Takes in `other`, but for the values of `Numbers` and `Items`.
    pub fn summarise(&mut self, function: Function, other: &Self) {
        match (&mut *self, other) {
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Sum(sum), Self::Sum(more)) => {
                (sum.count, sum.ints) = (sum.count + more.count, sum.ints + more.ints);
                more.floats.iter().for_each(|more| sum.floats.get_or_insert_default().merge(more));
            }
            (Self::Spread(spread), Self::Spread(more)) => {
                spread.count += more.count;
                spread.sum.merge(&more.sum);
                spread.squares.merge(&more.squares);
            }
            (Self::Sketch(sketch), Self::Sketch(more)) => sketch.merge(more),
            (Self::Pick(..), Self::Pick(place, value)) if !value.is_empty() => {
                self.add(function, value, *place);
            }
            _ => {}
        }
    }

    /// Takes in all of `other`.
    pub fn absorb(&mut self, function: Function, other: Self) {
        fn join<T>(own: &mut Vec<T>, mut more: Vec<T>) {
            if more.len() > own.len() {
                std::mem::swap(own, &mut more);
            }
            own.append(&mut more);
        }
        match (self, other) {
            (Self::Numbers(numbers), Self::Numbers(more)) => join(numbers, more),
            (Self::Items(items), Self::Items(more)) => join(items, more),
            (own, other) => own.summarise(function, &other),
        }
    }

    /// Writes the result for `parts`, of which this is the summary.
    pub fn finish<'a>(
        &self,
        function: Function,
        parts: impl Iterator<Item = &'a Self>,
        out: &mut Vec<u8>,
    ) {
        match self {
            Self::Count(count) => write::int(out, *count),
            Self::Sketch(sketch) => sketch.finish(function, out),
            Self::Sum(Sum { count: 0, .. }) => write::null(out),
            Self::Sum(sum) if function == Function::Avg => {
                write::float(out, sum.total() / sum.count as f64)
            }
            Self::Sum(sum) => match i64::try_from(sum.ints) {
                Ok(int) if sum.floats.is_none() => write::int(out, int),
                _ => write::float(out, sum.total()),
            },
            Self::Spread(spread) => spread.deviation().encode(out),
            Self::Pick(_, value) if value.is_empty() => write::null(out),
            Self::Pick(_, value) => out.extend_from_slice(value),
            Self::Numbers(_) => {
                let all = parts
                    .flat_map(|part| if let Self::Numbers(all) = part { &all[..] } else { &[] });
                let share = if let Function::Quantile(share) = function { share } else { 0.5 };
                quantile(all.copied().collect(), share).encode(out);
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
    }

    /// Lets `change` move each of the places that it keeps.
    pub fn move_places(&mut self, change: impl Fn(&mut Place)) {
        match self {
            Self::Pick(place, _) => change(place),
            Self::Items(items) => items.iter_mut().for_each(|(place, _)| change(place)),
            _ => {}
        }
    }

    /// The memory that `add` has told of.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Pick(_, value) => value.capacity(),
            Self::Sketch(sketch) => sketch.bytes,
            Self::Numbers(numbers) => size_of_val(&numbers[..]),
            Self::Items(items) => items.iter().map(|(_, value)| ITEM_BYTES + value.len()).sum(),
            _ => 0,
        }
    }

    /// It is a stored format.
    pub fn save(&self, out: &mut Vec<u8>) {
        match self {
            Self::Count(count) => count.encode(out),
            Self::Sketch(sketch) => sketch.save(out),
            Self::Sum(Sum { count, ints, floats }) => {
                (count, (ints >> 64) as i64, *ints as i64, floats).encode_fields(out)
            }
            Self::Spread(spread) => (spread.count, &spread.sum, &spread.squares).encode_fields(out),
            Self::Pick(place, value) => save_placed(*place, value, out),
            Self::Numbers(numbers) => numbers.encode(out),
            Self::Items(items) => {
                write::int(out, items.len() as i64);
                items.iter().for_each(|(place, value)| save_placed(*place, value, out));
            }
        }
    }

    pub fn load(function: Function, reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(match Self::new(function) {
            Self::Count(_) => Self::Count(reader.read()?),
            Self::Sum(_) => {
                let (count, high, low): (_, i64, i64) =
                    (reader.read()?, reader.read()?, reader.read()?);
                let ints = i128::from(high) << 64 | i128::from(low as u64);
                Self::Sum(Sum { count, ints, floats: reader.read()? })
            }
            Self::Spread(_) => Self::Spread(
                Spread { count: reader.read()?, sum: reader.read()?, squares: reader.read()? }
                    .into(),
            ),
            Self::Pick(..) => {
                load_placed(reader).map(|(place, value)| Self::Pick(place, value.into()))?
            }
            Self::Numbers(_) => Self::Numbers(reader.read()?),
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

impl Sum {
    fn total(&self) -> f64 {
        let mut total = self.floats.clone().unwrap_or_default();
        total.add_int(self.ints);
        total.round()
    }
}

impl Spread {
    /// Of a sample. The difference of squares is exact, so nothing cancels.
    fn deviation(&self) -> Option<f64> {
        let (count, mut spread) =
            (Some(self.count).filter(|count| *count > 1)? as f64, Exact::default());
        self.squares.parts().for_each(|part| spread.add_product(part, count));
        for part in self.sum.parts() {
            self.sum.parts().for_each(|other| spread.add_product(-part, other));
        }
        Some((spread.round() / (count * (count - 1.0))).abs().sqrt())
    }
}

/// Of two in one place the encoded values decide, so that the order of arrival does not.
#[inline]
fn wins(function: Function, new: (Place, &[u8]), held: (Place, &[u8])) -> bool {
    match function {
        Function::First => new < held,
        Function::Last => new > held,
        Function::Min => order::compare(new.1, held.1) == Ordering::Less,
        _ => order::compare(new.1, held.1) == Ordering::Greater,
    }
}

/// It lies on the line between the two nearest values.
fn quantile(mut numbers: Vec<f64>, share: f64) -> Option<f64> {
    let (rank, by) =
        (numbers.len().checked_sub(1)? as f64 * share, |a: &f64, b: &f64| order::floats(*a, *b));
    let (_, &mut low, above) = numbers.select_nth_unstable_by(rank as usize, by);
    let high = above.iter().copied().min_by(by).filter(|high| rank.fract() > 0.0 && *high != low);
    Some(high.map_or(low, |high| low * (1.0 - rank.fract()) + high * rank.fract()))
}

fn save_placed(place: Place, value: &[u8], out: &mut Vec<u8>) {
    place.save(out);
    write::bytes(out, value);
}

fn load_placed(reader: &mut Reader<'_>) -> Result<(Place, Box<[u8]>), DecodeError> {
    Ok((Place::load(reader)?, reader.read::<&[u8]>()?.into()))
}
