//! Avro's container files: a header with the schema, and then compressed blocks of records.

use std::io::{self, BufRead, ErrorKind, Read, Write};

use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use gale_operator::units::format_size;

use super::write::put_sized;
use crate::binary::{put_signed, signed};
use crate::decode::record::RecordReader;
use crate::{Decoder, Extras, Format, Schema, SchemaFile};

const MAGIC: &[u8; 4] = b"Obj\x01";

/// The default of `max_decompressed`: the most that one block may hold.
const BLOCK_BYTES: u64 = 256 << 20;

/// The most that one entry of a header may hold, and the most entries.
const ENTRY_BYTES: u64 = 16 << 20;
const ENTRIES: u64 = 1000;

/// The marker that ends each block of a file that Gale writes. A fixed one makes a repeated commit
/// write the same bytes.
const MARKER: [u8; 16] = *b"\x9c\x1eGale\xd3\x07\xb5\x8a\x41\xf0\x6b\x2d\xe9\x74";

pub struct ContainerReader<R> {
    input: R,
    codec: String,
    marker: [u8; 16],
    limit: u64,
    decoder: Decoder,
    records: RecordReader,
    block: Vec<u8>,
    /// How much of `block` has been read, if it has been decompressed.
    offset: Option<usize>,
}

/// A record that could not become a row: its bytes, and why.
pub type Unread = (Vec<u8>, String);

impl<R: BufRead> ContainerReader<R> {
    /// The error is of the kind `UnexpectedEof` whenever more bytes could mend the file.
    pub fn open(mut input: R, decoder: Decoder, limit: Option<u64>) -> io::Result<Self> {
        if exactly(&mut input, 4)? != MAGIC {
            return Err(io::Error::other(
                "it is not an Avro container file, or is compressed as a whole",
            ));
        }
        let (mut text, mut codec, mut entries) = (String::new(), "null".to_owned(), 0);
        loop {
            let count = long(&mut input)?;
            entries = count.unsigned_abs().saturating_add(entries);
            match count {
                _ if entries > ENTRIES => return Err(damaged()),
                0 => break,
                ..0 => drop(long(&mut input)?),
                _ => {}
            }
            for _ in 0..count.unsigned_abs() {
                let (key, value) =
                    (sized(&mut input, ENTRY_BYTES)?, sized(&mut input, ENTRY_BYTES)?);
                match &key[..] {
                    b"avro.schema" => text = String::from_utf8_lossy(&value).into(),
                    b"avro.codec" => codec = String::from_utf8_lossy(&value).into(),
                    _ => {}
                }
            }
        }
        if !["null", "deflate", "snappy", "zstandard"].contains(&&*codec) {
            return Err(io::Error::other(format!(
                "it is compressed with {codec:.40}, and only deflate, snappy and zstandard are read"
            )));
        }
        let schema = Schema::parse(Format::Avro, vec![SchemaFile::alone(text)], None);
        let records = schema
            .and_then(|it| decoder.reader_of(it))
            .map_err(|it| io::Error::other(format!("its schema: {it}")))?;
        let mut marker = [0; 16];
        marker.copy_from_slice(&exactly(&mut input, 16)?);
        let limit = limit.unwrap_or(BLOCK_BYTES);
        Ok(Self { input, codec, marker, limit, decoder, records, block: Vec::new(), offset: None })
    }

    /// Warnings to log about how the file was understood.
    pub fn notes(&self) -> &[String] {
        &self.records.notes
    }

    /// Moves to the next block, and returns how many records it has.
    pub fn next_block(&mut self) -> io::Result<Option<u64>> {
        // A count that is too low would otherwise lose records in silence.
        if self.offset.is_some_and(|it| it < self.block.len()) {
            return Err(damaged());
        }
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let count = long(&mut self.input)?
            .try_into()
            .ok()
            .filter(|it| *it <= self.limit)
            .ok_or_else(damaged)?;
        (self.block, self.offset) = (sized(&mut self.input, self.limit)?, None);
        if count == 0 {
            self.offset = Some(self.decompress().map(|()| 0)?);
        }
        if exactly(&mut self.input, 16)? == self.marker { Ok(Some(count)) } else { Err(damaged()) }
    }

    /// Appends the row of the block's next record, which must exist.
    pub fn next_record(
        &mut self,
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> io::Result<Result<(), Unread>> {
        let start = self.offset.map_or_else(|| self.decompress().map(|()| 0), Ok)?;
        let mut rest = &self.block[start..];
        self.records
            .read(&mut rest)
            .map_err(|cause| io::Error::other(format!("a block is damaged: {cause}")))?;
        let record = &self.block[start..*self.offset.insert(self.block.len() - rest.len())];
        Ok(self
            .records
            .write(&self.decoder.wanted, record, extras, out)
            .map_err(|error| (record.into(), error)))
    }

    fn decompress(&mut self) -> io::Result<()> {
        let (packed, most, mut plain) = (&self.block[..], self.limit.saturating_add(1), Vec::new());
        let read = match &*self.codec {
            "deflate" => DeflateDecoder::new(packed).take(most).read_to_end(&mut plain),
            "zstandard" => zstd::Decoder::new(packed)?.take(most).read_to_end(&mut plain),
            "snappy" => {
                let (packed, sum) = packed.split_last_chunk().ok_or_else(damaged)?;
                if snap::raw::decompress_len(packed)? as u64 > self.limit {
                    return Err(too_large(self.limit));
                }
                plain = snap::raw::Decoder::new().decompress_vec(packed)?;
                let mut crc = flate2::Crc::new();
                crc.update(&plain);
                if crc.sum() == u32::from_be_bytes(*sum) { Ok(plain.len()) } else { Err(damaged()) }
            }
            _ => return Ok(()),
        };
        if read.map_err(|_| damaged())? as u64 > self.limit {
            return Err(too_large(self.limit));
        }
        self.block = plain;
        Ok(())
    }
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged")
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!(
        "a block has over {}; `max_decompressed` raises the limit",
        format_size(limit)
    ))
}

fn exactly(input: &mut impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match input.take(count).read_to_end(&mut bytes)? as u64 == count {
        true => Ok(bytes),
        false => Err(io::Error::new(ErrorKind::UnexpectedEof, "it is not Avro, or is cut short")),
    }
}

fn long(input: &mut impl Read) -> io::Result<i64> {
    let mut bytes = exactly(input, 1)?;
    while bytes.len() < 10 && bytes.last() >= Some(&0x80) {
        bytes.extend(exactly(input, 1)?);
    }
    signed(&mut &bytes[..]).map_err(|_| damaged())
}

fn sized(input: &mut impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let length = u64::try_from(long(input)?).map_err(|_| damaged())?;
    if length > limit { Err(too_large(limit)) } else { exactly(input, length) }
}

/// The start of a file whose records have this schema.
pub fn header(schema: &str) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    put_signed(2, &mut out);
    for text in ["avro.schema", schema, "avro.codec", "deflate"] {
        put_sized(text.as_bytes(), &mut out);
    }
    out.push(0);
    [out, MARKER.into()].concat()
}

/// One block of `count` records, to follow [`header`].
pub fn block(records: &[u8], count: usize) -> io::Result<Vec<u8>> {
    let (mut packer, mut out) = (DeflateEncoder::new(Vec::new(), Default::default()), Vec::new());
    packer.write_all(records)?;
    put_signed(count as i64, &mut out);
    put_sized(&packer.finish()?, &mut out);
    Ok([out, MARKER.into()].concat())
}
