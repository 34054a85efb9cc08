use super::AbiError;
use crate::{Field, Type, Value};

/// A stream that a bolt reads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Input {
    pub source: String,
    pub stream: String,
    pub fields: Vec<Field>,
}

/// A stream that a component emits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    pub name: String,
    pub fields: Vec<Field>,
    /// On a direct stream, how many tasks an emit can choose from.
    pub direct_tasks: Option<u32>,
    /// Whether any bolt reads it.
    pub is_read: bool,
}

impl Stream {
    /// The name of a component's first stream, whose fields `emits` declares.
    pub const DEFAULT: &str = "default";

    pub fn new(name: impl Into<String>, fields: Vec<Field>) -> Self {
        Self { name: name.into(), fields, direct_tasks: None, is_read: true }
    }

    /// Its number of fields, if any row with that many fits it.
    pub fn untyped_fields(&self) -> Option<usize> {
        self.fields.iter().all(|field| field.holds == Type::Any).then_some(self.fields.len())
    }

    /// Whether an emit may name this task. On a stream that nothing reads, anything goes.
    pub fn check_target(&self, task: Option<u32>) -> Result<(), String> {
        match (task, self.direct_tasks) {
            (Some(task), Some(tasks)) if task >= tasks => {
                Err(format!("there is no task {task}; its readers have {tasks}"))
            }
            (None, Some(_)) => Err("it is read with `direct`, so name a task".into()),
            (Some(_), None) if self.is_read => {
                Err("it names a task, but its readers do not use `direct`".into())
            }
            _ => Ok(()),
        }
    }
}

/// What a task is told when it opens.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    pub topology: String,
    pub component: String,
    /// Which of a module's operators to run.
    pub operator: String,
    pub task: u32,
    pub tasks: u32,
    pub options: Value,
    pub inputs: Vec<Input>,
    /// The default stream comes first.
    pub streams: Vec<Stream>,
    /// If so, the last of `inputs` is its timers.
    pub is_stateful: bool,
}

impl Setup {
    pub(super) fn to_value(&self) -> Value {
        let input = |input: &Input| {
            Value::map([
                ("source", input.source.as_str().into()),
                ("stream", input.stream.as_str().into()),
                ("fields", fields_to_value(&input.fields)),
            ])
        };
        let stream = |stream: &Stream| {
            Value::map([
                ("name", stream.name.as_str().into()),
                ("fields", fields_to_value(&stream.fields)),
                ("direct_tasks", stream.direct_tasks.into()),
                ("is_read", stream.is_read.into()),
            ])
        };
        Value::map([
            ("topology", self.topology.as_str().into()),
            ("component", self.component.as_str().into()),
            ("operator", self.operator.as_str().into()),
            ("task", self.task.into()),
            ("tasks", self.tasks.into()),
            ("options", self.options.clone()),
            ("inputs", Value::List(self.inputs.iter().map(input).collect())),
            ("streams", Value::List(self.streams.iter().map(stream).collect())),
            ("stateful", self.is_stateful.into()),
        ])
    }

    pub(super) fn from_value(map: &Value) -> Result<Self, AbiError> {
        let input = |map: &Value| {
            let (source, stream) = (text(map, "source")?, text(map, "stream")?);
            Ok(Input { source, stream, fields: each(map, "fields", field_from_value)? })
        };
        let stream = |map: &Value| {
            let (name, fields) = (text(map, "name")?, each(map, "fields", field_from_value)?);
            let is_read = map.get("is_read") != Some(&Value::Bool(false));
            Ok(Stream { name, fields, direct_tasks: number(map, "direct_tasks").ok(), is_read })
        };
        Ok(Self {
            topology: text(map, "topology")?,
            component: text(map, "component")?,
            operator: text(map, "operator")?,
            task: number(map, "task")?,
            tasks: number(map, "tasks")?,
            options: map.get("options").cloned().unwrap_or_default(),
            inputs: each(map, "inputs", input)?,
            streams: each(map, "streams", stream)?,
            is_stateful: map.get("stateful") == Some(&Value::Bool(true)),
        })
    }
}

fn fields_to_value(fields: &[Field]) -> Value {
    let field = |field: &Field| {
        Value::map([("name", field.name.as_str().into()), ("type", field.holds.name().into())])
    };
    Value::List(fields.iter().map(field).collect())
}

fn field_from_value(map: &Value) -> Result<Field, AbiError> {
    // A type from a later release is left for the host to check.
    let holds = Type::from_name(&text(map, "type")?).unwrap_or_default();
    Ok(Field::new(text(map, "name")?, holds))
}

fn text(map: &Value, key: &'static str) -> Result<String, AbiError> {
    map.get(key).and_then(Value::as_str).map(str::to_owned).ok_or(AbiError::Missing(key))
}

fn number(map: &Value, key: &'static str) -> Result<u32, AbiError> {
    let number = map.get(key).and_then(Value::as_int);
    number.and_then(|number| number.try_into().ok()).ok_or(AbiError::Missing(key))
}

fn each<T>(
    map: &Value,
    key: &'static str,
    read: impl Fn(&Value) -> Result<T, AbiError>,
) -> Result<Vec<T>, AbiError> {
    map.get(key).and_then(Value::as_list).ok_or(AbiError::Missing(key))?.iter().map(read).collect()
}
