//! Turns Protobuf's wire format into Gale's values.

use gale_tuple::{Reader, Token, write};
use prost_reflect::Kind;
use smallvec::SmallVec;

use super::schema::{Meaning, Message, Node, ProtobufSchema};
use crate::binary::{Transcoder, array, cause, take, unzigzag, varint};

const OTHER_SCHEMA: &str = "it is not Protobuf, or was written with another schema";

/// Protobuf's wire types.
pub const VARINT: u64 = 0;
pub const FIXED_64: u64 = 1;
pub const SIZED: u64 = 2;
pub const FIXED_32: u64 = 5;

#[derive(Clone, Copy)]
pub enum Wire<'a> {
    Number(u64, u64),
    Bytes(&'a [u8]),
}

/// The last value of each member of a message, and whether there were more.
pub type Found<'a> = SmallVec<[Option<(Wire<'a>, bool)>; 16]>;

pub fn wire_type(node: &Node) -> u64 {
    match node {
        Node::Scalar(Kind::Double | Kind::Fixed64 | Kind::Sfixed64) => FIXED_64,
        Node::Scalar(Kind::Float | Kind::Fixed32 | Kind::Sfixed32) => FIXED_32,
        Node::Scalar(Kind::String | Kind::Bytes) => SIZED,
        Node::Scalar(_) | Node::Enum(_) => VARINT,
        _ => SIZED,
    }
}

#[inline(always)]
fn value<'a>(wire_type: u64, bytes: &mut &'a [u8]) -> Result<Wire<'a>, String> {
    let number = match wire_type {
        VARINT => varint(bytes)?,
        FIXED_64 => u64::from_le_bytes(array(bytes)?),
        FIXED_32 => u32::from_le_bytes(array(bytes)?).into(),
        SIZED => {
            return varint(bytes).and_then(|length| take(bytes, length as usize)).map(Wire::Bytes);
        }
        _ => return Err(OTHER_SCHEMA.into()),
    };
    Ok(Wire::Number(wire_type, number))
}

#[inline]
fn each_field<'a>(
    mut bytes: &'a [u8],
    mut take: impl FnMut(u32, Wire<'a>) -> Result<(), String>,
) -> Result<(), String> {
    while !bytes.is_empty() {
        let tag = varint(&mut bytes)?;
        let number = u32::try_from(tag >> 3).ok().filter(|it| *it > 0).ok_or(OTHER_SCHEMA)?;
        take(number, value(tag & 7, &mut bytes)?)?;
    }
    Ok(())
}

/// The time of a `Timestamp`, if it is within range.
#[inline]
fn micros(bytes: &[u8]) -> Result<Option<i64>, String> {
    let (mut seconds, mut nanos) = (0_i64, 0_i64);
    each_field(bytes, |number, wire| {
        match (number, wire) {
            (1, Wire::Number(VARINT, value)) => seconds = value.cast_signed(),
            (2, Wire::Number(VARINT, value)) => nanos = value.cast_signed(),
            (1 | 2, _) => return Err(OTHER_SCHEMA.into()),
            _ => {}
        }
        Ok(())
    })?;
    Ok(seconds.checked_mul(1_000_000).and_then(|it| it.checked_add(nanos.div_euclid(1000))))
}

pub fn unsigned(number: u64, out: &mut Vec<u8>) {
    match i64::try_from(number) {
        Ok(int) => write::int(out, int),
        Err(_) => write::decimal(out, &number.to_string()),
    }
}

impl Message {
    /// Finds the members in a message's bytes. Fields that the schema lacks are passed over.
    #[inline]
    pub fn find<'a>(&self, bytes: &'a [u8], found: &mut Found<'a>) -> Result<(), String> {
        found.resize(self.tags.len(), None);
        let found = &mut found[..];
        each_field(bytes, |number, wire| {
            let guess = self.by_number.get(number as usize - 1).filter(|it| it.0 == number);
            let search = || {
                self.by_number
                    .binary_search_by_key(&number, |it| it.0)
                    .ok()
                    .map(|at| &self.by_number[at])
            };
            let Some(&(_, index)) = guess.or_else(search) else { return Ok(()) };
            let is_repeated = found[index].is_some();
            if let Some(first) = self.tags[index].oneof {
                let rivals =
                    (first..self.tags.len()).filter(|it| self.tags[*it].oneof == Some(first));
                rivals.for_each(|rival| found[rival] = None);
            }
            found[index] = Some((wire, is_repeated));
            Ok(())
        })
    }
}

