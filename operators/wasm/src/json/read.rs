//! Converts a guest's JSON to MessagePack.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::{DecodeError, MAX_DEPTH, Time, decimal, write};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Bounds the stack, with room for what encloses a value. The depth of rows is checked exactly
/// later.
const DEPTH: usize = MAX_DEPTH + 4;

pub fn one(json: &[u8]) -> Result<Vec<u8>, String> {
    pack(json, Part::Value)
}

/// Converts the values of a JSON array to a sequence of MessagePack values.
pub fn all(json: &[u8]) -> Result<Vec<u8>, String> {
    if json.is_empty() { Ok(Vec::new()) } else { pack(json, Part::Series) }
}

fn pack(json: &[u8], part: Part) -> Result<Vec<u8>, String> {
    let mut out = Vec::with_capacity(json.len());
    let mut parser =
        serde_json::Deserializer::from_str(str::from_utf8(json).map_err(|it| it.to_string())?);
    parser.disable_recursion_limit();
    let packed = Packer { out: &mut out, depth: DEPTH, part }.deserialize(&mut parser);
    packed.and_then(|()| parser.end()).map(|()| out).map_err(|error| error.to_string())
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Value,
    Series,
    /// The list of entries under `$map`. `Entry` is one pair in that list.
    Entries,
    Entry,
}

/// A serde visitor that appends each value as MessagePack.
struct Packer<'o> {
    out: &'o mut Vec<u8>,
    depth: usize,
    part: Part,
}

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Packer<'_> {
    fn inner<E: Error>(&mut self, part: Part) -> Result<Packer<'_>, E> {
        let depth = self.depth.checked_sub((part == Part::Value).into());
        Ok(Packer {
            out: self.out,
            depth: depth.ok_or_else(|| E::custom(DecodeError::TooDeep))?,
            part,
        })
    }

    /// Reserves one byte for a length that is not known yet, which is enough for most lengths.
    fn open(&mut self) -> usize {
        self.out.push(0);
        self.out.len() - 1
    }

    fn unescape<E: Error>(self, name: &str, text: &str) -> Result<(), E> {
        let written = match name {
            "$bytes" => STANDARD.decode(text).ok().map(|bytes| write::bytes(self.out, &bytes)),
            "$time" => text.parse().ok().map(|micros| write::time(self.out, Time(micros))),
            "$int" => text.parse().ok().map(|int| write::int(self.out, int)),
            "$float" => text.parse().ok().map(|float| write::float(self.out, float)),
            "$decimal" => decimal::is_valid(text).then(|| write::decimal(self.out, text)),
            _ => None,
        };
        written.ok_or_else(|| E::custom(format_args!("`{name:.20}` cannot escape `{text:.40}`")))
    }
}

impl<'de> DeserializeSeed<'de> for Packer<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.part == Part::Value {
            json.deserialize_any(self)
        } else {
            json.deserialize_seq(self)
        }
    }
}

impl<'de> Visitor<'de> for Packer<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        write::null(self.out);
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        write::bool(self.out, value);
        Ok(())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        write::int(self.out, value);
        Ok(())
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.visit_i64(value.try_into().map_err(|_| E::custom(DecodeError::IntOutOfRange))?)
    }

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        write::float(self.out, value);
        Ok(())
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        write::str(self.out, value);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let (at, mut len) =
            (matches!(self.part, Part::Value | Part::Entries).then(|| self.open()), 0);
        let each = if self.part == Part::Entries { Part::Entry } else { Part::Value };
        while items.next_element_seed(self.inner(each)?)?.is_some() {
            len += 1;
        }
        match (self.part, at) {
            (Part::Entry, _) if len != 2 => return Err(Error::custom("an entry is not a pair")),
            (Part::Entries, Some(at)) => write::patch_length(self.out, at, len, write::map),
            (_, Some(at)) => write::patch_length(self.out, at, len, write::list),
            (_, None) => {}
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        let mut key = entries.next_key::<Text<'_>>()?;
        // The parser refuses any entry that follows an escape, since none is asked for.
        match key.as_ref().map(|key| &*key.0) {
            Some("$map") => return entries.next_value_seed(self.inner(Part::Entries)?),
            Some(name) if name.starts_with('$') => {
                return self.unescape(name, &entries.next_value::<Text<'_>>()?.0);
            }
            _ => {}
        }
        let (at, mut len) = (self.open(), 0);
        while let Some(Text(name)) = key {
            write::str(self.out, &name);
            entries.next_value_seed(self.inner(Part::Value)?)?;
            (key, len) = (entries.next_key()?, len + 1);
        }
        write::patch_length(self.out, at, len, write::map);
        Ok(())
    }
}
