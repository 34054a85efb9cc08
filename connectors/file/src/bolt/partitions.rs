//! Stages rows by partition, and writes each partition of a piece as one file.

use std::collections::BTreeMap;
use std::io::{self, Write};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use gale_formats::{Format, Writer, avro};
use gale_operator::{Committer, Fault, Gate, Refusals, Stamp, all_fields, async_trait};
use gale_tuple::abi::Input;
use gale_tuple::{Row, Value};

use super::partition_path::PartitionPath;
use super::whole_files::{Piece, Staging};
use crate::store::{S3Options, Store, off_thread};

/// A piece has its `root`, `server`, `name`, `extensions`, `format`, `header` and `fields`. Under `files` it
/// has each partition's path, number of records and records.
const KIND: &str = "gale.files";
const VERSION: i64 = 1;

/// A partition counts as this much beside its records, so the bound on a piece's size also bounds
/// how many partitions are open.
const PARTITION_BYTES: usize = 2048;

/// How many files are written at a time.
const WRITES: usize = 8;

pub struct Partitions {
    pub path: PartitionPath,
    pub inputs: Vec<Input>,
    pub format: Format,
    pub writer: Box<dyn Writer>,
    /// What each file begins with.
    pub header: Vec<u8>,
    pub committer: PartitionCommitter,
    pub open: OpenPartitions,
}

#[derive(Default)]
pub struct OpenPartitions {
    files: BTreeMap<String, (i64, Vec<u8>)>,
    bytes: usize,
    /// Buffers for one tuple's path and record.
    path: String,
    record: Vec<u8>,
}

#[derive(Clone)]
pub struct PartitionCommitter {
    pub store: Store,
    pub s3: S3Options,
    pub gate: Gate,
    pub is_checked: bool,
}

impl Staging for Partitions {
    const KEEPS_ORDER: bool = false;

    fn add(&mut self, input: usize, row: Row<'_>, _: Option<&Stamp>) -> Result<(), String> {
        let OpenPartitions { files, bytes, path, record } = &mut self.open;
        path.clear();
        record.clear();
        self.path.render((row, &self.inputs[input].fields), path)?;
        self.writer.write(input, row, record)?;
        let (count, records) = match files.get_mut(path.as_str()) {
            Some(file) => file,
            None => {
                *bytes += PARTITION_BYTES + path.len();
                files.entry(path.clone()).or_default()
            }
        };
        records.extend_from_slice(record);
        (*count, *bytes) = (*count + 1, *bytes + record.len());
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.open.bytes
    }

    fn take(&mut self, name: String) -> Piece {
        let files = std::mem::take(&mut self.open).files.into_iter();
        let files = files.map(|(path, (count, records))| {
            Value::List(vec![path.into(), count.into(), Value::Bytes(records)])
        });
        Piece(Value::map([
            (KIND, VERSION.into()),
            ("root", self.path.root.as_str().into()),
            ("server", self.committer.store.server().into()),
            ("name", name.into()),
            ("extensions", self.path.extensions.as_str().into()),
            ("format", self.format.name().into()),
            ("header", Value::Bytes(self.header.clone())),
            ("fields", Piece::save_fields(&all_fields(&self.inputs))),
            ("files", Value::List(files.collect())),
        ]))
    }

    fn committer(&self) -> Box<dyn Committer> {
        Box::new(self.committer.clone())
    }
}

#[async_trait]
impl Committer for PartitionCommitter {
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if let (Store::Bucket(bucket), false) = (&self.store, self.is_checked) {
            bucket.check().await?;
        }
        self.is_checked = true;
        Ok(())
    }

    async fn commit(&mut self, staged: Bytes) -> Result<Refusals, Fault> {
        let piece = std::sync::Arc::new(Piece::decode(&staged, KIND, VERSION)?);
        let other = piece.other_store(&self.store, (&self.s3, &self.gate)).await?;
        let store = other.as_ref().unwrap_or(&self.store);
        let count = piece.0.get("files").and_then(Value::as_list).ok_or_else(Piece::damaged)?.len();
        let write = |index| {
            let piece = piece.clone();
            async move {
                let (name, bytes) = off_thread(move || file_of(&piece, index)).await?;
                store.put_new(&name, bytes.into()).await.map(drop)
            }
        };
        stream::iter(0..count).map(write).buffer_unordered(WRITES).try_collect::<()>().await?;
        Ok(Refusals::default())
    }
}

/// The name and the contents of one file of a piece.
fn file_of(piece: &Piece, index: usize) -> Result<(String, Vec<u8>), Fault> {
    let file = piece.0.get("files").and_then(|it| it.as_list()?.get(index)?.as_list());
    let (
        Some([Value::String(path), Value::Int(count), Value::Bytes(records)]),
        Some(Value::Bytes(header)),
    ) = (file, piece.0.get("header"))
    else {
        return Err(Piece::damaged());
    };
    let (extensions, format) = (piece.text("extensions")?, piece.text("format")?);
    let name = format!("{path}-{}{extensions}", piece.text("name")?);
    let bytes = match format {
        #[cfg(feature = "parquet")]
        "parquet" => super::parquet::of_lines(
            gale_formats::parquet::ParquetWriter::of_fields(piece.fields()?, None),
            records,
        ),
        #[cfg(not(feature = "parquet"))]
        "parquet" => Err(io::Error::other(crate::NO_PARQUET)),
        "avro" => avro::container::block(records, *count as usize)
            .map(|block| [&header[..], &block].concat()),
        _ => compressed(&extensions.to_lowercase(), [header, records]),
    };
    bytes
        .map(|bytes| (name.clone(), bytes))
        .map_err(|error| Fault::Fatal(format!("cannot write {name}: {error}")))
}

fn compressed(extensions: &str, parts: [&Vec<u8>; 2]) -> io::Result<Vec<u8>> {
    if extensions.ends_with(".gz") {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        parts.iter().try_for_each(|part| packer.write_all(part)).and_then(|()| packer.finish())
    } else if crate::uncompressed(extensions) != extensions {
        zstd::encode_all(io::Read::chain(&parts[0][..], &parts[1][..]), 0)
    } else {
        Ok([&parts[0][..], parts[1]].concat())
    }
}
