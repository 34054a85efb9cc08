//! The bytes that Confluent's serializers put before a message: the option `framing`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConfluentFraming {
    /// The connector has no such option.
    Unknown,
    None,
    /// A zero, and four bytes of a schema's id in the registry.
    Confluent,
    /// The same, and the connector can ask the registry for that schema.
    Registry,
}

impl ConfluentFraming {
    pub fn read(options: &mut gale_operator::Options<'_>) -> Self {
        let choices = [("none", Self::None), ("confluent", Self::Confluent)];
        let written = options.choice("framing", &choices).unwrap_or(Self::None);
        if options.has("registry") { Self::Registry } else { written }
    }

    pub fn is_expected(self) -> bool {
        matches!(self, Self::Confluent | Self::Registry)
    }

    /// Returns the message without its framing. A message that has none is left whole, since a
    /// topic keeps what was written before its producers adopted a registry. No text starts with a
    /// zero byte, so if the message `must_be_text`, unexpected framing is recognized and reported.
    #[inline]
    pub fn payload(self, message: &[u8], must_be_text: bool) -> Result<&[u8], String> {
        let Some((&[0, a, b, c, d], rest)) = message.split_first_chunk() else {
            return Ok(message);
        };
        match self {
            Self::Confluent | Self::Registry => Ok(rest),
            Self::None if must_be_text => Err(format!(
                "it starts with the 5 bytes of Confluent's Schema Registry framing, for the schema {}; \
                 `framing: confluent` reads past them, if what follows is text; Avro and Protobuf \
                 need `format` and `registry`",
                u32::from_be_bytes([a, b, c, d])
            )),
            _ => Ok(message),
        }
    }
}
