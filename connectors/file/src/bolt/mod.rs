//! The `file` bolt: its options, and which writer they call for. The `console` bolt is here too.

mod console;
mod durable;
mod group_commit;
mod output;
#[cfg(feature = "parquet")]
pub mod parquet;
mod partition_path;
mod partitions;
mod parts;
mod text_sink;
pub mod whole_files;

use std::time::Duration;

#[cfg(feature = "parquet")]
use gale_formats::parquet::ParquetWriter;
use gale_formats::{Encoding, Format, refuse_options};
use gale_operator::{
    Bolt, Declaration, Description, Fault, FileUse, Gate, Kind, OpenContext, Operator, Options,
    Takes, async_trait,
};
use gale_tuple::Value;
use gale_tuple::abi::Input;

pub use self::console::ConsoleKind;
pub use self::durable::sync_folders;
use self::group_commit::GroupCommit;
use self::output::{FileFormat, IfExists, OutputFile};
use self::partition_path::PartitionPath;
use self::partitions::{PartitionCommitter, Partitions};
pub use self::parts::has_output;
use self::parts::{NUMBER, Opener, Parts, Rolling};
use self::text_sink::{Stdout, TextSink};
use self::whole_files::WholeFiles;
use crate::store::{S3Options, Store, is_bucket};
use crate::{NO_FILE, STANDARD_STREAM, is_standard_stream};

const TASK: &str = "{task}";

/// The default `roll_every` for Parquet that rolls by size, since readers cannot see such a file
/// until it rolls.
const PARQUET_ROLL: Duration = Duration::from_secs(60);

pub struct FileBoltKind;

struct Settings {
    /// The path contains [`NUMBER`] if the output rolls.
    path: String,
    format: Format,
    encoding: Encoding,
    has_header: bool,
    if_exists: IfExists,
    rolling: Rolling,
    s3: S3Options,
    /// Present if the output appears one whole file at a time.
    partitions: Option<PartitionPath>,
}

fn settings(with: &Value, (task, tasks): (u32, u32)) -> (Settings, Options<'_>) {
    let mut options = Options::new("file", with);
    let path = options.required_text("path").unwrap_or(STANDARD_STREAM);
    crate::path::check_url(&mut options, "path", path);
    let (plain, s3) = (crate::uncompressed(path), S3Options::read(&mut options));
    let format = crate::format(&mut options, plain, Format::JsonLines);
    let encoding = Encoding::read(&mut options, format).with_schema(&mut options);
    refuse_options(&mut options, &["key", "retention", "decimal_scale"], "`delta`");
    let has_fields = crate::path::braced(path).any(|it| ![TASK, NUMBER].contains(&it));
    let partitions = match has_fields || is_bucket(path) || plain != path || format == Format::Avro
    {
        true => Some(PartitionPath::read(&mut options, &path_of(path, task), encoding.zone())),
        false if options.has("timezone") => {
            options.refuse(
                "timezone",
                "`path` has no time in it",
                "remove it, or write a time as in `day={at:%F}`",
            );
            None
        }
        false => None,
    };
    if !format.is_csv() {
        refuse_options(&mut options, &["header"], "`csv` and `tsv`");
    }
    let has_header = format.is_csv() && options.flag("header").unwrap_or(true);
    let choices =
        [("error", IfExists::Error), ("append", IfExists::Append), ("replace", IfExists::Replace)];
    let if_exists = options.choice("if_exists", &choices).unwrap_or(IfExists::Error);
    let (size, every) = (options.size("roll_size"), options.duration("roll_every"));
    let rolls = options.has("roll_size") || options.has("roll_every");
    let every = every.or((rolls && format == Format::Parquet).then_some(PARQUET_ROLL));
    let rolling = Rolling { size, every };
    for name in
        ["roll_size", "roll_every", "if_exists"].into_iter().filter(|_| partitions.is_some())
    {
        if options.has(name) && (name != "if_exists" || if_exists != IfExists::Append) {
            let message = format!(
                "`{name}` is for one plain local file, and this `path` gets new files with each commit"
            );
            options.refuse(
                name,
                message,
                "remove it; a longer `checkpoint_interval` gives larger files",
            );
        }
    }
    let mut refuse = |message: &str, help| options.refuse("path", message, help);
    if plain != path && format.is_binary() {
        refuse("this format is compressed within the file", "name it without that ending");
    } else if [".bz2", ".xz", ".lz4", ".zip"].iter().any(|it| path.to_lowercase().ends_with(it)) {
        refuse("`file` does not compress in that way", "end the name with `.gz` or `.zst`");
    } else if format == Format::Json && with.get("format").is_none() {
        refuse(
            "`file` writes an object on each line, and no JSON array",
            "name it `.jsonl`, or set `format: jsonl`",
        );
    } else if is_stream(path) && (rolls || format.is_binary()) {
        refuse("only a file can roll, or be Parquet or Avro", "give a file");
    } else if tasks > 1 && is_standard_stream(path) && has_header {
        refuse(
            &format!("{tasks} tasks would each write the header"),
            "set `parallelism: 1`, or `header: false`",
        );
    } else if tasks > 1 && !path.contains(TASK) && !is_stream(path) && partitions.is_none() {
        refuse(
            &format!("{tasks} tasks cannot write one file"),
            "put `{task}` in the path, or set `parallelism: 1`",
        );
    } else if path
        .split_once(NUMBER)
        .is_some_and(|(_, rest)| !rolls || rest.contains(['/']) || rest.contains(NUMBER))
    {
        refuse(
            "`{n}` numbers the files that it rolls over to",
            "write it once, in the file's own name, and set `roll_size` or `roll_every`",
        );
    }
    let path = if rolls { numbered(path) } else { path.into() };
    (Settings { path, format, encoding, has_header, if_exists, rolling, s3, partitions }, options)
}

