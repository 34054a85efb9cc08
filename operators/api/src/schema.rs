//! What a built-in's state was written under, and what a change of the topology does to that state.

use gale_state::State;
use gale_tuple::abi::Input;
use gale_tuple::{Encode, Field, Reader, Type, Value};

use crate::StreamKind;

/// The part of a built-in's declaration that its state can depend on. Checkpoints hold this, so that
/// another version of the bolt can match the state to its own declaration by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateSchema {
    pub options: Value,
    pub inputs: Vec<Input>,
    /// For each input, the indexes of its key fields.
    pub keys: Vec<Vec<usize>>,
    /// The kind of each input.
    pub kinds: Vec<StreamKind>,
    /// Whether every input has event time.
    pub is_timed: bool,
    /// The [`Description::state_shape`](crate::Description::state_shape).
    pub shape: String,
}

impl StateSchema {
    /// Writes a stored format: a list of the options, the inputs, `is_timed` and the shape. An input
    /// is a list of its source, its stream, a map from its fields to their types, and its key. Unless
    /// the input only appends, the name and the key of its kind follow.
    pub fn encode(&self) -> Vec<u8> {
        let inputs = self.inputs.iter().zip(&self.keys).enumerate().map(|(at, (input, key))| {
            let fields = input.fields.iter().map(|it| (it.name.clone(), it.holds.name().into()));
            let key = key.iter().map(|&index| Value::Int(index as i64));
            let [source, stream] = [&input.source, &input.stream].map(|it| it.as_str().into());
            let mut parts = vec![source, stream, Value::map(fields), Value::List(key.collect())];
            if let Some(kind) = self.kinds.get(at).filter(|it| **it != StreamKind::Append) {
                let (name, key) = kind.to_parts();
                parts
                    .extend([name.into(), Value::List(key.into_iter().map(Value::from).collect())]);
            }
            Value::List(parts)
        });
        let (inputs, mut bytes) = (Value::List(inputs.collect()), Vec::new());
        vec![self.options.clone(), inputs, self.is_timed.into(), self.shape.as_str().into()]
            .encode(&mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let all: Vec<Value> = Reader::new(bytes).read().ok()?;
        let [options, inputs, is_timed, shape] = all.first_chunk()?;
        let input = |input: &Value| {
            let [source, stream, Value::Map(fields), key] = input.as_list()?.first_chunk()? else {
                return None;
            };
            let field = |(name, holds): &(String, Value)| {
                Some(Field::new(name, Type::from_name(holds.as_str()?)?))
            };
            let fields: Vec<Field> = fields.iter().map(field).collect::<Option<_>>()?;
            let index =
                |it: &Value| usize::try_from(it.as_int()?).ok().filter(|it| *it < fields.len());
            let key: Vec<usize> = key.as_list()?.iter().map(index).collect::<Option<_>>()?;
            Some((
                Input { source: source.as_str()?.into(), stream: stream.as_str()?.into(), fields },
                key,
            ))
        };
        let kind = |input: &Value| match input.as_list()? {
            [_, _, _, _, name, key] => {
                let key = key.as_list()?.iter().map(|it| it.as_int()?.try_into().ok());
                Some(StreamKind::from_parts((name.as_str()?, &key.collect::<Option<Vec<_>>>()?)))
            }
            _ => Some(StreamKind::Append),
        };
        let kinds = inputs.as_list()?.iter().map(kind).collect::<Option<_>>()?;
        let (inputs, keys) = inputs.as_list()?.iter().map(input).collect::<Option<_>>()?;
        let (is_timed, shape) = (is_timed.as_bool()?, shape.as_str()?.into());
        Some(Self { options: options.clone(), inputs, keys, kinds, is_timed, shape })
    }
}

/// What a change does to a built-in's state, in words.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Evolution {
    /// How what is kept changes. This is empty if all stays as it is.
    pub kept: Vec<String>,
    pub starts_empty: Vec<String>,
}

/// What a task has restored.
#[derive(Clone, Debug)]
pub struct Restored {
    pub schema: StateSchema,
    /// The latest event time, and the highest watermark, that any of the bolt's tasks had had.
    pub event_time: Option<i64>,
    pub watermark: Option<i64>,
    /// When the checkpoint was taken.
    pub wall_time: i64,
}

/// Shows a built-in's state, for `gale query`.
pub trait StateInspector: Send {
    /// Runs once the state is loaded.
    fn start(&mut self, state: &mut State);

    /// What the state has of one key, by name. This is empty if it has nothing.
    fn key(&mut self, state: &mut State, key: &[u8]) -> Vec<(String, Value)>;
}