impl ProtobufSchema {
    /// Appends the value of the member at `index` of a message with these bytes.
    #[inline]
    pub fn read_member(
        &self,
        (message, bytes, found): (&Message, &[u8], &Found<'_>),
        index: usize,
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        let (member, number) = (&message.members[index], message.tags[index].number);
        let Some((last, is_repeated)) = found[index] else {
            let lacking = || format!("it lacks the required field `{}`", member.name);
            to.has_wide_int |=
                matches!(self.nodes[member.node], Node::Scalar(Kind::Uint64 | Kind::Fixed64));
            return member
                .default
                .as_ref()
                .map(|it| write::raw(&mut to.out, it))
                .ok_or_else(lacking);
        };
        let read = match &self.nodes[member.node] {
            Node::List { item, .. } => self.read_all((*item, false), (bytes, number), depth, to),
            Node::Map { entry } => self.read_all((*entry, true), (bytes, number), depth, to),
            // A message that comes in parts is the merge of them, which is what their bytes say together.
            Node::Message(_) if is_repeated => {
                let mut merged = Vec::new();
                each_field(bytes, |own, wire| {
                    if let (true, Wire::Bytes(part)) = (own == number, wire) {
                        merged.extend_from_slice(part);
                    }
                    Ok(())
                })?;
                self.read(member.node, Wire::Bytes(&merged), depth, to)
            }
            _ => self.read(member.node, last, depth, to),
        };
        read.map_err(|error| format!("field `{}`: {error:.300}", member.name))
    }

    /// Appends all the values of a repeated field as a list, or all its entries as a map.
    fn read_all(
        &self,
        (item, is_map): (usize, bool),
        (bytes, number): (&[u8], u32),
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        let (start, mut count, own_type) = (to.out.len(), 0, wire_type(&self.nodes[item]));
        to.out.push(0);
        let mut add = |wire| {
            count += 1;
            let depth = to.descend(depth)?;
            match (self.record(item), wire) {
                (Some(entry), Wire::Bytes(bytes)) if is_map => {
                    self.read_entry(entry, bytes, depth, to)
                }
                _ if is_map => Err(OTHER_SCHEMA.into()),
                _ => self.read(item, wire, depth, to),
            }
        };
        each_field(bytes, |own, wire| match wire {
            _ if own != number => Ok(()),
            Wire::Bytes(mut packed) if own_type != SIZED => {
                while !packed.is_empty() {
                    add(value(own_type, &mut packed)?)?;
                }
                Ok(())
            }
            _ => add(wire),
        })?;
        write::patch_length(
            &mut to.out,
            start,
            count,
            if is_map { write::map } else { write::list },
        );
        Ok(())
    }

    /// A tuple's maps have only text as keys, so other keys are spelt out.
    fn read_entry(
        &self,
        entry: &Message,
        bytes: &[u8],
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        let (mut found, start) = (Found::new(), to.out.len());
        entry.find(bytes, &mut found)?;
        self.read_member((entry, bytes, &found), 0, depth, to)?;
        let spelt = match Reader::new(&to.out[start..]).token().map_err(cause)? {
            Token::Int(int) => Some(int.to_string()),
            Token::Bool(flag) => Some(flag.to_string()),
            Token::Decimal(digits) => Some(digits.into()),
            _ => None,
        };
        if let Some(key) = spelt {
            to.out.truncate(start);
            write::str(&mut to.out, &key);
        }
        self.read_member((entry, bytes, &found), 1, depth, to)
    }

    pub fn read(
        &self,
        node: usize,
        wire: Wire<'_>,
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        let (node, out) = (&self.nodes[node], &mut to.out);
        match (node, wire) {
            (Node::Scalar(Kind::String), Wire::Bytes(bytes)) => to.string(bytes),
            (Node::Scalar(Kind::Bytes), Wire::Bytes(bytes)) => write::bytes(out, bytes),
            (Node::Message(Message { meaning: Meaning::Timestamp, .. }), Wire::Bytes(bytes)) => {
                to.time(micros(bytes)?)
            }
            (Node::Message(message), Wire::Bytes(bytes)) => {
                return self.read_message(message, bytes, depth, to);
            }
            (Node::Scalar(kind), Wire::Number(found, number)) if found == wire_type(node) => {
                match kind {
                    Kind::Double => write::float(out, f64::from_bits(number)),
                    Kind::Float => to.short_float(f32::from_bits(number as u32)),
                    Kind::Bool => write::bool(out, number != 0),
                    Kind::Int32 | Kind::Sfixed32 => write::int(out, (number as i32).into()),
                    Kind::Int64 | Kind::Sfixed64 => write::int(out, number.cast_signed()),
                    Kind::Sint32 | Kind::Sint64 => write::int(out, unzigzag(number)),
                    _ => {
                        unsigned(number, out);
                        to.has_wide_int |= number.cast_signed() < 0;
                    }
                }
            }
            (Node::Enum(names), Wire::Number(VARINT, number)) => {
                match names.iter().find(|it| it.0 == number as i32) {
                    Some((_, name)) => write::str(out, name),
                    // A later version of the schema has added this one.
                    None => write::str(out, &(number as i32).to_string()),
                }
            }
            _ => return Err(OTHER_SCHEMA.into()),
        }
        Ok(())
    }

    fn read_message(
        &self,
        message: &Message,
        bytes: &[u8],
        depth: usize,
        to: &mut Transcoder,
    ) -> Result<(), String> {
        let (mut found, depth) = (Found::new(), to.descend(depth)?);
        message.find(bytes, &mut found)?;
        let whole = (message, bytes, &found);
        match message.meaning {
            Meaning::Wrapper => self.read_member(whole, 0, depth, to)?,
            // The first member stands for null.
            Meaning::Choice => match found.iter().position(Option::is_some) {
                Some(index @ 1..) => self.read_member(whole, index, depth, to)?,
                _ => write::null(&mut to.out),
            },
            Meaning::Record | Meaning::Timestamp => {
                write::map(&mut to.out, message.members.len());
                for (index, member) in message.members.iter().enumerate() {
                    write::str(&mut to.out, &member.name);
                    self.read_member(whole, index, depth, to)?;
                }
            }
        }
        Ok(())
    }
}
