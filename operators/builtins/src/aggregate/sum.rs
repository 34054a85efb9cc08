//! What `sum` and `avg` keep. Ints, floats and decimals are each added exactly, and meet at the end.

use gale_tuple::decimal::{Fixed, MAX_DIGITS};
use gale_tuple::{Decimal, DecodeError, Encode, EncodeRow, Reader, Token, Type, Value, write};
use num_bigint::BigInt;

use super::exact_sum::ExactSum;

#[derive(Clone, Debug, Default)]
pub struct Sum {
    count: i64,
    ints: i128,
    floats: Option<ExactSum>,
    decimals: Option<Box<Total>>,
}

/// The number `units` / 10^`scale`. A running total may pass 38 digits, so that only the final sum
/// must fit, whatever the order of the values.
#[derive(Clone, Debug, Default)]
struct Total {
    units: BigInt,
    scale: u8,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, value: &[u8]) {
        self.add_times(value, 1);
    }

    /// `sign` is 1, or -1 to take back a value that was added.
    #[inline(always)]
    pub fn add_times(&mut self, value: &[u8], sign: i64) {
        self.count += sign;
        match Reader::new(value).token() {
            Ok(Token::Int(int)) => self.ints += i128::from(int) * i128::from(sign),
            Ok(Token::Decimal(text)) if let Ok(fixed) = Fixed::parse(text) => {
                let units = fixed.units() * i128::from(sign);
                self.decimals.get_or_insert_default().add(units.into(), fixed.scale())
            }
            _ => {
                let float = Reader::new(value).read().unwrap_or(f64::NAN);
                self.floats.get_or_insert_default().add(float * sign as f64)
            }
        }
        if self.count == 0 {
            *self = Self::default();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        (self.count, self.ints) = (self.count + other.count, self.ints + other.ints);
        if let Some(more) = &other.floats {
            self.floats.get_or_insert_default().merge(more);
        }
        if let Some(more) = &other.decimals {
            self.decimals.get_or_insert_default().add(more.units.clone(), more.scale);
        }
    }

    /// The sum, for a field of this type.
    pub fn total(&self, holds: Type) -> Result<Value, String> {
        Ok(match (&self.floats, &self.decimals, i64::try_from(self.ints)) {
            _ if self.count == 0 => Value::Null,
            _ if holds == Type::Decimal => Decimal::from(self.as_fixed()?).into(),
            (None, None, Ok(int)) => int.into(),
            (None, Some(_), _) => self.exact_part().to_decimal().into(),
            _ => self.as_float().into(),
        })
    }

    /// The average, for a field of this type.
    pub fn mean(&self, holds: Type) -> Result<Value, String> {
        Ok(match holds {
            _ if self.count == 0 => Value::Null,
            Type::Decimal => {
                let mean = self.as_fixed()?.checked_div(self.count.into());
                Decimal::from(mean.map_err(|error| error.to_string())?).into()
            }
            _ => (self.as_float() / self.count as f64).into(),
        })
    }

    /// The sum of the ints and the decimals.
    fn exact_part(&self) -> Total {
        let mut total = self.decimals.as_deref().cloned().unwrap_or_default();
        total.add(self.ints.into(), 0);
        total
    }

    fn as_float(&self) -> f64 {
        let mut total = self.floats.clone().unwrap_or_default();
        total.add_int(self.ints);
        self.decimals.iter().for_each(|decimals| total.add(decimals.to_decimal().to_f64()));
        total.round()
    }

    fn as_fixed(&self) -> Result<Fixed, String> {
        let mut total = self.exact_part();
        // A window that was open when its field became a `decimal` has floats too.
        if let Some(float) = self.floats.as_ref().map(ExactSum::round) {
            let fixed = Decimal::from_f64(float).and_then(|it| it.to_fixed().ok());
            let fixed = fixed.ok_or_else(|| {
                format!("its floats add up to {float:e}, which no decimal can hold")
            })?;
            total.add(fixed.units().into(), fixed.scale());
        }
        let (total, count) = (total.to_decimal(), self.count);
        total.to_fixed().map_err(|_| {
            format!("its {count} values add up to {total}, which has more than {MAX_DIGITS} digits")
        })
    }

    /// Writes a stored format. The sum of the decimals comes first, and only if there were any.
    pub fn save(&self, out: &mut Vec<u8>) {
        if let Some(decimals) = &self.decimals {
            decimals.to_decimal().encode(out);
        }
        write::int(out, self.count);
        ((self.ints >> 64) as i64, self.ints as i64, &self.floats).encode_fields(out)
    }

    pub fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (decimals, count) = match reader.token()? {
            Token::Int(count) => (None, count),
            Token::Decimal(text) => {
                (Some(Total::parse(text).ok_or(DecodeError::NotADecimal)?.into()), reader.read()?)
            }
            other => return Err(other.mismatch(Type::Int)),
        };
        let (high, low): (i64, i64) = (reader.read()?, reader.read()?);
        let ints = i128::from(high) << 64 | i128::from(low as u64);
        Ok(Self { count, ints, floats: reader.read()?, decimals })
    }
}

impl Total {
    fn add(&mut self, mut units: BigInt, scale: u8) {
        let shift = 10_u128.pow(scale.abs_diff(self.scale).into());
        if scale > self.scale {
            (self.units, self.scale) = (&self.units * shift, scale);
        } else if scale < self.scale {
            units *= shift;
        }
        self.units += units;
    }

    fn to_decimal(&self) -> Decimal {
        let (scale, sign) =
            (usize::from(self.scale), if self.units < BigInt::ZERO { "-" } else { "" });
        let digits = format!("{:01$}", self.units.magnitude(), scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let point = if scale > 0 { "." } else { "" };
        format!("{sign}{whole}{point}{fraction}").parse().unwrap_or_default()
    }

    /// Reads the text of [`to_decimal`](Self::to_decimal).
    fn parse(text: &str) -> Option<Self> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let scale = fraction.len().try_into().ok().filter(|scale| *scale <= MAX_DIGITS)?;
        Some(Self { units: [whole, fraction].concat().parse().ok()?, scale })
    }
}
