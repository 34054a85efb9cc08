//! Turns a message into a row: that of a plain format, or that of one of Debezium's change events.

use gale_formats::{DebeziumDecoder, Decoder, Decoding, Format, SchemaFile};
use gale_operator::changes::{self, log};
use gale_operator::{Options, StreamKind};
use gale_tuple::{Field, Value};

use super::batch::Message;
use super::extras::{self, WithKey};
use crate::connection::Stage;
use crate::registry::RegistryOptions;

pub struct MessageFormat {
    decoding: Decoding,
    is_debezium: bool,
    primary_key: Option<Value>,
    keys: Option<Decoder>,
    pub registry: Option<RegistryOptions>,
}

pub enum MessageDecoder {
    Plain(Box<Decoder>),
    /// The decoders of values and of keys, and a buffer for a key.
    Keyed(Box<[Decoder; 2]>, Vec<u8>),
    Debezium(Box<DebeziumDecoder>),
}

impl MessageFormat {
    pub fn read(options: &mut Options<'_>, stage: Stage) -> Self {
        let format = Format::of_messages_or_changes(options);
        let primary_key = options.typed("primary_key", "", Some).cloned();
        if primary_key.is_some() && format.is_some() {
            let help = "if each message replaces the row of its key, write `changes: { key: [id] }` beside `with`";
            options.refuse("primary_key", "`primary_key` is for `format: debezium`", help);
        }
        let extras = if options.has("key_format") { &extras::WITH_TYPED_KEY } else { &extras::ALL };
        let decoding = Decoding::read(options, format.unwrap_or(Format::Json), extras);
        let decoding = decoding.with_framing(options).with_schema(options);
        let (keys, registry) = (decoding.of_keys(options), RegistryOptions::read(options, stage));
        if format.is_none() && keys.is_some() {
            options.refuse("key_format", "Debezium's keys are JSON", "remove `key_format`");
        }
        Self { decoding, is_debezium: format.is_none(), primary_key, keys, registry }
    }

    fn key(&self, fields: &[Field], options: &mut Options<'_>) -> Option<Vec<usize>> {
        changes::primary_key(self.primary_key.as_ref()?, fields, options)
    }

    /// The fields and the kind of the spout's stream, given its `emits`.
    pub fn describe(
        &self,
        emits: Option<&[Field]>,
        options: &mut Options<'_>,
    ) -> (Option<Vec<Field>>, StreamKind) {
        let fields = self.decoding.fields(emits).map_err(|it| options.add(it)).ok();
        match fields {
            Some(fields) if self.is_debezium => {
                changes::check_table_fields(&fields).into_iter().for_each(|it| options.add(it));
                (Some(log::fields(&fields)), StreamKind::Log(self.key(&fields, options)))
            }
            fields => (fields, StreamKind::Append),
        }
    }

    /// `fields` are those that `describe` gave.
    pub fn decoder(&self, fields: &[Field]) -> MessageDecoder {
        if !self.is_debezium {
            let values = self.decoding.decoder(fields);
            return match self.keys.clone() {
                Some(keys) => MessageDecoder::Keyed([values, keys].into(), Vec::new()),
                None => MessageDecoder::Plain(values.into()),
            };
        }
        let fields = &fields[..fields.len().saturating_sub(log::HIDDEN.len())];
        let key = self.key(fields, &mut Options::new("kafka", &Value::Null));
        MessageDecoder::Debezium(
            DebeziumDecoder::new(&self.decoding, fields, key.as_deref()).into(),
        )
    }
}

impl MessageDecoder {
    /// The id of a schema that [`Self::add_schema`] must be given before this message is decoded.
    #[inline]
    pub fn missing_schema(&self, message: Message<'_>) -> Option<u32> {
        match self {
            Self::Plain(values) => values.missing_schema(message.payload()),
            Self::Keyed(both, _) => both[0]
                .missing_schema(message.payload())
                .or_else(|| both[1].missing_schema(message.key())),
            Self::Debezium(_) => None,
        }
    }

    pub fn add_schema(&mut self, id: u32, files: Result<Vec<SchemaFile>, String>) {
        match self {
            Self::Plain(values) => values.add_schema(id, files),
            Self::Keyed(both, _) => both.iter_mut().for_each(|it| it.add_schema(id, files.clone())),
            Self::Debezium(_) => {}
        }
    }

    /// Appends the message's row, or nothing on an error.
    #[inline]
    pub fn decode(&mut self, message: Message<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Plain(decoder) => decoder.message(message.payload(), &message, out),
            Self::Keyed(both, row) => {
                row.clear();
                // The key's row is a list of one value, whose header is one byte.
                let key = both[1].message(message.key(), &(), row).map(|()| &row[1..]);
                both[0].message(message.payload(), &WithKey(message, key), out)
            }
            Self::Debezium(decoder) => {
                decoder.message((message.key(), message.payload()), message.time(), &message, out)
            }
        }
    }
}
