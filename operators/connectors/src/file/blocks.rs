//! Reads a file as blocks of whole lines, on a thread of its own because a read can block for ever.

use std::fs::File;
use std::io::{self, Read, Seek};

use gale_tuple::MAX_ROW_BYTES;
use tokio::sync::mpsc::{Receiver, Sender, channel};

const BLOCK_BYTES: usize = 128 << 10;
const BLOCKS_AHEAD: usize = 4;

#[derive(Debug)]
pub enum Block {
    /// Whole lines. The last has its newline unless the file ends there.
    Lines(Vec<u8>),
    /// One line that no tuple could hold. Its `length` is without the newline that it may have.
    LongLine { start: Vec<u8>, length: u64, has_newline: bool },
    /// The file begins again.
    Rewound,
}

pub enum Source {
    File(File),
    Stdin,
}

/// The first pass begins where the file stands. The channel closes at the end of input.
pub fn spawn(source: Source, passes: u64) -> io::Result<Receiver<io::Result<Block>>> {
    let (sender, blocks) = channel(BLOCKS_AHEAD);
    std::thread::Builder::new().name("gale-file".into()).spawn(move || {
        if let Err(error) = read_passes(source, passes, &sender) {
            sender.blocking_send(Err(error)).ok();
        }
    })?;
    Ok(blocks)
}

fn read_passes(source: Source, passes: u64, sender: &Sender<io::Result<Block>>) -> io::Result<()> {
    let mut send =
        |block| sender.blocking_send(Ok(block)).map_err(|_| io::ErrorKind::BrokenPipe.into());
    let Source::File(mut file) = source else {
        return read_blocks(&mut io::stdin().lock(), &mut send);
    };
    for pass in 0..passes {
        if pass > 0 {
            if file.stream_position()? == 0 {
                break;
            }
            file.rewind()?;
            send(Block::Rewound)?;
        }
        read_blocks(&mut file, &mut send)?;
    }
    Ok(())
}

fn read_blocks(
    input: &mut impl Read,
    send: &mut impl FnMut(Block) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; BLOCK_BYTES];
    // The line that has begun, and its length, which is greater once it is too long to keep.
    let (mut partial, mut length) = (Vec::new(), 0u64);
    loop {
        let mut fresh = match input.read(&mut buffer) {
            Ok(0) if partial.is_empty() => return Ok(()),
            Ok(0) if partial.len() > MAX_ROW_BYTES => {
                return send(Block::LongLine { start: partial, length, has_newline: false });
            }
            Ok(0) => return send(Block::Lines(partial)),
            Ok(count) => &buffer[..count],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        if partial.len() > MAX_ROW_BYTES {
            let end = memchr::memchr(b'\n', fresh);
            length += end.unwrap_or(fresh.len()) as u64;
            let Some(end) = end else { continue };
            send(Block::LongLine {
                start: std::mem::take(&mut partial),
                length,
                has_newline: true,
            })?;
            fresh = &fresh[end + 1..];
        }
        if let Some(last) = memchr::memrchr(b'\n', fresh) {
            partial.extend_from_slice(&fresh[..=last]);
            send(Block::Lines(std::mem::take(&mut partial)))?;
            fresh = &fresh[last + 1..];
        }
        partial.extend_from_slice(fresh);
        length = partial.len() as u64;
    }
}
