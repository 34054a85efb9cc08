use gale_operator::{
    Bolt, Declaration, Description, Fault, FileUse, Kind, Opening, Operator, Options, async_trait,
};
use gale_tuple::Value;

use super::output::{IfExists, OutputFile};
use super::{STANDARD_STREAM, is_standard_stream};
use crate::format::JsonLines;
use crate::sink::{Sink, Stdout};

const TASK: &str = "{task}";

pub struct FileBoltKind;

fn settings(with: &Value, tasks: u32) -> (&str, IfExists, Options<'_>) {
    let mut options = Options::new("file", with);
    let path = options.required_text("path").unwrap_or(STANDARD_STREAM);
    super::format(&mut options, path, &[("jsonl", ())]);
    let choices =
        [("error", IfExists::Error), ("append", IfExists::Append), ("replace", IfExists::Replace)];
    let if_exists = options.choice("if_exists", &choices).unwrap_or(IfExists::Error);
    if tasks > 1 && !path.contains(TASK) && !is_stream(path) {
        let message = format!("{tasks} tasks cannot write one file");
        options.refuse("path", message, "put `{task}` in the path, or set `parallelism: 1`");
    }
    (path, if_exists, options)
}

/// Whether any number of writers can share it.
fn is_stream(path: &str) -> bool {
    is_standard_stream(path) || path == "/dev/null"
}

fn path_of(path: &str, task: u32) -> String {
    path.replace(TASK, &task.to_string())
}

#[async_trait]
impl Kind for FileBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (path, _, options) = settings(declared.options, declared.tasks);
        let file = |task| FileUse { path: path_of(path, task), task, writes: true };
        let files = (0..declared.tasks).filter(|_| !is_stream(path)).map(file).collect();
        let commits_once = Some(!is_standard_stream(path));
        Description { files, commits_once, problems: options.finish(&[]), ..Description::default() }
    }

    async fn open(&self, opening: &Opening) -> Result<Operator, Fault> {
        let Opening { setup, gate, is_resumed, stages, .. } = opening;
        let (path, if_exists, options) = settings(&setup.options, setup.tasks);
        options.finish_opening()?;
        let writer = Box::new(JsonLines::new(&setup.inputs));
        let bolt: Box<dyn Bolt> = if is_standard_stream(path) {
            Box::new(Sink::new(writer, Stdout, *stages))
        } else {
            let if_exists = if *is_resumed { IfExists::Continue } else { if_exists };
            let file = OutputFile::new(path_of(path, setup.task), if_exists, gate.clone())?;
            Box::new(Sink::new(writer, file, *stages))
        };
        Ok(Operator::Bolt(bolt))
    }
}
