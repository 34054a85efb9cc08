//! Sums of floats with no rounding until the end, so that the order of adding cannot show.
//!
//! The method is from Shewchuk, "Adaptive Precision Floating-Point Arithmetic" (1997).

use gale_tuple::{Decode, DecodeError, Encode, Reader, write};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
pub struct ExactSum {
    /// Floats whose bits do not overlap, smallest first. A part that is not finite is the only
    /// part.
    parts: SmallVec<[f64; 3]>,
}

impl ExactSum {
    #[inline]
    pub fn add(&mut self, mut number: f64) {
        let (parts, mut kept) = (self.parts.as_mut_slice(), 0);
        for index in 0..parts.len() {
            let error;
            (number, error) = two_sum(number, parts[index]);
            parts[kept] = error;
            kept += usize::from(error != 0.0);
        }
        self.parts.truncate(if number.is_finite() { kept } else { 0 });
        if number != 0.0 {
            self.parts.push(number);
        }
    }

    pub fn add_int(&mut self, mut int: i128) {
        while int != 0 {
            self.add(int as f64);
            int -= int as f64 as i128;
        }
    }

    pub fn add_product(&mut self, a: f64, b: f64) {
        self.add(a * b);
        if (a * b).is_finite() {
            self.add(a.mul_add(b, -(a * b)));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.parts().for_each(|part| self.add(part));
    }

    pub fn parts(&self) -> impl Iterator<Item = f64> {
        self.parts.iter().copied()
    }

    /// The nearest float.
    pub fn round(&self) -> f64 {
        let (mut sum, mut parts) = (0.0, self.parts.iter().rev());
        while let Some(&part) = parts.next() {
            let error;
            (sum, error) = two_sum(sum, part);
            if error == 0.0 {
                continue;
            }
            // What looked like a tie is not one if the remaining parts pull the same way.
            let is_pulled = parts.next().is_some_and(|rest| (*rest < 0.0) == (error < 0.0));
            let other = sum + 2.0 * error;
            return if is_pulled && other - sum == 2.0 * error { other } else { sum };
        }
        sum
    }
}

/// The rounded sum, and what the rounding lost.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

impl Encode for ExactSum {
    fn encode(&self, out: &mut Vec<u8>) {
        write::list(out, self.parts.len());
        self.parts().for_each(|part| write::float(out, part));
    }
}

impl Decode<'_> for ExactSum {
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { parts: SmallVec::from_slice(&reader.read::<Vec<f64>>()?) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(numbers: &[f64]) -> f64 {
        let mut sum = ExactSum::default();
        numbers.iter().for_each(|number| sum.add(*number));
        sum.round()
    }

    #[test]
    fn a_sum_is_the_nearest_float_to_the_true_one_in_any_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bits = rng.choice([1, 2, 52]).unwrap();
            let ints: Vec<i128> =
                (0..rng.u8(..9)).map(|_| rng.i128(-1 << bits..1 << bits) << rng.u8(..70)).collect();
            let mut floats: Vec<f64> = ints.iter().map(|int| *int as f64).collect();
            rng.shuffle(&mut floats);
            assert_eq!(sum(&floats), ints.iter().sum::<i128>() as f64, "{floats:?}");
        }
    }

    #[test]
    fn what_is_not_finite_stays_so() {
        assert_eq!(sum(&[0.1, 1e20, f64::INFINITY, 3.0]), f64::INFINITY);
        assert!(sum(&[f64::INFINITY, 1.0, f64::NEG_INFINITY]).is_nan());
        assert!(sum(&[f64::NAN, 1.0]).is_nan());
    }
}
