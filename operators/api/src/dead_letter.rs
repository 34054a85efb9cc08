//! The tuples that a bolt with `inputs: [dead-letters]` gets.

use std::fmt;

use gale_tuple::abi::Input;
use gale_tuple::abi::Stream;
use gale_tuple::{Encode, EncodeRow, Field, Reader, Row, Time, Type, Value, write};

/// The name under which bolts read dead letters.
pub const SOURCE: &str = "dead-letters";

const FIELDS: usize = 8;

/// The indexes of these fields in a dead letter.
pub const COMPONENT: usize = 0;
pub const RECORD: usize = 6;
pub const RAW: usize = 7;

pub fn input() -> Input {
    let fields: [_; FIELDS] = [
        ("component", Type::String),
        ("reason", Type::String),
        ("error", Type::String),
        ("attempts", Type::Int),
        ("time", Type::Time),
        ("origin", Type::String),
        ("record", Type::Map),
        ("raw", Type::Bytes),
    ];
    let fields = fields.map(|(name, holds)| Field::new(name, holds)).into();
    Input { source: SOURCE.into(), stream: Stream::DEFAULT.into(), fields }
}

/// The error of a [`Reason::TooLarge`] letter.
pub fn too_large(bytes: u64) -> String {
    let limit = crate::units::format_size(gale_tuple::MAX_ROW_BYTES as u64);
    format!("it has {bytes} bytes, and the limit for a tuple is {limit}")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Failed,
    Crashed,
    TimedOut,
    Rejected,
    Unreadable,
    TooLarge,
    Late,
    Capped,
    Looped,
    Unroutable,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Crashed => "crashed",
            Self::TimedOut => "timed-out",
            Self::Rejected => "rejected",
            Self::Unreadable => "unreadable",
            Self::TooLarge => "too-large",
            Self::Late => "late",
            Self::Capped => "capped",
            Self::Looped => "looped",
            Self::Unroutable => "unroutable",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Letter<'a> {
    pub component: &'a str,
    pub reason: Reason,
    pub error: &'a str,
    pub attempts: u32,
    pub origin: Option<&'a str>,
    /// The tuple at fault, and the fields of its stream.
    pub record: Option<(Row<'a>, &'a [Field])>,
    pub raw: Option<&'a [u8]>,
    /// Set if a bolt could be given the record again.
    pub delivery: Option<Delivery<'a>>,
}

/// How the tuple of a letter reached its bolt. A letter in the dead-letter queue has this as one
/// more value, so it is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery<'a> {
    pub source: &'a str,
    pub stream: &'a str,
    /// The index of the task.
    pub task: u32,
    pub event_time: Option<Time>,
}

impl<'a> Delivery<'a> {
    /// Reads the delivery of a letter from the dead-letter queue.
    pub fn of(letter: Row<'a>) -> Option<Self> {
        let mut reader = letter.seek(FIELDS).ok()?;
        reader.list().ok()?;
        Some(Self {
            source: reader.read().ok()?,
            stream: reader.read().ok()?,
            task: reader.read::<i64>().ok()?.try_into().ok()?,
            event_time: reader.read().ok()?,
        })
    }
}

impl Letter<'_> {
    pub fn encode(&self, time: Time) -> Vec<u8> {
        let mut out = Vec::new();
        write::list(&mut out, FIELDS + self.delivery.iter().len());
        let head: [&dyn Encode; 6] = [
            &self.component,
            &self.reason.name(),
            &self.error,
            &self.attempts,
            &time,
            &self.origin,
        ];
        head.iter().for_each(|value| value.encode(&mut out));
        match self.record {
            Some((row, fields)) => encode_record(row, fields, &mut out),
            None => write::null(&mut out),
        }
        self.raw.encode(&mut out);
        if let Some(Delivery { source, stream, task, event_time }) = self.delivery {
            (source, stream, task, event_time).encode_row(&mut out);
        }
        out
    }
}

fn encode_record(row: Row<'_>, fields: &[Field], out: &mut Vec<u8>) {
    let mut values = row.seek(0).unwrap_or(Reader::new(&[]));
    write::map(out, fields.len());
    for field in fields {
        write::str(out, &field.name);
        match values.skip() {
            Ok(value) => out.extend_from_slice(value),
            Err(_) => write::null(out),
        }
    }
}

/// The message with which a run stops when no bolt reads dead letters.
impl fmt::Display for Letter<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let component = self.component;
        match self.reason {
            Reason::Unreadable => write!(f, "`{component}` cannot read a record")?,
            Reason::TooLarge => write!(f, "`{component}` made a tuple that is too large")?,
            Reason::Late => write!(f, "a tuple came too late for `{component}`")?,
            Reason::Capped => write!(f, "`{component}` has no room for a partial match")?,
            Reason::Rejected => write!(f, "`{component}` rejected a tuple")?,
            Reason::Looped => write!(f, "a tuple cannot go back to `{component}`")?,
            Reason::Unroutable => write!(f, "no task of `{component}` can take a tuple")?,
            Reason::Failed | Reason::Crashed | Reason::TimedOut => {
                let tries = if self.attempts == 1 { "try" } else { "tries" };
                write!(f, "`{component}` gave up on a tuple after {} {tries}", self.attempts)?;
            }
        }
        write!(f, ": {}", self.error)?;
        if let Some(origin) = self.origin {
            write!(f, "\n  from: {origin}")?;
        }
        if let Some((row, fields)) = self.record {
            let values = row.values().unwrap_or_default();
            let shown =
                |(field, value): (&Field, &Value)| format!("{}={}", field.name, brief(value));
            let pairs: Vec<String> = fields.iter().zip(&values).map(shown).collect();
            write!(f, "\n  tuple: {:.400}", pairs.join(" "))?;
        }
        Ok(())
    }
}

fn brief(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => value.to_string(),
        Value::Decimal(value) => value.to_string(),
        Value::Time(time) => crate::units::format_time(time.0),
        Value::String(text) => format!("{:?}", format!("{text:.200}")),
        other => format!("({})", other.type_of().unwrap_or_default()),
    }
}
