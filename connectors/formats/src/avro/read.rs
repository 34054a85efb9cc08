//! Turns Avro's binary encoding into Gale's values.

use gale_operator::time;
use gale_tuple::write;
use num_bigint::{BigInt, Sign};

use super::schema::{AvroSchema, Node};
use crate::binary::{CUT_SHORT, Transcoder, array, signed, take};

/// Converting a number to digits takes quadratic time, so a longer one is refused.
const DECIMAL_BYTES: usize = 512;

impl AvroSchema {
    /// Appends the next value. After an error the end of the record is unknown.
    pub(crate) fn read(
        &self,
        node: usize,
        bytes: &mut &[u8],
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        match &self.nodes[node] {
            Node::Null => write::null(&mut to.out),
            Node::Bool => {
                write::bool(&mut to.out, *choose(&[false, true], array::<1>(bytes)?[0].into())?)
            }
            Node::Int | Node::Long => write::int(&mut to.out, signed(bytes)?),
            Node::Float => to.short_float(f32::from_le_bytes(array(bytes)?)),
            Node::Double => write::float(&mut to.out, f64::from_le_bytes(array(bytes)?)),
            Node::Bytes => write::bytes(&mut to.out, sized(bytes)?),
            Node::String => to.string(sized(bytes)?),
            Node::Fixed(size) => write::bytes(&mut to.out, take(bytes, *size)?),
            Node::Enum(symbols) => write::str(&mut to.out, choose(symbols, signed(bytes)?)?),
            Node::Union(branches) => {
                self.read(*choose(branches, signed(bytes)?)?, bytes, depth, to)?
            }
            Node::Time { nanos, is_local } => {
                let micros = micros(signed(bytes)?, *nanos);
                to.time(if *is_local {
                    micros.and_then(|it| time::from_local(it, &to.zone))
                } else {
                    micros
                });
            }
            Node::Decimal { scale, size, .. } => {
                let units = if let Some(size) = size { take(bytes, *size) } else { sized(bytes) }?;
                match decimal(units, *scale) {
                    Ok(digits) => write::decimal(&mut to.out, &digits),
                    Err(error) => to.fail(error),
                }
            }
            Node::Record(members) => {
                let depth = to.descend(depth)?;
                write::map(&mut to.out, members.len());
                for member in members {
                    write::str(&mut to.out, &member.name);
                    self.read(member.node, bytes, depth, to)?;
                }
            }
            collection @ (Node::Array(item) | Node::Map(item)) => {
                let (start, is_map) = (to.out.len(), matches!(collection, Node::Map(_)));
                to.out.push(0);
                let count = each_item(bytes, |bytes| {
                    let depth = to.descend(depth)?;
                    if is_map {
                        to.string(sized(bytes)?);
                    }
                    self.read(*item, bytes, depth, to)
                })?;
                write::patch_length(
                    &mut to.out,
                    start,
                    count,
                    if is_map { write::map } else { write::list },
                );
            }
        }
        Ok(())
    }

    /// Passes over the next value.
    pub(crate) fn skip(
        &self,
        node: usize,
        bytes: &mut &[u8],
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        match &self.nodes[node] {
            Node::Int | Node::Long | Node::Enum(_) | Node::Time { .. } => signed(bytes).map(drop),
            Node::Bytes | Node::String | Node::Decimal { size: None, .. } => sized(bytes).map(drop),
            Node::Float => take(bytes, 4).map(drop),
            Node::Union(branches) => {
                self.skip(*choose(branches, signed(bytes)?)?, bytes, depth, to)
            }
            _ => {
                let (length, error) = (to.out.len(), to.error.take());
                self.read(node, bytes, depth, to)?;
                to.out.truncate(length);
                to.error = error;
                Ok(())
            }
        }
    }
}

/// Calls `item` for each item of an array or a map, and counts them.
pub fn each_item<'a>(
    bytes: &mut &'a [u8],
    mut item: impl FnMut(&mut &'a [u8]) -> Result<(), String>,
) -> Result<usize, String> {
    let mut count = 0;
    loop {
        let block = signed(bytes)?;
        match block {
            0 => return Ok(count),
            // A negative count is followed by the block's size.
            ..0 => drop(signed(bytes)?),
            _ => {}
        }
        (0..block.unsigned_abs()).try_for_each(|_| item(bytes).map(|()| count += 1))?;
    }
}

#[inline]
pub fn sized<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], String> {
    let length = signed(bytes)?.try_into().map_err(|_| CUT_SHORT)?;
    take(bytes, length)
}

#[inline]
fn choose<T>(all: &[T], index: i64) -> Result<&T, String> {
    let chosen = usize::try_from(index).ok().and_then(|index| all.get(index));
    chosen.ok_or_else(|| {
        format!("it picks number {index} of {}, so it was written with another schema", all.len())
    })
}

pub fn micros(count: i64, nanos: i64) -> Option<i64> {
    if nanos >= 1000 {
        count.checked_mul(nanos / 1000)
    } else {
        Some(count.div_euclid(1000 / nanos))
    }
}

pub fn decimal(units: &[u8], scale: u32) -> Result<String, String> {
    if units.len() > DECIMAL_BYTES {
        return Err(format!("a decimal has {} bytes", units.len()));
    }
    let (units, scale) = (BigInt::from_signed_bytes_be(units), scale as usize);
    let mut digits = format!("{:0>width$}", units.magnitude(), width = scale + 1);
    if scale > 0 {
        digits.insert(digits.len() - scale, '.');
    }
    Ok(if units.sign() == Sign::Minus { format!("-{digits}") } else { digits })
}
