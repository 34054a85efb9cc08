//! Turns Gale's values into Avro's binary encoding.

use gale_operator::{suggest, time};
use gale_tuple::{Reader, Token, Type};
use jiff::tz::{Offset, TimeZone};
use num_bigint::BigInt;

use super::schema::{AvroSchema, Node};
use crate::binary::{self, cause, integer, mismatch, put_signed};
use crate::schema::{Member, values_by_member};

impl AvroSchema {
    /// Appends a record. `value_of` gives the value of the member with an index, if there is one.
    pub(crate) fn write_record<'a>(
        &self,
        members: &[Member],
        value_of: impl Fn(usize) -> Option<&'a [u8]>,
        zone: &TimeZone,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        members.iter().enumerate().try_for_each(|(index, member)| {
            let value = value_of(index).or(member.default.as_deref()).unwrap_or(b"\xc0");
            self.write(member.node, value, zone, out)
                .map_err(|error| format!("field `{}`: {error}", member.name))
        })
    }

    /// Appends one value, or a part of it on an error.
    pub(crate) fn write(
        &self,
        node: usize,
        value: &[u8],
        zone: &TimeZone,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut reader = Reader::new(value);
        match (&self.nodes[node], reader.token().map_err(cause)?) {
            (Node::Union(branches), token) => {
                return self.write_union(branches, (token, value), zone, out);
            }
            (Node::Null, Token::Null) => {}
            (_, Token::Null) => return Err("it is null, which the schema does not allow".into()),
            (Node::Bool, Token::Bool(flag)) => out.push(flag.into()),
            (Node::Int, token) => {
                put_signed(integer(token, i32::MIN.into()..=i32::MAX.into())? as i64, out)
            }
            (Node::Long, token) => {
                put_signed(integer(token, i64::MIN.into()..=i64::MAX.into())? as i64, out)
            }
            (Node::Float, token) => out.extend(binary::short_float(token)?.to_le_bytes()),
            (Node::Double, token) => out.extend(binary::float(token)?.to_le_bytes()),
            (Node::String | Node::Bytes, Token::Str(bytes))
            | (Node::Bytes, Token::Bytes(bytes)) => put_sized(bytes, out),
            (Node::String, Token::Decimal(digits)) => put_sized(digits.as_bytes(), out),
            (Node::String, Token::Time(at)) => {
                put_sized(time::format(at.0).to_string().as_bytes(), out)
            }
            (Node::Fixed(size), Token::Bytes(bytes)) if bytes.len() == *size => out.extend(bytes),
            (Node::Fixed(size), _) => return Err(format!("expected exactly {size} bytes")),
            (Node::Enum(symbols), Token::Str(text)) => {
                let text = String::from_utf8_lossy(text);
                let unknown = || {
                    format!("`{text:.100}` is not in its enum; {:.300}", suggest(&text, symbols))
                };
                put_signed(
                    symbols.iter().position(|it| *it == text).ok_or_else(unknown)? as i64,
                    out,
                );
            }
            (Node::Time { nanos, is_local }, Token::Time(at)) => {
                let micros = if *is_local {
                    time::from_civil_at(time::to_civil(at.0, zone).1, Offset::UTC)
                } else {
                    at.0
                };
                let count = (i128::from(micros) * 1000).div_euclid((*nanos).into());
                put_signed(count.try_into().map_err(|_| "the time is out of range")?, out);
            }
            (Node::Decimal { precision, scale, size }, token) => {
                let digits = match token {
                    Token::Decimal(digits) => digits.into(),
                    Token::Int(int) => int.to_string(),
                    Token::Float(float) => float.to_string(),
                    _ => return Err(mismatch(token, Type::Decimal)),
                };
                let limit = 10_u128.checked_pow(*precision).unwrap_or(u128::MAX);
                let units = binary::units(&digits, *scale).filter(|it| it.unsigned_abs() < limit);
                let misfit = || {
                    format!(
                        "{digits:.80} does not fit {precision} digits with {scale} after the point"
                    )
                };
                let units = units.ok_or_else(misfit)?;
                let bytes = BigInt::from(units).to_signed_bytes_be();
                match size {
                    None => put_sized(&bytes, out),
                    Some(size) => {
                        let padding = size.checked_sub(bytes.len()).ok_or_else(misfit)?;
                        out.extend(
                            std::iter::repeat_n(if units < 0 { 0xff } else { 0 }, padding)
                                .chain(bytes),
                        );
                    }
                }
            }
            (Node::Record(members), Token::Map(count)) => {
                let values = values_by_member(members, reader, count)?;
                self.write_record(members, |index| values[index], zone, out)?;
            }
            (Node::Array(item), Token::List(count)) | (Node::Map(item), Token::Map(count)) => {
                if count > 0 {
                    put_signed(count as i64, out);
                }
                for _ in 0..count {
                    if matches!(self.nodes[node], Node::Map(_)) {
                        put_sized(reader.read::<&str>().map_err(cause)?.as_bytes(), out);
                    }
                    self.write(*item, reader.skip().map_err(cause)?, zone, out)?;
                }
                out.push(0);
            }
            (_, token) => return Err(mismatch(token, self.holds(node))),
        }
        Ok(())
    }

    /// Takes the first branch of the value's own type that fits, and otherwise the first that fits.
    fn write_union(
        &self,
        branches: &[usize],
        (token, value): (Token<'_>, &[u8]),
        zone: &TimeZone,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let is_own = |node: usize| match &self.nodes[node] {
            Node::Null => token.type_of().is_none(),
            // A double beside it would keep more of a float.
            Node::Float => false,
            _ => token.type_of() == Some(self.holds(node)),
        };
        let (start, mut first_error) = (out.len(), None);
        for wants_own in [true, false] {
            for (index, &branch) in
                branches.iter().enumerate().filter(|it| is_own(*it.1) == wants_own)
            {
                put_signed(index as i64, out);
                let Err(error) = self.write(branch, value, zone, out) else { return Ok(()) };
                out.truncate(start);
                if self.nodes[branch] != Node::Null {
                    first_error.get_or_insert(error);
                }
            }
        }
        Err(first_error.unwrap_or_else(|| "expected null".into()))
    }
}

pub fn put_sized(bytes: &[u8], out: &mut Vec<u8>) {
    put_signed(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}