/// A checkpoint has a checksum, so staged output that cannot be read is not damaged.
fn staged_for_another_kind() -> Fault {
    Fault::Fatal(
        "its checkpoint has output that was staged for another kind of `path` or `format`\n  \
         help: run it as it was until it has stopped cleanly, and then change it"
            .into(),
    )
}

/// `out.jsonl` becomes `out-{n}.jsonl`.
fn numbered(path: &str) -> String {
    let dot = path.rfind('.').filter(|dot| !path[*dot..].contains('/')).unwrap_or(path.len());
    if path.contains(NUMBER) {
        path.into()
    } else {
        format!("{}-{NUMBER}{}", &path[..dot], &path[dot..])
    }
}

/// Whether the path is standard output or `/dev/null`, which any number of writers can share.
fn is_stream(path: &str) -> bool {
    is_standard_stream(path) || path == NO_FILE
}

fn path_of(path: &str, task: u32) -> String {
    path.replace(TASK, &task.to_string())
}

#[async_trait]
impl Kind for FileBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        #[cfg(feature = "parquet")]
        if crate::is_table(declared.options) {
            return crate::table::bolt::describe(declared);
        }
        let (Settings { path, encoding, partitions, .. }, mut options) =
            settings(declared.options, (0, declared.tasks));
        S3Options::check_declared(&mut options);
        let file = |task| match &partitions {
            Some(PartitionPath { root, .. }) => {
                let name =
                    path.strip_prefix(root).unwrap_or("part").replace(['/', '{', '}', '$'], "_");
                FileUse { path: format!("{root}{name}-{task}"), task, writes: true }
            }
            None => FileUse { path: path_of(&path, task), task, writes: true },
        };
        let files = (0..declared.tasks)
            .filter(|_| !is_stream(&path) && !is_bucket(&path))
            .map(file)
            .collect();
        let (commits_once, mut problems) = (Some(!is_standard_stream(&path)), options.finish());
        problems.extend(encoding.check(declared.inputs));
        problems.extend(partitions.and_then(|it| it.stem.check("path", declared.inputs)));
        let takes = match encoding.is_one_field() {
            true => Takes::Appends(Some(
                "write all the fields, as `format: jsonl` does, so that each line has `_op`".into(),
            )),
            false => Takes::Changes,
        };
        Description { files, commits_once, problems, takes: vec![takes], ..Description::default() }
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        let OpenContext { setup, gate, is_resumed, stages, .. } = opening;
        #[cfg(feature = "parquet")]
        if crate::is_table(&setup.options) {
            return crate::table::bolt::open(opening).await;
        }
        let (
            Settings { path, format, encoding, has_header, if_exists, rolling, s3, partitions },
            options,
        ) = settings(&setup.options, (setup.task, setup.tasks));
        options.finish_opening()?;
        let header = if has_header {
            encoding.header(&setup.inputs).map_err(Fault::Fatal)?
        } else {
            Vec::new()
        };
        let (writer, records) =
            (encoding.writer(&setup.inputs), (encoding.framer(), header.len() as u64));
        if let Some(path) = partitions {
            if let Some(problem) = path.stem.check("path", &setup.inputs) {
                return Err(Fault::Fatal(format!(
                    "in `path`, {}: {}",
                    problem.message, problem.help
                )));
            }
            let header = match format {
                Format::Avro => gale_formats::avro::container::header(
                    encoding.schema(&setup.inputs).map_err(Fault::Fatal)?.text(),
                ),
                _ => header,
            };
            let store = Store::open(&path.root, &s3, gate).await?;
            let committer = PartitionCommitter { store, s3, gate: gate.clone(), is_checked: false };
            let staging = Partitions {
                path,
                inputs: setup.inputs.clone(),
                format,
                writer,
                header,
                committer,
                open: Default::default(),
            };
            return Ok(Operator::Bolt(Box::new(WholeFiles::new(staging, setup.task, *stages))));
        }
        if is_standard_stream(&path) {
            return Ok(Operator::Bolt(Box::new(TextSink::new(writer, Stdout { header }, *stages))));
        }
        let is_json = !format.is_csv() && format != Format::Lines;
        let file_format = if is_json { FileFormat::Json } else { FileFormat::Text { header } };
        let (path, gate) = (path_of(&path, setup.task), gate.clone());
        let if_exists = if *is_resumed { IfExists::Continue } else { if_exists };
        #[cfg(feature = "parquet")]
        let writer = match format == Format::Parquet && !path.contains(NUMBER) {
            true => parquet::TypeCheckedWriter::around(
                writer,
                ParquetWriter::new(&setup.inputs),
                &path,
                &gate,
            ),
            false => writer,
        };
        // Staged output is synced when it is committed.
        let holds_inputs = !stages && path != NO_FILE;
        let bolt: Box<dyn Bolt> = if format == Format::Parquet || path.contains(NUMBER) {
            let opener = opener(format, file_format, &setup.inputs, gate.clone());
            Box::new(TextSink::new(
                writer,
                Parts::new((path, rolling, if_exists), records, opener, gate)?,
                *stages,
            ))
        } else {
            Box::new(TextSink::new(
                writer,
                OutputFile::new(path, if_exists, file_format, gate)?,
                *stages,
            ))
        };
        Ok(Operator::Bolt(if holds_inputs { Box::new(GroupCommit::new(bolt)) } else { bolt }))
    }
}

#[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
fn opener(format: Format, file_format: FileFormat, inputs: &[Input], gate: Gate) -> Opener {
    #[cfg(feature = "parquet")]
    if format == Format::Parquet {
        let parquet_writer = ParquetWriter::new(inputs);
        return Box::new(move |name, if_exists| {
            Ok(Box::new(parquet::ParquetFile::new(
                name,
                if_exists,
                parquet_writer.clone(),
                gate.clone(),
            )?))
        });
    }
    Box::new(move |name, if_exists| {
        Ok(Box::new(OutputFile::new(name, if_exists, file_format.clone(), gate.clone())?))
    })
}
