//! Turns Gale's values into Protobuf's wire format.

use gale_operator::{suggest, time};
use gale_tuple::{Reader, Token, Type, write};
use prost_reflect::Kind;

use super::read::{SIZED, VARINT, wire_type};
use super::schema::{Meaning, Message, Node, ProtobufSchema};
use crate::binary::{self, cause, integer, mismatch, put_signed, put_varint};
use crate::schema::values_by_member;

const NULL: &[u8] = b"\xc0";

/// Appends what `body` appends, after its length.
fn sized(
    out: &mut Vec<u8>,
    body: impl FnOnce(&mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    let start = out.len();
    body(out)?;
    let end = out.len();
    put_varint((end - start) as u64, out);
    let added = out.len() - end;
    out[start..].rotate_right(added);
    Ok(())
}

fn put_tag(number: u32, wire_type: u64, out: &mut Vec<u8>) {
    put_varint(u64::from(number) << 3 | wire_type, out);
}

impl ProtobufSchema {
    /// Appends a message's fields. `value_of` gives the value of the member with an index, if there
    /// is one. A null is left out. The bytes are those that Protobuf's own libraries write,
    /// because a key's bytes choose its partition.
    pub fn write_record<'a>(
        &self,
        message: &Message,
        value_of: impl Fn(usize) -> Option<&'a [u8]>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let value_of = |index| value_of(index).filter(|it| *it != NULL);
        for &(_, index) in &message.by_number {
            let (member, tag, start) = (&message.members[index], &message.tags[index], out.len());
            let is_rival = |other: &usize| {
                message.tags[*other].oneof == tag.oneof && value_of(*other).is_some()
            };
            let written = match (
                value_of(index),
                tag.oneof.and_then(|first| (first..index).find(is_rival)),
            ) {
                (None, _) if tag.is_required => Err("it is null, but is required".into()),
                (None, _) => Ok(()),
                (_, Some(rival)) => Err(format!(
                    "`{}` is set too, and they are one `oneof`",
                    message.members[rival].name
                )),
                (Some(value), None) => self.write_field(member.node, tag.number, value, out),
            };
            written.map_err(|error| format!("field `{}`: {error}", member.name))?;
            let mut field = &out[start..];
            if tag.omits_zero
                && binary::varint(&mut field).is_ok()
                && field.iter().all(|it| *it == 0)
            {
                out.truncate(start);
            }
        }
        Ok(())
    }

    fn write_field(
        &self,
        node: usize,
        number: u32,
        value: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let mut reader = Reader::new(value);
        match (&self.nodes[node], reader.token().map_err(cause)?) {
            (Node::List { item, is_packed: true }, Token::List(count @ 1..)) => {
                put_tag(number, SIZED, out);
                sized(out, |out| {
                    (0..count)
                        .try_for_each(|_| self.write(*item, reader.skip().map_err(cause)?, out))
                })
            }
            (Node::List { item, .. }, Token::List(count)) => (0..count).try_for_each(|_| {
                self.write_field(*item, number, reader.skip().map_err(cause)?, out)
            }),
            (Node::Map { entry }, Token::Map(count)) => (0..count).try_for_each(|_| {
                let entry = self.record(*entry).ok_or("its map has no entries")?;
                let key = self.key(entry.members[0].node, reader.read().map_err(cause)?)?;
                let value = reader.skip().map_err(cause)?;
                put_tag(number, SIZED, out);
                sized(out, |out| {
                    self.write_field(entry.members[0].node, 1, &key, out)?;
                    self.write_field(entry.members[1].node, 2, value, out)
                })
            }),
            (own, _) => {
                put_tag(number, wire_type(own), out);
                match wire_type(own) {
                    SIZED => sized(out, |out| self.write(node, value, out)),
                    _ => self.write(node, value, out),
                }
            }
        }
    }

    /// A map's key, from the text that a tuple has for it.
    fn key(&self, node: usize, text: &str) -> Result<Vec<u8>, String> {
        let mut key = Vec::new();
        match (self.holds(node), text) {
            (Type::Bool, "true" | "false") => write::bool(&mut key, text == "true"),
            (Type::Int, _) if let Ok(int) = text.parse::<i128>() => {
                write::decimal(&mut key, &int.to_string())
            }
            (Type::Int, _) => return Err(format!("its key `{text:.100}` is not an int")),
            _ => write::str(&mut key, text),
        }
        Ok(key)
    }

    /// Appends one value with neither its tag nor its length, or a part of it on an error.
    pub fn write(&self, node: usize, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let mut reader = Reader::new(value);
        let token = reader.token().map_err(cause)?;
        let int = |low: i64, high: u64| integer(token, low.into()..=high.into());
        let (short, long) =
            (|| int(i32::MIN.into(), i32::MAX as u64), || int(i64::MIN, i64::MAX as u64));
        match (&self.nodes[node], token) {
            (Node::Scalar(Kind::Double), _) => out.extend(binary::float(token)?.to_le_bytes()),
            (Node::Scalar(Kind::Float), _) => out.extend(binary::short_float(token)?.to_le_bytes()),
            (Node::Scalar(Kind::Int32), _) | (Node::Enum(_), Token::Int(_)) => {
                put_varint(short()? as u64, out)
            }
            (Node::Scalar(Kind::Int64), _) => put_varint(long()? as u64, out),
            (Node::Scalar(Kind::Uint32), _) => put_varint(int(0, u32::MAX.into())? as u64, out),
            (Node::Scalar(Kind::Uint64), _) => put_varint(int(0, u64::MAX)? as u64, out),
            (Node::Scalar(Kind::Sint32), _) => put_signed(short()? as i64, out),
            (Node::Scalar(Kind::Sint64), _) => put_signed(long()? as i64, out),
            (Node::Scalar(Kind::Fixed32), _) => {
                out.extend((int(0, u32::MAX.into())? as u32).to_le_bytes())
            }
            (Node::Scalar(Kind::Fixed64), _) => {
                out.extend((int(0, u64::MAX)? as u64).to_le_bytes())
            }
            (Node::Scalar(Kind::Sfixed32), _) => out.extend((short()? as i32).to_le_bytes()),
            (Node::Scalar(Kind::Sfixed64), _) => out.extend((long()? as i64).to_le_bytes()),
            (Node::Scalar(Kind::Bool), Token::Bool(flag)) => out.push(flag.into()),
            (Node::Scalar(Kind::String | Kind::Bytes), Token::Str(bytes))
            | (Node::Scalar(Kind::Bytes), Token::Bytes(bytes)) => out.extend_from_slice(bytes),
            (Node::Scalar(Kind::String), Token::Decimal(digits)) => out.extend(digits.bytes()),
            (Node::Scalar(Kind::String), Token::Time(at)) => {
                out.extend(time::format(at.0).to_string().bytes())
            }
            (Node::Enum(all), Token::Str(text)) => {
                let text = String::from_utf8_lossy(text);
                let number =
                    all.iter().find(|it| it.1 == text).map(|it| it.0).or(text.parse().ok());
                let help = || suggest(&text, &Vec::from_iter(all.iter().map(|it| &it.1)));
                put_varint(
                    number.ok_or_else(|| {
                        format!("`{text:.100}` is not in its enum; {:.300}", help())
                    })? as u64,
                    out,
                );
            }
            (Node::Message(message), _) => match (message.meaning, token) {
                (Meaning::Record, Token::Map(count)) => {
                    let values = values_by_member(&message.members, reader, count)?;
                    self.write_record(message, |index| values[index], out)?;
                }
                (Meaning::Timestamp, Token::Time(at)) => {
                    for (number, part) in
                        [(1, at.0.div_euclid(1_000_000)), (2, at.0.rem_euclid(1_000_000) * 1000)]
                    {
                        if part != 0 {
                            put_tag(number, VARINT, out);
                            put_varint(part.cast_unsigned(), out);
                        }
                    }
                }
                (Meaning::Wrapper, _) => self.write_record(message, |_| Some(value), out)?,
                (Meaning::Choice, _) => {
                    let (index, value) = match token {
                        Token::Null => (0, &[0][..]),
                        Token::Int(_) | Token::Float(_) | Token::Decimal(_) => (1, value),
                        Token::Bool(_) => (3, value),
                        Token::Map(_) => (4, value),
                        Token::List(_) => (5, value),
                        _ => (2, value),
                    };
                    self.write_field(
                        message.members[index].node,
                        message.tags[index].number,
                        value,
                        out,
                    )?;
                }
                _ => return Err(mismatch(token, self.holds(node))),
            },
            _ => return Err(mismatch(token, self.holds(node))),
        }
        Ok(())
    }
}
