//! Finds the value of a given rank among more values than fit in memory.
//!
//! Each pass samples the values between two bounds, and the sample gives closer bounds for the next
//! pass, as in Floyd and Rivest's SELECT. Values that fit in one sample take a single pass.

use std::cmp::Ordering;

const SAMPLE: usize = if cfg!(test) { 64 } else { 1 << 20 };

/// Calls its argument with all the values, a slice at a time. It may be called several times.
pub type Values<'a, T> = &'a mut dyn FnMut(&mut dyn FnMut(&[T]));

/// Values that are left out on each side. `None` leaves nothing out.
type Bounds<T> = [Option<T>; 2];

pub struct Selection<'a, T, By> {
    values: Values<'a, T>,
    by: By,
    survey: Survey<T>,
}

/// What one pass has found.
struct Survey<T> {
    /// How many values are below the lower bound, at it, between the bounds, at the upper bound and above it.
    counts: [usize; 5],
    /// Every `stride`th value between the bounds.
    sample: Vec<T>,
    stride: usize,
}

impl<'a, T: Copy, By: Fn(&T, &T) -> Ordering> Selection<'a, T, By> {
    pub fn new(values: Values<'a, T>, by: By) -> Self {
        Self { survey: Survey::of(values, &by, [None, None]), values, by }
    }

    pub fn count(&self) -> usize {
        self.survey.counts.iter().sum()
    }

    /// The value of this rank, counted from 0, and the value after it if there is one.
    pub fn at_and_after(mut self, rank: usize) -> Option<(T, Option<T>)> {
        if self.survey.stride == 1 && rank < self.survey.sample.len() {
            let (_, at, above) = self.survey.sample.select_nth_unstable_by(rank, &self.by);
            return Some((*at, above.iter().copied().min_by(&self.by)));
        }
        let (at, mut up_to, mut above) = (self.search(rank)?, 0, None);
        (self.values)(&mut |values| {
            for value in values {
                match (self.by)(value, &at) {
                    Ordering::Greater => above = above.into_iter().chain([*value]).min_by(&self.by),
                    _ => up_to += 1,
                }
            }
        });
        Some((at, if up_to > rank + 1 { Some(at) } else { above }))
    }

    fn search(&mut self, rank: usize) -> Option<T> {
        // The value is known to lie strictly within `known`, and is only likely to lie within `tried`.
        let (count, mut known, mut tried): (_, Bounds<T>, Bounds<T>) =
            (self.count(), [None; 2], [None; 2]);
        // The count changes only if the values could not be read.
        while self.count() == count && rank < count {
            let Survey { counts: [below, at_low, between, at_high, _], sample, stride } =
                &mut self.survey;
            let start = *below + *at_low;
            (known, tried) = match rank {
                _ if rank < *below => ([known[0], tried[0]], [known[0], tried[0]]),
                _ if rank < start => return tried[0],
                _ if rank < start + *between => {
                    sample.sort_unstable_by(&self.by);
                    let (near, margin) = ((rank - start) / *stride, 2 * sample.len().isqrt());
                    if *stride == 1 {
                        return Some(sample[near]);
                    }
                    let ends = [near.saturating_sub(margin), near + margin];
                    (tried, ends.map(|end| Some(sample[end.min(sample.len() - 1)])))
                }
                _ if rank < start + *between + *at_high => return tried[1],
                _ => ([tried[1], known[1]], [tried[1], known[1]]),
            };
            self.survey = Survey::of(self.values, &self.by, tried);
        }
        None
    }
}

impl<T: Copy> Survey<T> {
    fn of(values: Values<'_, T>, by: impl Fn(&T, &T) -> Ordering, [low, high]: Bounds<T>) -> Self {
        let mut survey = Self { counts: [0; 5], sample: Vec::new(), stride: 1 };
        values(&mut |values| {
            let fits = survey.stride == 1 && survey.sample.len() + values.len() <= SAMPLE;
            if fits && low.is_none() && high.is_none() {
                survey.counts[2] += values.len();
                return survey.sample.extend_from_slice(values);
            }
            for value in values {
                let side =
                    |bound: Option<T>, inside| bound.map_or(inside, |bound| by(value, &bound));
                let part = match side(low, Ordering::Greater) {
                    Ordering::Greater => (3 + side(high, Ordering::Less) as isize) as usize,
                    order => (1 + order as isize) as usize,
                };
                if part == 2 && survey.counts[2] & (survey.stride - 1) == 0 {
                    survey.add_to_sample(*value);
                }
                survey.counts[part] += 1;
            }
        });
        survey
    }

    fn add_to_sample(&mut self, value: T) {
        if self.sample.len() == SAMPLE {
            self.sample = self.sample.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
        self.sample.push(value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_sorting_does_in_values_of_any_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..400 {
            let (count, distinct) = (rng.usize(1..2000), rng.choice([1, 3, 50, u32::MAX]).unwrap());
            // Values with a period mislead a sample that is taken at even steps.
            let period = rng.choice([1, 2, 16]).unwrap();
            let value = |at| u64::from(rng.u32(..distinct)) + (((at % period) as u64) << 32);
            let values = Vec::from_iter((0..count).map(value));
            let mut sorted = values.clone();
            sorted.sort_unstable();
            for rank in [0, rng.usize(..count), count - 1] {
                let mut all = |each: &mut dyn FnMut(&[u64])| values.chunks(7).for_each(each);
                let found = Selection::new(&mut all, u64::cmp).at_and_after(rank);
                assert_eq!(found, Some((sorted[rank], sorted.get(rank + 1).copied())));
            }
        }
    }
}
