//! What a child says.

use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::Level;

use super::frames::stray;
use crate::format::json_read::mend_bare_floats;

/// A value exactly as the child wrote it.
pub type Json = Box<RawValue>;

#[derive(Debug)]
pub enum Message {
    Pid,
    Sync,
    Emit(Emit),
    Ack(Json),
    Fail(Json),
    Error(String),
    Log(Level, String),
}

#[derive(Debug)]
pub struct Emit {
    pub tuple: Json,
    pub stream: Option<String>,
    pub task: Option<Json>,
    pub id: Option<Json>,
    pub anchors: Vec<Json>,
    pub wants_task_ids: bool,
}

#[derive(Deserialize)]
struct Written {
    command: Option<String>,
    pid: Option<Json>,
    id: Option<Json>,
    tuple: Option<Json>,
    stream: Option<String>,
    task: Option<Json>,
    anchors: Option<Vec<Json>>,
    need_task_ids: Option<bool>,
    msg: Option<Json>,
    level: Option<Json>,
    name: Option<Json>,
    params: Option<Json>,
}

impl Message {
    /// An error says what the child did.
    pub fn parse(frame: &[u8]) -> Result<Self, String> {
        let unreadable = |cause: &dyn std::fmt::Display| format!("{} ({cause})", stray(frame));
        let text = simdutf8::basic::from_utf8(frame).map_err(|_| unreadable(&"it is not UTF-8"))?;
        let written: Written = serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(&mend_bare_floats(text)))
            .map_err(|error| unreadable(&error))?;
        let needed = |value: Option<Json>, key| {
            value.ok_or_else(|| format!("sent `{text:.300}`, which has no `{key}`"))
        };
        Ok(match written.command.as_deref() {
            None if written.pid.is_some() => Self::Pid,
            None => return Err(unreadable(&"it has no `command`")),
            Some("sync") => Self::Sync,
            Some("emit") => Self::Emit(Emit {
                tuple: needed(written.tuple, "tuple")?,
                wants_task_ids: written.task.is_none() && written.need_task_ids != Some(false),
                stream: written.stream,
                task: written.task,
                id: written.id,
                anchors: written.anchors.unwrap_or_default(),
            }),
            Some("ack") => Self::Ack(needed(written.id, "id")?),
            Some("fail") => Self::Fail(needed(written.id, "id")?),
            Some("error") => Self::Error(in_words(written.msg)),
            Some("log") => Self::Log(level(written.level), in_words(written.msg)),
            Some("metrics") => {
                let (name, value) = (in_words(written.name), in_words(written.params));
                Self::Log(Level::DEBUG, format!("metric {name}: {value}"))
            }
            Some(other) => {
                return Err(format!("sent `{other:.80}`, which is no multilang command"));
            }
        })
    }
}

/// A whole number, which libraries write with quotes or without.
pub fn number<T: std::str::FromStr>(json: &RawValue) -> Option<T> {
    json.get().trim_matches('"').parse().ok()
}

fn level(written: Option<Json>) -> Level {
    match written.and_then(|level| number::<u8>(&level)) {
        Some(0 | 1) => Level::DEBUG,
        Some(3) => Level::WARN,
        Some(4) => Level::ERROR,
        _ => Level::INFO,
    }
}

fn in_words(json: Option<Json>) -> String {
    let json = json.as_ref().map_or("", |json| json.get());
    serde_json::from_str::<String>(json).as_deref().unwrap_or(json).trim_end().into()
}
