//! Finds the picked values of a JSON record in one pass, and leaves them as text.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::flat;
use super::lax::mask_bare_floats;
use super::read::bad_json;
use crate::pick::{OutputField, Source, Step};

#[derive(Clone, Debug)]
pub struct JsonPicker {
    root: Node,
    /// For each field, the range of its value in the last record. The range is empty if the record
    /// lacks the field.
    found: Vec<Range<usize>>,
    misses: u8,
    has_had_record: bool,
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// The fields that take this value.
    fields: Vec<usize>,
    below: Vec<(Step, Node)>,
}

impl JsonPicker {
    pub fn new(wanted: &[OutputField]) -> Self {
        let mut root = Node::default();
        for (field, wanted) in wanted.iter().enumerate() {
            let Source::Record(steps) = &wanted.source else { continue };
            let node = steps.iter().fold(&mut root, |node, step| {
                let at =
                    node.below.iter().position(|(known, _)| known == step).unwrap_or_else(|| {
                        node.below.push((step.clone(), Node::default()));
                        node.below.len() - 1
                    });
                &mut node.below[at].1
            });
            node.fields.push(field);
        }
        Self { root, found: vec![0..0; wanted.len()], misses: 0, has_had_record: false }
    }

    #[inline]
    pub fn find(&mut self, record: &str) -> Result<(), String> {
        // After a record that is not flat, the fast path is tried only on every 16th record.
        if self.misses > 0 || self.find_flat(record).is_none() {
            self.misses = (self.misses + 1) % 16;
            self.find_any(record)?;
        }
        if !std::mem::replace(&mut self.has_had_record, true) {
            self.warn_if_unrelated(record);
        }
        Ok(())
    }

    /// Whether fields are picked from records, and the last record had none of them.
    #[inline]
    pub fn found_nothing(&self) -> bool {
        self.found.iter().all(Range::is_empty) && !self.root.below.is_empty()
    }

    /// Refuses an object that only wraps a list of the records, as an API's response often does.
    /// The object would become one tuple of nulls, and its records would be lost.
    #[cold]
    pub fn refuse_wrapper(&self, record: &str) -> Result<(), String> {
        let holds_records = |json: &RawValue| {
            let (items, mut picker) = (Vec::<&RawValue>::deserialize(json), self.clone());
            let first = items.ok().and_then(|items| items.first().copied());
            first.is_some_and(|it| picker.find_any(it.get()).is_ok() && !picker.found_nothing())
        };
        let entries: BTreeMap<String, &RawValue> = serde_json::from_str(record).unwrap_or_default();
        match entries.iter().find(|(_, json)| holds_records(json)) {
            Some((key, _)) => Err(format!(
                "the fields under `emits` are not in this object, but in the items of its list `{key:.80}`; emit that list, and `flatten` it"
            )),
            None => Ok(()),
        }
    }

    /// Warns if the record has none of the fields, as happens when the fields are misspelt.
    #[cold]
    fn warn_if_unrelated(&self, record: &str) {
        if self.found_nothing() && record.contains(':') {
            let start = record.split_whitespace().take(20).collect::<Vec<_>>().join(" ");
            tracing::warn!(
                "the first record has none of the fields under `emits`, so they are null: {:?}",
                format!("{start:.120}")
            );
        }
    }

    #[inline]
    pub(crate) fn find_flat(&mut self, record: &str) -> Option<()> {
        let (Node { fields, below }, found) = (&self.root, &mut self.found);
        if !fields.is_empty() || !matches!(below.first(), Some((Step::Key(_), _))) {
            return None;
        }
        found.fill(0..0);
        flat::entries(record.as_bytes(), |key, value| {
            // Keys are short, so a loop is quicker than a call of `memcmp`.
            let is_key = |step: &Step| matches!(step, Step::Key(name) if name.len() == key.len() && name.bytes().zip(key).all(|(a, b)| a == *b));
            if let Some((_, node)) = below.iter().find(|(step, _)| is_key(step)) {
                node.fields.iter().for_each(|&field| found[field] = value.clone());
            }
        })
    }

    pub(crate) fn find_any(&mut self, record: &str) -> Result<(), String> {
        self.walk(record).or_else(|error| self.walk(&mask_bare_floats(record).ok_or(error)?))?;
        let (opening, expected) = match self.root.below.first() {
            Some((Step::Key(_), _)) => ('{', "object"),
            Some((Step::Index(_), _)) => ('[', "array"),
            None => return Ok(()),
        };
        match record.trim_ascii_start().starts_with(opening) {
            true => Ok(()),
            false => Err(format!("expected a JSON {expected}, found {record:.80}")),
        }
    }

    fn walk(&mut self, record: &str) -> Result<(), String> {
        self.found.fill(0..0);
        let mut json = serde_json::Deserializer::from_str(record);
        let walk = Walk { node: &self.root, base: record.as_ptr().addr(), found: &mut self.found };
        walk.deserialize(&mut json).and_then(|()| json.end()).map_err(bad_json)
    }

    /// The well-formed value of a field, in the record last given to `find`.
    #[inline]
    pub fn get<'a>(&self, record: &'a str, field: usize) -> &'a str {
        record.get(self.found[field].clone()).filter(|json| !json.is_empty()).unwrap_or("null")
    }
}

struct Walk<'a> {
    node: &'a Node,
    /// The address of the record's text.
    base: usize,
    found: &'a mut [Range<usize>],
}

impl Walk<'_> {
    fn down<'b>(&'b mut self, node: &'b Node) -> Walk<'b> {
        Walk { node, base: self.base, found: self.found }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.node.fields.is_empty() {
            return json.deserialize_any(self);
        }
        let text = <&RawValue>::deserialize(json)?.get();
        let start = text.as_ptr().addr() - self.base;
        self.node.fields.iter().for_each(|&field| self.found[field] = start..start + text.len());
        if self.node.below.is_empty() {
            return Ok(());
        }
        serde_json::Deserializer::from_str(text).deserialize_any(self).map_err(Error::custom)
    }
}

/// Defines visits that ignore a scalar, which has no parts to pick.
macro_rules! passes_over {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    passes_over!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(below) = map.next_key_seed(Key(self.node))? {
            match below {
                Some(node) => map.next_value_seed(self.down(node))?,
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        for index in 0.. {
            let item = match self.node.below.iter().find(|(step, _)| *step == Step::Index(index)) {
                Some((_, node)) => items.next_element_seed(self.down(node))?,
                None => items.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// Deserializes an object's key as the child node that the key leads to.
struct Key<'a>(&'a Node);

impl<'de, 'a> DeserializeSeed<'de> for Key<'a> {
    type Value = Option<&'a Node>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_str(self)
    }
}

impl<'a> Visitor<'_> for Key<'a> {
    type Value = Option<&'a Node>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        let is_key = |step: &Step| matches!(step, Step::Key(name) if name == key);
        Ok(self.0.below.iter().find(|(step, _)| is_key(step)).map(|(_, node)| node))
    }
}
