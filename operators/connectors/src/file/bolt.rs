use gale_operator::{
    Bolt, Declaration, Description, Fault, FileUse, Kind, Opening, Operator, Options, async_trait,
};
use gale_tuple::Value;

use super::output::{Framing, IfExists, OutputFile};
use super::{Format, NO_FILE, RECORD_FORMATS, STANDARD_STREAM, is_standard_stream, refuse_options};
use crate::format::{CsvWriter, Dialect, JsonLines, Writer};
use crate::sink::{Sink, Stdout};

const TASK: &str = "{task}";

pub struct FileBoltKind;

struct Csv {
    dialect: Dialect,
    has_header: bool,
    is_raw: bool,
}

fn settings(with: &Value, tasks: u32) -> (&str, IfExists, Option<Csv>, Options<'_>) {
    let mut options = Options::new("file", with);
    let path = options.required_text("path").unwrap_or(STANDARD_STREAM);
    let csv = if let Some(Format::Csv(dialect)) = super::format(&mut options, path, &RECORD_FORMATS)
    {
        let (has_header, is_raw) =
            (options.flag("header").unwrap_or(true), options.flag("raw").unwrap_or(false));
        Some(Csv { dialect: dialect.read(&mut options), has_header, is_raw })
    } else {
        refuse_options(&mut options, &["header", "delimiter", "quote", "raw"], "`csv` and `tsv`");
        None
    };
    if tasks > 1 && is_standard_stream(path) && csv.as_ref().is_some_and(|csv| csv.has_header) {
        let help = "set `parallelism: 1`, or `header: false`";
        options.refuse("path", format!("{tasks} tasks would each write the header"), help);
    }
    let choices =
        [("error", IfExists::Error), ("append", IfExists::Append), ("replace", IfExists::Replace)];
    let if_exists = options.choice("if_exists", &choices).unwrap_or(IfExists::Error);
    if tasks > 1 && !path.contains(TASK) && !is_stream(path) {
        let message = format!("{tasks} tasks cannot write one file");
        options.refuse("path", message, "put `{task}` in the path, or set `parallelism: 1`");
    }
    (path, if_exists, csv, options)
}

/// Whether any number of writers can share it.
fn is_stream(path: &str) -> bool {
    is_standard_stream(path) || path == NO_FILE
}

fn path_of(path: &str, task: u32) -> String {
    path.replace(TASK, &task.to_string())
}

#[async_trait]
impl Kind for FileBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (path, .., options) = settings(declared.options, declared.tasks);
        let file = |task| FileUse { path: path_of(path, task), task, writes: true };
        let files = (0..declared.tasks).filter(|_| !is_stream(path)).map(file).collect();
        let commits_once = Some(!is_standard_stream(path));
        Description { files, commits_once, problems: options.finish(&[]), ..Description::default() }
    }

    async fn open(&self, opening: &Opening) -> Result<Operator, Fault> {
        let Opening { setup, gate, is_resumed, stages, .. } = opening;
        let (path, if_exists, csv, options) = settings(&setup.options, setup.tasks);
        options.finish_opening()?;
        let (writer, framing): (Box<dyn Writer>, _) = match csv {
            None => (Box::new(JsonLines::new(&setup.inputs)), Framing::Json),
            Some(Csv { dialect, has_header, is_raw }) => {
                let writer = CsvWriter::new(&setup.inputs, dialect, is_raw);
                let header =
                    if has_header { writer.header().map_err(Fault::Fatal)? } else { Vec::new() };
                (Box::new(writer), Framing::Csv { header })
            }
        };
        let bolt: Box<dyn Bolt> = if is_standard_stream(path) {
            Box::new(Sink::new(writer, Stdout { header: framing.header().into() }, *stages))
        } else {
            let if_exists = if *is_resumed { IfExists::Continue } else { if_exists };
            let file =
                OutputFile::new(path_of(path, setup.task), if_exists, framing, gate.clone())?;
            Box::new(Sink::new(writer, file, *stages))
        };
        Ok(Operator::Bolt(bolt))
    }
}
