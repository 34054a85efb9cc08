//! Support for the built-in bolts that work out their own output fields. Such a bolt implements
//! [`BuiltinBolt`], and one reading of its options serves both to describe it and to open it.

use std::marker::PhantomData;

use gale_operator::changes::{OP, without_op};
use gale_operator::{
    Bolt, Declaration, Description, Evolution, Fault, Kind, Op, OpenContext, Operator, Options,
    Problem, StateInspector, StateSchema, StreamKind, Takes, async_trait,
};
use gale_state::Scope;
use gale_tuple::Field;
use gale_tuple::abi::{Input, Stream};

use crate::inputs::{check_keys, common_fields, have_same_names};

/// A built-in bolt whose options have been read.
pub trait BuiltinBolt: Sized + 'static {
    const NAME: &'static str;
    /// See [`Description::tells_inputs_apart`].
    const TELLS_INPUTS_APART: bool = false;
    /// See [`Kind::is_internal`].
    const IS_INTERNAL: bool = false;
    const STATE: StateReader =
        StateReader { evolve: |_, _| Ok(Evolution::default()), inspector: |_| None };

    /// Returns `None` if a mistake in the options leaves the bolt's output fields unknown.
    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self>;

    /// The fields of its rows, to which [`OP`] is added if they change.
    fn emits(&self) -> &[Field];

    /// See [`Description::takes`].
    fn takes(_options: &gale_tuple::Value) -> Vec<Takes> {
        Vec::new()
    }

    /// The kind of the default stream.
    fn kind(&self, _inputs: &[StreamKind]) -> StreamKind {
        StreamKind::Append
    }

    /// See [`Description::group_by`].
    fn group_by(&self) -> Vec<Vec<usize>> {
        Vec::new()
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        None
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault>;

    /// The bolt that wrote some state.
    fn of_schema(schema: &StateSchema) -> Option<Self> {
        let (inputs, kinds) = (&without_op(&schema.inputs, &schema.kinds), &schema.kinds);
        let context = BoltContext { inputs, kinds, keys: schema.keys.clone(), emits: None };
        schema.inputs.first()?;
        Self::read(&mut Options::new(Self::NAME, &schema.options), &context)
    }
}

/// What a bolt can say of saved state without running: [`Kind::evolve`] and [`Kind::inspector`].
pub struct StateReader {
    pub evolve: fn(&StateSchema, &StateSchema) -> Result<Evolution, String>,
    pub inspector: fn(&StateSchema) -> Option<Box<dyn StateInspector>>,
}

pub const UNREADABLE_SCHEMA: &str = "the options that its state was saved under cannot be read";

/// Describes the state of a bolt that has any.
pub struct StateDescriptor {
    /// Checkpoints hold this text, so it must not change.
    pub shape: String,
    pub needs_event_time: bool,
    /// Is appended to the advice for an input that has no event time, such as ", or write `time:
    /// arrival`".
    pub alternative: &'static str,
    pub streams: Vec<Stream>,
}

/// What a bolt knows of its place in the topology.
pub struct BoltContext<'a> {
    /// There is at least one input. An input with deletes lacks the field [`OP`] here.
    pub inputs: &'a [Input],
    pub kinds: &'a [StreamKind],
    /// For each input, the indexes of its key fields.
    pub keys: Vec<Vec<usize>>,
    /// The fields that the topology declares under `emits`, if it does.
    pub emits: Option<&'a [Field]>,
}

impl BoltContext<'_> {
    /// The fields that every input has. Inputs with different fields are reported as a problem.
    pub fn fields(&self, options: &mut Options<'_>) -> Vec<Field> {
        if !have_same_names(self.inputs) {
            let help = "give them the same `emits`, in the same order";
            options.add(Problem::at(&["inputs"], "its inputs must have the same fields", help));
        }
        common_fields(self.inputs)
    }

    /// Whether the rows of some input change.
    pub fn has_deletes(&self) -> bool {
        self.kinds.iter().any(StreamKind::has_deletes)
    }

    /// The fields of the key, as the first input names them.
    pub fn key_fields(&self) -> Vec<Field> {
        let field = |position: usize| {
            let all = self.inputs.iter().zip(&self.keys);
            let mut all = all.filter_map(|(input, key)| input.fields.get(*key.get(position)?));
            let first = all.next()?;
            let is_same = all.all(|other| other.holds == first.holds);
            Some(if is_same { first.clone() } else { Field::any(&first.name) })
        };
        (0..self.keys[0].len()).filter_map(field).collect()
    }
}

