//! Reads the wanted fields of the records that one schema of Avro or Protobuf describes.

use std::ops::Range;

use gale_operator::{listed, suggest};
use gale_tuple::{MAX_DEPTH, Type, write};

use super::{Decoder, Extras, row};
use crate::Schema;
use crate::binary::Transcoder;
use crate::convert::{convert, follow};
use crate::pick::{OutputField, Source};
use crate::schema::Layout;

/// A row and the record that is picked whole each take one level.
const DEPTH: usize = MAX_DEPTH - 2;

#[derive(Clone, Debug)]
pub struct RecordReader {
    schema: Schema,
    names: Vec<String>,
    /// For each field of the schema, where its value is in the transcoder, if it is wanted.
    spans: Vec<Option<Range<usize>>>,
    origins: Vec<Origin>,
    /// Whether the values that are read are exactly the fields, in order and type, so that a row can
    /// be copied as it is.
    is_as_wanted: bool,
    transcoder: Transcoder,
    pub notes: Vec<String>,
}

/// Where a wanted field's value begins.
#[derive(Clone, Debug)]
enum Origin {
    Field(usize),
    /// The writer's schema lacks the field.
    Default(Vec<u8>),
    Whole,
}

impl Decoder {
    /// Matches the wanted fields by name with those of the schema that records were written with.
    /// The decoder's own schema, if it has one, adds aliases and defaults.
    pub(crate) fn reader_of(&self, schema: Schema) -> Result<RecordReader, String> {
        let (names, mut notes) = (schema.field_names(), Vec::new());
        let own = self.schema.as_ref().and_then(|it| it.members(it.root())).unwrap_or_default();
        let mut spans = vec![None; names.len()];
        let mut origin = |wanted: &OutputField| {
            let Some(name) = wanted.source.column() else {
                if matches!(wanted.source, Source::Record(_)) {
                    spans.fill(Some(0..0));
                }
                return Origin::Whole;
            };
            let member = own.iter().find(|it| it.name == name);
            let mut known_as =
                [name].into_iter().chain(member.iter().flat_map(|it| &it.aliases).map(|it| &**it));
            if let Some(index) = known_as.find_map(|name| names.iter().position(|it| it == name)) {
                spans[index] = Some(0..0);
                return Origin::Field(index);
            }
            Origin::Default(member.and_then(|it| it.default.clone()).unwrap_or_else(|| {
                notes.push(format!(
                    "it has no field `{name}`, so `{}` is null: {:.300}",
                    wanted.name,
                    suggest(name, &names)
                ));
                vec![0xc0]
            }))
        };
        let origins = Vec::from_iter(self.wanted.iter().map(&mut origin));
        let read = (0..spans.len()).filter(|it| spans[*it].is_some());
        let fits = |(index, (wanted, origin)): (usize, (&OutputField, &Origin))| {
            let holds =
                schema.members(schema.root()).map(|members| schema.holds(members[index].node));
            matches!(origin, Origin::Field(own) if *own == index)
                && matches!(&wanted.source, Source::Record(steps) if steps.len() == 1)
                && holds.is_some_and(|holds| [holds, Type::Any].contains(&wanted.holds))
                && wanted.holds != Type::Decimal
        };
        let is_as_wanted = read.clone().count() == origins.len()
            && read.zip(self.wanted.iter().zip(&origins)).all(fits);
        if spans.iter().all(Option::is_none) && !notes.is_empty() {
            return Err(format!(
                "it has none of the fields under `emits`, but {:.300}",
                listed(&names, "and")
            ));
        }
        let zone =
            self.wanted.first().map_or(jiff::tz::TimeZone::UTC, |it| it.times.zone().clone());
        let transcoder = Transcoder {
            out: Vec::new(),
            error: None,
            zone,
            text: self.text.clone(),
            has_wide_int: false,
        };
        Ok(RecordReader { schema, names, spans, origins, is_as_wanted, transcoder, notes })
    }
}

impl RecordReader {
    /// Takes one record off the start of `bytes`. After an error the record's end is unknown.
    #[inline]
    pub fn read(&mut self, bytes: &mut &[u8]) -> Result<(), String> {
        let (to, root) = (&mut self.transcoder, self.schema.root());
        to.out.clear();
        (to.error, to.has_wide_int) = (None, false);
        match &self.schema.layout {
            Layout::Json => return Err("it is not binary".into()),
            Layout::Avro(schema) => {
                let members = schema.members(root);
                for (index, span) in self.spans.iter_mut().enumerate() {
                    let (node, start) = (members.map_or(root, |it| it[index].node), to.out.len());
                    let read = match span {
                        Some(span) => schema
                            .read(node, bytes, DEPTH, to)
                            .map(|()| *span = start..to.out.len()),
                        None => schema.skip(node, bytes, DEPTH, to),
                    };
                    read.map_err(|error| format!("field `{}`: {error}", self.names[index]))?;
                }
            }
            #[cfg(feature = "protobuf")]
            Layout::Protobuf(schema) => {
                let bytes = std::mem::take(bytes);
                let Some(message) = schema.record(root) else {
                    schema.read(root, crate::protobuf::read::Wire::Bytes(bytes), DEPTH, to)?;
                    self.spans[0] = Some(0..to.out.len());
                    return Ok(());
                };
                let mut found = crate::protobuf::read::Found::new();
                message.find(bytes, &mut found)?;
                for (index, span) in self.spans.iter_mut().enumerate() {
                    let (Some(span), start) = (span, to.out.len()) else { continue };
                    schema.read_member((message, bytes, &found), index, DEPTH, to)?;
                    *span = start..to.out.len();
                }
            }
        }
        Ok(())
    }

    /// Appends the row of the record that was last read, or nothing on an error.
    #[inline]
    pub fn write(
        &mut self,
        wanted: &[OutputField],
        record: &[u8],
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        self.transcoder.error.take().map_or(Ok(()), Err)?;
        if self.is_as_wanted && !self.transcoder.has_wide_int {
            write::list(out, wanted.len());
            out.extend_from_slice(&self.transcoder.out);
            return Ok(());
        }
        let start = out.len();
        let written = row(wanted, extras, out, |index, wanted, out| {
            let Source::Record(steps) = &wanted.source else { return Ok(()) };
            let whole;
            let (value, steps) = match &self.origins[index] {
                Origin::Field(field) => (self.value(*field), &steps[1..]),
                Origin::Default(value) => (&value[..], &steps[1..]),
                Origin::Whole if wanted.holds == Type::Bytes && steps.is_empty() => {
                    write::bytes(out, record);
                    return Ok(());
                }
                Origin::Whole => {
                    whole = self.whole();
                    (&whole[..], &steps[..])
                }
            };
            convert(
                follow(value, steps).ok().flatten().unwrap_or(b"\xc0"),
                wanted,
                &self.transcoder.text,
                out,
            )
        });
        written.inspect_err(|_| out.truncate(start))
    }

    #[inline]
    fn value(&self, field: usize) -> &[u8] {
        &self.transcoder.out[self.spans[field].clone().unwrap_or_default()]
    }

    fn whole(&self) -> Vec<u8> {
        if self.schema.members(self.schema.root()).is_none() {
            return self.value(0).into();
        }
        let mut whole = Vec::new();
        write::map(&mut whole, self.names.len());
        for (index, name) in self.names.iter().enumerate() {
            write::str(&mut whole, name);
            whole.extend_from_slice(self.value(index));
        }
        whole
    }
}
