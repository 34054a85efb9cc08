//! Decodes messages of Avro and Protobuf, each by the schema that its framing names or else by the
//! decoder's own.

use std::collections::HashMap;

use super::record::RecordReader;
use super::{Decoder, Extras};
use crate::binary::signed;
use crate::confluent::ConfluentFraming;
use crate::{Format, Schema, SchemaFile};

/// All are forgotten once there are this many, which only stray bytes bring about.
const SCHEMAS: usize = 1000;

/// The most indexes that may lead to a message of Protobuf.
const INDEXES: i64 = 100;

/// The schemas that a decoder has met.
#[derive(Clone, Debug, Default)]
pub struct Schemas {
    /// What the registry has for each id.
    registered: HashMap<u32, Result<Vec<SchemaFile>, String>>,
    /// A reader for each framing, the last one used first.
    readers: Vec<(Vec<u8>, Result<RecordReader, String>)>,
}

impl Decoder {
    /// The id of a schema that [`Self::add_schema`] must be given before this message is decoded.
    #[inline]
    pub fn missing_schema(&self, message: Option<&[u8]>) -> Option<u32> {
        let is_needed = self.framing == ConfluentFraming::Registry && self.format.is_binary();
        let head @ &[0, a, b, c, d] = message.filter(|_| is_needed)?.first_chunk()? else {
            return None;
        };
        let is_last =
            self.schemas.readers.first().is_some_and(|(framing, _)| framing.starts_with(head));
        Some(u32::from_be_bytes([a, b, c, d]))
            .filter(|id| !is_last && !self.schemas.registered.contains_key(id))
    }

    /// `files` are what the registry has under this id, or why it has nothing.
    pub fn add_schema(&mut self, id: u32, files: Result<Vec<SchemaFile>, String>) {
        if self.schemas.registered.len() >= SCHEMAS {
            self.schemas = Schemas::default();
        }
        self.schemas.registered.insert(id, files);
    }

    #[inline]
    pub(super) fn binary(
        &mut self,
        message: &[u8],
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let is_last = |framing: &[u8]| {
            message.starts_with(framing) && (!framing.is_empty() || !self.framing.is_expected())
        };
        if !self.schemas.readers.first().is_some_and(|(framing, _)| is_last(framing)) {
            self.choose_reader(message)?;
        }
        let (framing, reader) = &mut self.schemas.readers[0];
        let (reader, record) =
            (reader.as_mut().map_err(|why| why.clone())?, &message[framing.len()..]);
        let mut rest = record;
        let read = reader.read(&mut rest).and_then(|()| match rest.len() {
            0 => Ok(()),
            left => Err(format!(
                "{left} bytes follow its last field, so it was written with another schema"
            )),
        });
        read.map_err(|error| match message {
            [0, _, _, _, _, ..] if framing.is_empty() => {
                format!("{error}; if it has a Schema Registry's framing, set `registry`")
            }
            [b'O', b'b', b'j', 1, ..] => {
                format!("{error}; it is a whole container file, and not one record")
            }
            _ => error,
        })?;
        reader.write(&self.wanted, record, extras, out)
    }

    /// Moves the reader for this message to the front.
    fn choose_reader(&mut self, message: &[u8]) -> Result<(), String> {
        let (mut rest, mut id, mut indexes) = (message, None, Vec::new());
        if self.framing.is_expected() {
            let Some((&[0, a, b, c, d], after)) = message.split_first_chunk() else {
                return Err("it lacks the 5 bytes of a Schema Registry's framing".into());
            };
            (rest, id) = (after, Some(u32::from_be_bytes([a, b, c, d])));
            if self.format == Format::Protobuf {
                indexes = match signed(&mut rest)? {
                    0 => vec![0],
                    count @ 1..=INDEXES => (0..count)
                        .map(|_| Ok(signed(&mut rest)? as usize))
                        .collect::<Result<_, String>>()?,
                    _ => return Err("its framing lacks the indexes of a Protobuf message".into()),
                };
            }
        }
        let framing = &message[..message.len() - rest.len()];
        let index =
            self.schemas.readers.iter().position(|it| it.0 == framing).unwrap_or_else(|| {
                let name =
                    id.map_or("its schema".into(), |id| format!("the schema that has the id {id}"));
                let reader = self.schema_of(id, &indexes).and_then(|schema| self.reader_of(schema));
                reader
                    .iter()
                    .flat_map(|it| &it.notes)
                    .for_each(|note| tracing::warn!("{name}: {note}"));
                self.schemas.readers.truncate(SCHEMAS);
                self.schemas
                    .readers
                    .push((framing.into(), reader.map_err(|why| format!("{name}: {why}"))));
                self.schemas.readers.len() - 1
            });
        self.schemas.readers.swap(0, index);
        Ok(())
    }

    fn schema_of(&self, id: Option<u32>, indexes: &[usize]) -> Result<Schema, String> {
        let registered = id
            .and_then(|id| self.schemas.registered.get(&id))
            .map(|it| it.as_deref().map_err(Clone::clone));
        // Protobuf matches fields by number, so the decoder's own schema finds a field that has been
        // renamed. It would also find fields in a message of quite another type.
        #[cfg(feature = "protobuf")]
        if let Some(own @ Schema { layout: crate::schema::Layout::Protobuf(layout), .. }) =
            &self.schema
        {
            if id.is_some() {
                layout.check_type(registered.transpose()?, indexes)?;
            }
            return Ok(own.clone());
        }
        match registered {
            Some(files) => Schema::registered(self.format, files?, indexes),
            None => self.schema.clone().ok_or_else(|| "there is none".into()),
        }
    }
}