/// Adapts a [`BuiltinBolt`] to the catalogue's [`Kind`].
pub struct BuiltinKind<B>(PhantomData<fn() -> B>);

impl<B> Default for BuiltinKind<B> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

#[async_trait]
impl<B: BuiltinBolt> Kind for BuiltinKind<B> {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let mut description = Description {
            depends_on_inputs: true,
            tells_inputs_apart: B::TELLS_INPUTS_APART,
            takes: B::takes(declared.options),
            ..Description::default()
        };
        if declared.inputs.is_empty() {
            return description;
        }
        let keys = declared.groupings.iter().map(|grouping| grouping.by.clone()).collect();
        let kinds = &declared.kinds();
        let context = BoltContext {
            inputs: &without_op(declared.inputs, kinds),
            kinds,
            keys,
            emits: declared.emits,
        };
        let mut options = Options::new(B::NAME, declared.options);
        let bolt = B::read(&mut options, &context);
        description.problems = options.finish();
        let Some(bolt) = bolt else { return description };
        let (kind, mut emits) = (bolt.kind(kinds), bolt.emits().to_vec());
        if kind.has_deletes() && emits.iter().any(|it| it.name == OP) {
            let message = format!("its rows change, so it needs the field `{OP}` for itself");
            description.problems.push(Problem::at(
                &["with"],
                message,
                "give the other field a new name",
            ));
        }
        emits.extend(kind.has_deletes().then(Op::field));
        description.problems.extend(declared.disagreement(&emits));
        (description.emits, description.kinds, description.group_by) =
            (Some(emits), vec![kind], bolt.group_by());
        if let Some(StateDescriptor { shape, needs_event_time, alternative, streams }) =
            bolt.state_descriptor()
        {
            description.problems.extend(check_keys(B::NAME, declared));
            let mut inputs = declared.inputs.iter().zip(declared.groupings);
            if let Some((input, _)) = inputs.find(|(_, it)| needs_event_time && !it.has_event_time)
            {
                let message =
                    format!("`{}` goes by event time, but `{}` has none", B::NAME, input.source);
                let help =
                    format!("add `event_time: {{ field: at, lag: 5s }}` to the spout{alternative}");
                description.problems.push(Problem::at(&["inputs"], message, help));
            }
            (description.state_shape, description.streams) = (Some(shape), streams);
        }
        description
    }

    fn is_internal(&self) -> bool {
        B::IS_INTERNAL
    }

    fn evolve(&self, old: &StateSchema, new: &StateSchema) -> Result<Evolution, String> {
        (B::STATE.evolve)(old, new)
    }

    fn inspector(&self, schema: &StateSchema) -> Option<Box<dyn StateInspector>> {
        (B::STATE.inspector)(schema)
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        let OpenContext { setup, state, .. } = opening;
        let lacking = || Fault::Fatal("it was opened with no input or no options".into());
        // The last input of a stateful bolt carries its timers, which these built-ins do not use.
        let count = setup.inputs.len().saturating_sub(state.is_some().into());
        let inputs =
            Some(&setup.inputs[..count]).filter(|it| !it.is_empty()).ok_or_else(lacking)?;
        let emits = setup.streams.first().map(|stream| &stream.fields[..]);
        let mut kinds = opening.input_kinds.clone();
        kinds.resize(count, StreamKind::Append);
        let (inputs, kinds) = (&without_op(inputs, &kinds), &kinds);
        let context = BoltContext { inputs, kinds, keys: keys_of(opening, count), emits };
        let mut options = Options::new(B::NAME, &setup.options);
        let bolt = B::read(&mut options, &context);
        options.finish_opening()?;
        bolt.ok_or_else(lacking)?.open(opening).map(Operator::Bolt)
    }
}

/// The fields of the key of each of the first `count` inputs.
fn keys_of(opening: &OpenContext, count: usize) -> Vec<Vec<usize>> {
    let key = |input| match opening.state.as_ref().and_then(|it| it.scopes.get(input)) {
        Some(Scope::Keyed(by)) => by.clone(),
        _ => Vec::new(),
    };
    (0..count).map(key).collect()
}
