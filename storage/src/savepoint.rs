//! A savepoint file: eight magic bytes, then the record of a [`Savepoint`], then each blob of its
//! checkpoint in the order of the blobs' names, then those of its positions, and then those of each
//! list in turn. The record and each blob are preceded by their length, in eight big-endian bytes.

use std::io::{self, Read, Write};

use bytes::Bytes;
use gale_proto::Savepoint;

use crate::{MAX_BLOB_BYTES, record};

const MAGIC: &[u8; 8] = b"GALESAVE";

/// The version of the file's layout, and of its [`Savepoint`]. Each blob has its own.
/// Version 2 only adds lists.
const VERSION: u16 = 2;

pub fn write_head(file: &mut impl Write, savepoint: &Savepoint) -> io::Result<()> {
    file.write_all(MAGIC)?;
    write_piece(file, &record::encode(VERSION, savepoint))
}

pub fn write_piece(file: &mut impl Write, piece: &[u8]) -> io::Result<()> {
    file.write_all(&(piece.len() as u64).to_be_bytes())?;
    file.write_all(piece)
}

pub fn read_head(file: &mut impl Read) -> io::Result<Savepoint> {
    let mut magic = Vec::new();
    file.take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic != MAGIC {
        return Err(io::Error::other("it is not a file that `gale savepoint` wrote"));
    }
    record::decode(VERSION, &read_piece(file)?).map_err(io::Error::other)
}

pub fn read_piece(file: &mut impl Read) -> io::Result<Bytes> {
    let mut exactly = |length: u64| {
        let mut bytes = Vec::new();
        let found = file.take(length.min(MAX_BLOB_BYTES as u64)).read_to_end(&mut bytes)?;
        (found as u64 == length).then_some(bytes).ok_or_else(|| io::Error::other("it is cut short"))
    };
    let length = exactly(8)?.into_iter().fold(0, |length, byte| length << 8 | u64::from(byte));
    exactly(length).map(Bytes::from)
}
