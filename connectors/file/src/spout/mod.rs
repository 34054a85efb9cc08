//! The `file` spout: its options, and what it declares to the engine.
//!
//! Each `task` starts a `reader` thread, which reads a single file, a `folder`, a `bucket`, or the files that it
//! must `follow`. The thread makes a `scan` of each file's `input`, and sends the rows to the task a
//! `chunk` at a time. The task moves its `position` only as it emits those rows.

mod backlog;
mod binary;
mod bucket;
mod chunk;
mod config;
mod decompress;
mod folder;
mod follow;
mod input;
pub mod listing;
pub mod position;
mod prepare;
mod reader;
mod rewind;
mod rotation;
mod scan;
mod task;
mod whole;

use std::path::Path;

use gale_formats::{Decoding, Format};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, FileUse, Kind, OpenContext, Operator, Options,
    async_trait,
};
use gale_tuple::Value;
use glob::Pattern;

use self::listing::split_pattern;
pub use self::scan::EXTRAS;
#[cfg(feature = "parquet")]
pub use self::scan::Origin;
use self::task::FileSpout;
pub use self::whole::WholeFile;
use crate::store::{S3Options, is_bucket};
use crate::{NO_FILE, STANDARD_STREAM, is_standard_stream};

pub struct FileSpoutKind;

struct Settings<'a> {
    path: &'a str,
    decoding: Decoding,
    follows: bool,
    repeat: u64,
    limit: Option<u64>,
    per_second: Option<f64>,
    s3: S3Options,
}

fn settings(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("file", with);
    let path = options.required_text("path").unwrap_or_default();
    crate::path::check(&mut options, "path", path, &[]);
    let format = crate::format(&mut options, crate::uncompressed(path), Format::Lines);
    let decoding = Decoding::read(&mut options, format, EXTRAS)
        .with_header(&mut options)
        .with_optional_schema(&mut options);
    gale_formats::refuse_options(&mut options, &["start"], "`delta`");
    let s3 = S3Options::read(&mut options);
    let (follows, repeat) =
        (options.flag("follow").unwrap_or(false), options.count("repeat").unwrap_or(1));
    if path == STANDARD_STREAM && repeat != 1 {
        options.refuse("repeat", "standard input can be read only once", "save it to a file first");
    } else if follows && repeat != 1 {
        options.refuse(
            "repeat",
            "a file that is followed has no end to repeat from",
            "remove `repeat` or `follow`",
        );
    }
    let (limit, per_second) = (options.size("max_decompressed"), options.positive("per_second"));
    let follows = follows && !is_standard_stream(path) && path != NO_FILE;
    (Settings { path, decoding, follows, repeat, limit, per_second, s3 }, options)
}

#[async_trait]
impl Kind for FileSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        #[cfg(feature = "parquet")]
        if crate::is_table(declared.options) {
            return crate::table::spout::describe(declared);
        }
        let (Settings { path, decoding, follows, .. }, mut options) = settings(declared.options);
        S3Options::check_declared(&mut options);
        let mut problems = options.finish();
        let emits =
            Some(decoding.fields(declared.emits)).filter(|it| it.is_ok() || problems.is_empty());
        let emits = emits.and_then(|fields| fields.map_err(|problem| problems.push(problem)).ok());
        let reads_stdin = is_standard_stream(path);
        // This is the path that must exist before the spout starts.
        let needed = match split_pattern(path) {
            Some((folder, _)) => folder,
            None if follows && Path::new(path).extension().is_some() => {
                &path[..path.rfind('/').map_or(0, |it| it + 1)]
            }
            None => path,
        };
        let file = |task| FileUse {
            path: if needed.is_empty() { "." } else { needed }.into(),
            task,
            writes: false,
        };
        let files = (0..declared.tasks)
            .filter(|_| !reads_stdin && path != NO_FILE && !is_bucket(path))
            .map(file)
            .collect();
        let (literal, is_pattern) =
            (Pattern::escape(path.trim_end_matches('/')), split_pattern(path).is_some());
        let patterns = match is_pattern {
            true => vec![path.into()],
            false => [format!("{literal}/**/*")]
                .into_iter()
                .chain((needed != path).then_some(literal))
                .collect(),
        };
        let why = "standard input cannot be read again, so what is under way at a crash is lost";
        let best_guarantee = reads_stdin.then_some(BestGuarantee::AtMostOnce(why));
        Description {
            emits,
            files,
            patterns,
            reads_stdin,
            best_guarantee,
            problems,
            ..Description::default()
        }
    }

    fn start_options(&self) -> &'static [&'static str] {
        &["start"]
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        #[cfg(feature = "parquet")]
        if crate::is_table(&opening.setup.options) {
            return crate::table::spout::open(opening).await;
        }
        let opening = opening.clone();
        let spout = tokio::task::spawn_blocking(move || FileSpout::open(&opening)).await;
        Ok(Operator::Spout(Box::new(spout.map_err(|error| Fault::Fatal(error.to_string()))??)))
    }
}
