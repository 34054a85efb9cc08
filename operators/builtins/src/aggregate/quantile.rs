//! Exact quantiles, which lie on the line between the two nearest values.

use std::cmp::Ordering;

use gale_tuple::decimal::Fixed;
use gale_tuple::{Decimal, DecimalError};

use super::order;
use super::selection::{Selection, Values};

pub fn of_floats(numbers: Values<'_, f64>, share: f64) -> Option<f64> {
    let numbers = Selection::new(numbers, |a: &f64, b: &f64| order::floats(*a, *b));
    let rank = numbers.count().checked_sub(1)? as f64 * share;
    let (low, high) = numbers.at_and_after(rank as usize)?;
    let high = high.filter(|high| rank.fract() > 0.0 && *high != low);
    Some(high.map_or(low, |high| low * (1.0 - rank.fract()) + high * rank.fract()))
}

pub fn of_decimals(
    numbers: Values<'_, Fixed>,
    share: f64,
) -> Result<Option<Decimal>, DecimalError> {
    let numbers = Selection::new(numbers, by_value);
    let Some(last) = numbers.count().checked_sub(1) else { return Ok(None) };
    let share = Decimal::from_f64(share).ok_or(DecimalError::NotANumber)?.to_fixed()?;
    let rank = share.checked_mul((last as i64).into())?;
    let (below, past) = (whole_part(rank), rank.checked_rem(1.into())?);
    let Some((low, high)) = numbers.at_and_after(below as usize) else { return Ok(None) };
    let Some(high) = high.filter(|_| past.units() > 0) else { return Ok(Some(low.into())) };
    let between = low.checked_add(high.checked_sub(low)?.checked_mul(past)?)?;
    Ok(Some(between.trimmed(low.scale().max(high.scale())).into()))
}

fn whole_part(number: Fixed) -> i128 {
    number.units() / 10_i128.pow(number.scale().into())
}

/// Equal values go by their scale, so that the order in which they came cannot show.
fn by_value(a: &Fixed, b: &Fixed) -> Ordering {
    let scale = a.scale().max(b.scale());
    let fraction = |number: &Fixed| {
        let units = number.units() % 10_i128.pow(number.scale().into());
        units * 10_i128.pow((scale - number.scale()).into())
    };
    let parts = |number: &Fixed| (whole_part(*number), fraction(number), number.scale());
    parts(a).cmp(&parts(b))
}
