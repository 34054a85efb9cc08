//! Encodes tuples as Kafka messages, in the form in which a checkpoint stores them.

use gale_formats::{Encoding, Writer, json_write};
use gale_operator::units::format_size;
use gale_tuple::abi::Input;
use gale_tuple::{DecodeError, Encode, Reader, Row, Token, write};

/// The options that each name a field, for a part of the message beside its payload and its key.
pub const PARTS: [&str; 2] = ["time", "headers"];

/// The option `key`.
#[derive(Clone, Default)]
pub struct MessageKey {
    pub fields: Vec<String>,
    /// Whether the key is a JSON object of the fields, and not the value of one.
    pub is_object: bool,
    /// Present under `key_format`.
    pub encoding: Option<Encoding>,
}

impl MessageKey {
    /// The inputs, each with only the key's fields.
    pub fn inputs(&self, inputs: &[Input]) -> Vec<Input> {
        let narrowed = |input: &Input| {
            let find = |name: &String| input.fields.iter().find(|it| it.name == *name).cloned();
            Input { fields: self.fields.iter().filter_map(find).collect(), ..input.clone() }
        };
        inputs.iter().map(narrowed).collect()
    }
}

/// The most that the protocol adds to a message, and to each of its headers.
const OVERHEAD: (usize, usize) = (128, 10);

/// The least that the protocol adds to a message, and to each of its headers.
const LEAST_OVERHEAD: (usize, usize) = (68, 2);

/// One Kafka message. Encoded, it is these fields as MessagePack values, one after another, which
/// is a stored format.
#[derive(Debug, PartialEq, Eq)]
pub struct Message<'a> {
    /// `None` for a tombstone.
    pub payload: Option<&'a [u8]>,
    pub key: Option<&'a [u8]>,
    /// Milliseconds since the Unix epoch.
    pub time: Option<i64>,
    pub headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl<'a> Message<'a> {
    pub fn read_all(bytes: &'a [u8]) -> Result<Vec<Self>, DecodeError> {
        let (mut reader, mut all) = (Reader::new(bytes), Vec::new());
        while !reader.rest().is_empty() {
            all.push(Self::read(&mut reader)?);
        }
        Ok(all)
    }

    pub fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let (payload, key, time) = (reader.read()?, reader.read()?, reader.read()?);
        let headers = (0..reader.list()? / 2).map(|_| Ok((reader.read()?, reader.read()?)));
        Ok(Self { payload, key, time, headers: headers.collect::<Result<_, DecodeError>>()? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.payload.encode(out);
        self.key.encode(out);
        self.time.encode(out);
        write::list(out, self.headers.len() * 2);
        for (name, value) in &self.headers {
            name.encode(out);
            value.encode(out);
        }
    }

    /// An upper bound on the bytes that the message takes in a request.
    pub fn size(&self) -> usize {
        self.size_with(OVERHEAD)
    }

    /// A lower bound on the bytes that the message takes in an uncompressed batch of its own.
    pub fn least_size(&self) -> usize {
        self.size_with(LEAST_OVERHEAD)
    }

    fn size_with(&self, (once, per_header): (usize, usize)) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(name, it)| name.len() + length(*it) + per_header);
        once + length(self.payload) + length(self.key) + headers.sum::<usize>()
    }
}

/// Encodes tuples as [`Message`]s.
pub struct MessageEncoder {
    writer: Box<dyn Writer>,
    /// For each input, the indexes of the fields for each of [`PARTS`] and for the option `whole`.
    fields: Vec<[Option<usize>; 3]>,
    key: MessageKey,
    /// For each input, the indexes of the key's fields.
    key_fields: Vec<Vec<usize>>,
    key_writer: Option<Box<dyn Writer>>,
    /// The bytes that go before each value, and before each key.
    pub framings: [Vec<u8>; 2],
    max_bytes: usize,
    payload: Vec<u8>,
}

impl MessageEncoder {
    pub fn new(
        encoding: &Encoding,
        (key, [time, headers]): (MessageKey, [Option<&str>; 2]),
        inputs: &[Input],
        max_bytes: usize,
    ) -> Self {
        let names = [time, headers, encoding.whole()];
        let indexes = |input: &Input| {
            Vec::from_iter(
                key.fields
                    .iter()
                    .filter_map(|name| input.fields.iter().position(|it| it.name == *name)),
            )
        };
        let key_fields = inputs.iter().map(indexes).collect();
        let fields = inputs.iter().map(|input| {
            names.map(|name| input.fields.iter().position(|it| Some(&*it.name) == name))
        });
        Self {
            writer: encoding.writer(inputs),
            fields: fields.collect(),
            key_writer: key.encoding.as_ref().map(|it| it.writer(&key.inputs(inputs))),
            framings: Default::default(),
            key,
            key_fields,
            max_bytes,
            payload: Vec::new(),
        }
    }

