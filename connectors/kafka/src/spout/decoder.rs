//! Turns a message into a row: that of a plain format, or that of one of Debezium's change events.

use gale_formats::{DebeziumDecoder, Decoder, Decoding, Format};
use gale_operator::changes::{self, log};
use gale_operator::{Options, StreamKind};
use gale_tuple::{Field, Value};

use super::batch::Message;
use super::extras;

pub struct MessageFormat {
    decoding: Decoding,
    is_debezium: bool,
    primary_key: Option<Value>,
}

pub enum MessageDecoder {
    Plain(Box<Decoder>),
    Debezium(Box<DebeziumDecoder>),
}

impl MessageFormat {
    pub fn read(options: &mut Options<'_>) -> Self {
        let format = Format::of_messages_or_changes(options);
        let primary_key = options.typed("primary_key", "", Some).cloned();
        if primary_key.is_some() && format.is_some() {
            let help = "if each message replaces the row of its key, write `changes: { key: [id] }` beside `with`";
            options.refuse("primary_key", "`primary_key` is for `format: debezium`", help);
        }
        let decoding = Decoding::read(options, format.unwrap_or(Format::Json), &extras::ALL)
            .with_framing(options);
        Self { decoding, is_debezium: format.is_none(), primary_key }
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
            return MessageDecoder::Plain(self.decoding.decoder(fields).into());
        }
        let fields = &fields[..fields.len().saturating_sub(log::HIDDEN.len())];
        let key = self.key(fields, &mut Options::new("kafka", &Value::Null));
        MessageDecoder::Debezium(
            DebeziumDecoder::new(&self.decoding, fields, key.as_deref()).into(),
        )
    }
}

impl MessageDecoder {
    /// Appends the message's row, or nothing on an error.
    #[inline]
    pub fn decode(&mut self, message: Message<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Plain(decoder) => decoder.message(message.payload(), &message, out),
            Self::Debezium(decoder) => {
                decoder.message((message.key(), message.payload()), message.time(), &message, out)
            }
        }
    }
}
