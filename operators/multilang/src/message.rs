//! The messages that a child sends, and how they are parsed.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tracing::Level;

use super::stray;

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
    /// A command that multilang lacks, worded as a complaint. Storm ignores such a command only
    /// from a bolt.
    Unknown(String),
}

#[derive(Debug)]
pub struct Emit {
    pub tuple: Json,
    pub stream: Option<String>,
    pub task: Option<Json>,
    pub id: Option<Json>,
    pub anchors: Vec<Json>,
    pub wants_task_ids: bool,
    /// If false, `tuple` has U+FFFD in place of the bytes that the child wrote.
    pub is_utf8: bool,
}

/// The keys of a message that multilang has. As in Storm, the last of a repeated key counts.
#[derive(Default)]
pub struct RawMessage {
    command: Option<Json>,
    pid: Option<Json>,
    id: Option<Json>,
    tuple: Option<Json>,
    stream: Option<Json>,
    task: Option<Json>,
    anchors: Option<Json>,
    need_task_ids: Option<Json>,
    msg: Option<Json>,
    level: Option<Json>,
    name: Option<Json>,
    params: Option<Json>,
}

/// A key, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl RawMessage {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let raw = parser.deserialize_map(Self::default())?;
        parser.end().map(|()| raw)
    }

    pub fn is_message(&self) -> bool {
        self.command.is_some() || self.pid.is_some()
    }
}

impl<'de> Visitor<'de> for RawMessage {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((Key(key), value)) = entries.next_entry()? {
            *match &*key {
                "command" => &mut self.command,
                "pid" => &mut self.pid,
                "id" => &mut self.id,
                "tuple" => &mut self.tuple,
                "stream" => &mut self.stream,
                "task" => &mut self.task,
                "anchors" => &mut self.anchors,
                "need_task_ids" => &mut self.need_task_ids,
                "msg" => &mut self.msg,
                "level" => &mut self.level,
                "name" => &mut self.name,
                "params" => &mut self.params,
                _ => continue,
            } = value;
        }
        Ok(self)
    }
}

impl Message {
    /// The message in a frame, if it has one. `print` is given any stray text around it, and an
    /// error says what the child did.
    pub fn parse(frame: &[u8], print: impl FnMut(&str)) -> Result<Option<Self>, String> {
        let text = simdutf8::basic::from_utf8(frame)
            .map_or_else(|_| String::from_utf8_lossy(frame), Cow::Borrowed);
        let (raw, stray) = match RawMessage::parse(&text) {
            Ok(raw) => (Some(raw), [""; 2]),
            Err(_) => stray::separate(&text)?,
        };
        stray.into_iter().flat_map(str::lines).for_each(print);
        let Some(raw) = raw else { return Ok(None) };
        let mut message = Self::of(raw, &text)?;
        if let (Self::Emit(emit), Cow::Owned(_)) = (&mut message, &text) {
            emit.is_utf8 = !emit.tuple.get().contains(char::REPLACEMENT_CHARACTER);
        }
        Ok(Some(message))
    }

    fn of(raw: RawMessage, text: &str) -> Result<Self, String> {
        let needed = |value: Option<Json>, key| {
            value.ok_or_else(|| format!("sent `{text:.300}`, which has no `{key}`"))
        };
        if raw.command.is_none() && raw.pid.is_some() {
            return Ok(Self::Pid);
        }
        Ok(match &*as_text(&needed(raw.command, "command")?) {
            "sync" => Self::Sync,
            "emit" => {
                // Storm's task ids count from 1, and it takes 0 for no task.
                let task = raw.task.filter(|task| number::<u32>(task) != Some(0));
                let declines = raw.need_task_ids.is_some_and(|it| it.get() == "false");
                Self::Emit(Emit {
                    tuple: needed(raw.tuple, "tuple")?,
                    wants_task_ids: task.is_none() && !declines,
                    stream: raw.stream.map(|stream| as_text(&stream).into()),
                    task,
                    id: raw.id,
                    anchors: raw.anchors.map(as_list).unwrap_or_default(),
                    is_utf8: true,
                })
            }
            "ack" => Self::Ack(needed(raw.id, "id")?),
            "fail" => Self::Fail(needed(raw.id, "id")?),
            "error" => Self::Error(in_words(raw.msg)),
            "log" => Self::Log(level(raw.level), in_words(raw.msg)),
            "metrics" => {
                let (name, value) = (in_words(raw.name), in_words(raw.params));
                Self::Log(Level::DEBUG, format!("metric {name}: {value}"))
            }
            other => Self::Unknown(format!("sent `{other:.80}`, which is no multilang command")),
        })
    }
}

/// One anchor may be written without a list.
fn as_list(json: Json) -> Vec<Json> {
    serde_json::from_str(json.get()).unwrap_or_else(|_| vec![json])
}

/// A string's own text, or the JSON of any other value.
fn as_text(json: &RawValue) -> Cow<'_, str> {
    serde_json::from_str(json.get()).map_or(json.get().into(), |Key(text)| text)
}

/// A whole number, which libraries write with quotes or without.
pub fn number<T: std::str::FromStr>(json: &RawValue) -> Option<T> {
    json.get().trim_matches('"').parse().ok()
}

fn level(raw: Option<Json>) -> Level {
    match raw.and_then(|level| number::<u8>(&level)) {
        Some(0 | 1) => Level::DEBUG,
        Some(3) => Level::WARN,
        Some(4) => Level::ERROR,
        _ => Level::INFO,
    }
}

fn in_words(json: Option<Json>) -> String {
    json.map(|json| as_text(&json).trim_end().into()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tuple of the emit in this frame, and the frame's stray lines.
    fn emitted(frame: &str) -> Result<(Option<String>, String), String> {
        let mut stray = Vec::new();
        let tuple = match Message::parse(frame.as_bytes(), |line| stray.push(line.to_owned()))? {
            Some(Message::Emit(emit)) => Some(emit.tuple.get().to_owned()),
            None => None,
            Some(other) => panic!("{other:?}"),
        };
        Ok((tuple, stray.join("\n").trim().into()))
    }

    const EMIT: &str = r#"{"command":"emit","tuple":["it's {",17000000000000000001.50]}"#;

    #[test]
    fn whatever_is_printed_around_a_message_is_stray_text() {
        let tuple = Some(r#"["it's {",17000000000000000001.50]"#.to_owned());
        let printed = [
            "hello",
            "{'a': 1}",
            r#"{"command": "ls", "pid": 7}"#,
            r#"{"open": "#,
            "{'",
            "{\"",
            "{{{{ [",
            r#"sending {"command": "emit"}"#,
        ];
        for stray in printed {
            for line_end in ["", "\n", "\r\n"] {
                let found = emitted(&format!("{stray}{line_end}{EMIT}"));
                assert_eq!(found, Ok((tuple.clone(), stray.trim().into())));
            }
        }
        assert_eq!(emitted(&format!("{EMIT}\nlate")), Ok((tuple, "late".into())));
        assert_eq!(emitted("set: {1, 2}"), Ok((None, "set: {1, 2}".into())));
    }

    #[test]
    fn a_broken_message_is_never_taken_for_stray_text() {
        let ack = r#"{"command":"ack","id":"1"}"#;
        assert!(emitted(&format!("{EMIT}\n{ack}")).unwrap_err().contains("no line `end`"));
        assert!(emitted(&EMIT[..30]).unwrap_err().contains("not a JSON object"));
        assert!(emitted(&format!("{}\n{ack}", &EMIT[..27])).is_err());
        assert!(emitted(&"{a:[".repeat(100_000)).is_err());
    }
}