    /// Appends one message, or nothing on an error.
    pub fn add(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let start = out.len();
        let added = self.encode(input, row, false, out);
        let added = added.and_then(|()| {
            self.check_size(&Message::read(&mut Reader::new(&out[start..])).map_err(text)?)
        });
        added.inspect_err(|_| out.truncate(start))
    }

    pub fn check_size(&self, message: &Message<'_>) -> Result<(), String> {
        match message.size() {
            size if size <= self.max_bytes => Ok(()),
            size => Err(format!(
                "its message has {size} bytes, and the property `message.max.bytes` allows {}",
                format_size(self.max_bytes as u64)
            )),
        }
    }

    fn write_key(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let fields = &self.key_fields[input];
        if let Some(writer) = &mut self.key_writer {
            let mut key = Vec::new();
            write::list(&mut key, fields.len());
            for &field in fields {
                key.extend_from_slice(row.seek(field).and_then(|mut it| it.skip()).map_err(text)?);
            }
            if key == b"\x91\xc0" {
                return as_bytes(&mut Reader::new(&key[1..]), out);
            }
            self.payload.clone_from(&self.framings[1]);
            writer
                .write_message(input, Row(&key), &mut self.payload)
                .map_err(|why| format!("its key: {why}"))?;
            write::bytes(out, &self.payload);
            return Ok(());
        }
        match fields.first() {
            _ if self.key.is_object => {
                self.payload.clear();
                write::map(&mut self.payload, fields.len());
                for (name, &field) in self.key.fields.iter().zip(fields) {
                    write::str(&mut self.payload, name);
                    self.payload.extend_from_slice(
                        row.seek(field).and_then(|mut it| it.skip()).map_err(text)?,
                    );
                }
                as_bytes(&mut Reader::new(&self.payload), out)
            }
            Some(&field) => as_bytes(&mut row.seek(field).map_err(text)?, out),
            None => as_bytes(&mut Reader::new(b"\xc0"), out),
        }
    }

    /// Appends one message of any size, or a part of it on an error.
    pub fn encode(
        &mut self,
        input: usize,
        row: Row<'_>,
        is_tombstone: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let [time, headers, whole] =
            self.fields[input].map(|field| field.map(|it| row.seek(it).map_err(text)).transpose());
        let is_null = |reader: &Option<Reader<'_>>| {
            reader.is_some_and(|mut it| matches!(it.token(), Ok(Token::Null)))
        };
        if is_tombstone || is_null(&whole?) {
            write::null(out);
        } else {
            self.payload.clone_from(&self.framings[0]);
            self.writer.write_message(input, row, &mut self.payload)?;
            write::bytes(out, &self.payload);
        }
        self.write_key(input, row, out)?;
        match time?.map(|mut it| it.token()).transpose().map_err(text)? {
            None | Some(Token::Null) => write::null(out),
            // To librdkafka a time of 0 means now, and to Kafka a negative time means none.
            Some(Token::Time(time)) if time.0 >= 1000 => write::int(out, time.0 / 1000),
            Some(_) => return Err("the field for `time` must be a time after 1970 began".into()),
        }
        write_headers(headers?, out)
    }
}

fn write_headers(reader: Option<Reader<'_>>, out: &mut Vec<u8>) -> Result<(), String> {
    let mut reader = reader.unwrap_or(Reader::new(b"\xc0"));
    let count = match reader.token().map_err(text)? {
        Token::Null => 0,
        Token::Map(count) => count,
        _ => return Err("the field for `headers` must be a map".into()),
    };
    let mut headers = Vec::new();
    for _ in 0..count {
        let name: &str = reader.read().map_err(text)?;
        let value = reader.skip().map_err(text)?;
        let mut items = Reader::new(value);
        // A list is a header that is repeated, as the spout gives it.
        let Token::List(count) = items.token().map_err(text)? else {
            headers.push((name, value));
            continue;
        };
        for _ in 0..count {
            headers.push((name, items.skip().map_err(text)?));
        }
    }
    write::list(out, headers.len() * 2);
    headers.into_iter().try_for_each(|(name, value)| {
        if name.contains('\0') {
            return Err("a header's name cannot have a NUL in it".into());
        }
        write::str(out, name);
        as_bytes(&mut Reader::new(value), out)
    })
}

/// Writes a key or a header's value: text and bytes as they are, null as absent, and any other
/// value as JSON.
fn as_bytes(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    let value = reader.skip().map_err(text)?;
    match Reader::new(value).token().map_err(text)? {
        Token::Null => write::null(out),
        Token::Str(bytes) | Token::Bytes(bytes) => write::bytes(out, bytes),
        _ => {
            let mut json = Vec::new();
            json_write::value(&mut Reader::new(value), &mut json)?;
            write::bytes(out, &json);
        }
    }
    Ok(())
}

fn text(error: DecodeError) -> String {
    error.to_string()
}
