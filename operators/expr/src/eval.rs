//! Checked expressions, and running them on rows.

use std::cmp::Ordering;
use std::sync::Arc;

use gale_tuple::{DecodeError, Field, Row, Token, Type};
use regex::Regex;
use smallvec::SmallVec;

use super::functions::{CallError, Function};
use super::value::Val;

/// About how many bytes one expression may allocate for one tuple. Each iteration of a loop counts
/// as `ITERATION_COST` bytes.
const FUEL: usize = 256 << 20;
const ITERATION_COST: usize = 32;

#[derive(Debug)]
pub enum Node {
    Constant(Val<'static>),
    Field(usize, Type),
    /// The tuple as a map.
    Tuple(Arc<[Field]>),
    /// A field of a [variable](super::RowVariable) that has one row: the variable's index, and the
    /// field's.
    Member(usize, usize, Type),
    RowVariable {
        index: usize,
        fields: Arc<[Field]>,
        is_list: bool,
    },
    /// The variable of a macro, counted from the outermost.
    Local(usize),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Not(Box<Node>),
    Conditional(Box<[Node; 3]>),
    /// The first of these that is not null. Those after it are not run.
    Coalesce(Vec<Node>),
    Compare(Comparison, Box<[Node; 2]>),
    In(Box<[Node; 2]>),
    Has(Box<Node>, String),
    Call(&'static Function, Vec<Node>, Precision),
    RegexFunction(RegexFunction, Box<Node>, Regex),
    List(Vec<Node>),
    Map(Vec<[Node; 2]>),
    Comprehension(Box<Comprehension>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// What a call does when decimals cannot give its result, as past 38 digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// The call fails. An argument or the result is known to be a decimal.
    Exact,
    /// The call computes with floats. In untyped JSON a number is a decimal only because it has
    /// many digits, as `0.10000000000000001` has, and three such numbers must still multiply.
    OrFloat,
}

#[derive(Clone, Copy, Debug)]
pub enum RegexFunction {
    Matches,
    Find,
    FindAll,
}

/// A macro over the items of a list, or the keys of a map.
#[derive(Debug)]
pub struct Comprehension {
    pub range: Node,
    pub test: Node,
    pub kind: Macro,
}

#[derive(Debug)]
pub enum Macro {
    Exists,
    All,
    ExistsOne,
    List(Node),
}

/// The rows that one [variable](super::RowVariable) stands for.
pub type Rows<'a> = SmallVec<[&'a [u8]; 2]>;

/// What the names in an expression stand for during one evaluation.
pub struct Activation<'a, 'f> {
    pub row: &'a [u8],
    variables: &'f dyn Fn(usize) -> Rows<'a>,
    locals: Vec<Val<'a>>,
    fuel: usize,
}

impl<'a, 'f> Activation<'a, 'f> {
    #[inline]
    pub fn of(row: &'a [u8]) -> Self {
        Self::with(row, &|_| Rows::new())
    }

    /// `variables` returns the rows of each variable of the environment, by the variable's index.
    #[inline]
    pub fn with(row: &'a [u8], variables: &'f dyn Fn(usize) -> Rows<'a>) -> Self {
        Self { row, variables, locals: Vec::new(), fuel: FUEL }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), String> {
        self.fuel = self.fuel.checked_sub(bytes).ok_or("it takes too much work for one tuple")?;
        Ok(())
    }
}

impl Comparison {
    #[inline]
    fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::Unequal, |order| match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        })
    }

    fn of(self, a: &Val<'_>, b: &Val<'_>) -> Result<Option<bool>, String> {
        Ok(match (self, a, b) {
            (Self::Equal | Self::Unequal, ..) => Some(a.equals(b) == (self == Self::Equal)),
            (_, Val::Null, _) | (.., Val::Null) => None,
            _ => Some(self.holds(a.order(b).ok_or_else(|| cannot("compare", &[a, b]))?)),
        })
    }
}

impl Node {
    /// Runs a condition. `None` is null.
    #[inline]
    pub fn test<'a>(&'a self, activation: &mut Activation<'a, '_>) -> Result<Option<bool>, String> {
        // The commonest condition, a field against a constant, is decided without building a value.
        if let Self::Compare(comparison, sides) = self
            && let [Self::Field(index, holds), Self::Constant(constant)] = &**sides
            && let Some(order) = order_in_place(activation.row, *index, *holds, constant)
        {
            return Ok(Some(comparison.holds(order)));
        }
        self.test_any(activation)
    }

    fn test_any<'a>(&'a self, activation: &mut Activation<'a, '_>) -> Result<Option<bool>, String> {
        match self {
            Self::And(sides) => {
                short_circuit(false, sides.iter().map(|side| side.test(activation)))
            }
            Self::Or(sides) => short_circuit(true, sides.iter().map(|side| side.test(activation))),
            Self::Not(inner) => Ok(inner.test(activation)?.map(|is| !is)),
            Self::Compare(comparison, sides) => {
                comparison.of(&sides[0].value(activation)?, &sides[1].value(activation)?)
            }
            _ => match self.value(activation)? {
                Val::Bool(is) => Ok(Some(is)),
                Val::Null => Ok(None),
                other => Err(format!("a {} is no condition", other.expr_type().name())),
            },
        }
    }

    pub fn value<'a>(&'a self, activation: &mut Activation<'a, '_>) -> Result<Val<'a>, String> {
        let made = match self {
            Self::Constant(constant) => return Ok(constant.borrowed()),
            Self::Field(index, holds) => field(activation.row, *index, *holds)?,
            Self::Tuple(fields) => Val::of_row(activation.row, fields).map_err(damaged)?,
            Self::Member(variable, index, holds) => {
                match (activation.variables)(*variable).last() {
                    Some(row) => field(row, *index, *holds)?,
                    None => Val::Null,
                }
            }
            Self::RowVariable { index, fields, is_list } => {
                let mut maps =
                    (activation.variables)(*index).into_iter().map(|it| Val::of_row(it, fields));
                match is_list {
                    true => maps.collect::<Result<_, _>>().map(Val::List),
                    false => maps.next_back().unwrap_or(Ok(Val::Null)),
                }
                .map_err(damaged)?
            }
            Self::Local(depth) => match &activation.locals[*depth] {
                shared @ (Val::List(_) | Val::Map(_)) => return Ok(shared.clone()),
                other => other.clone(),
            },
            Self::And(_) | Self::Or(_) | Self::Not(_) | Self::Compare(..) => {
                self.test(activation)?.map_or(Val::Null, Val::Bool)
            }
            Self::Conditional(parts) => {
                let side = if parts[0].test(activation)? == Some(true) { 1 } else { 2 };
                return parts[side].value(activation);
            }
            Self::Coalesce(choices) => {
                let mut values = choices.iter().map(|choice| choice.value(activation));
                return values.find(|it| !matches!(it, Ok(Val::Null))).unwrap_or(Ok(Val::Null));
            }
            Self::In(sides) => match (sides[0].value(activation)?, sides[1].value(activation)?) {
                (_, Val::Null) => Val::Null,
                (item, Val::List(items)) => Val::Bool(items.iter().any(|it| it.equals(&item))),
                (Val::Str(key), map @ Val::Map(_)) => Val::Bool(map.entry(&key).is_some()),
                (_, Val::Map(_)) => Val::Bool(false),
                (_, other) => return Err(cannot("look in", &[&other])),
            },
            Self::Has(inner, key) => match inner.value(activation)? {
                map @ (Val::Map(_) | Val::Null) => Val::Bool(map.entry(key).is_some()),
                other => return Err(cannot("look in", &[&other])),
            },
            Self::Call(function, arguments, precision) => {
                call(function, arguments, *precision, activation)?
            }
            Self::RegexFunction(search, inner, regex) => match (inner.value(activation)?, search) {
                (Val::Null, _) => Val::Null,
                (Val::Str(text), RegexFunction::Matches) => Val::Bool(regex.is_match(&text)),
                (Val::Str(text), RegexFunction::Find) => {
                    Val::text(regex.find(&text).map_or("", |found| found.as_str()))
                }
                (Val::Str(text), RegexFunction::FindAll) => {
                    Val::List(regex.find_iter(&text).map(|it| Val::text(it.as_str())).collect())
                }
                (other, _) => return Err(cannot("search", &[&other])),
            },
            Self::List(items) => Val::List(
                items.iter().map(|item| item.value(activation)).collect::<Result<_, _>>()?,
            ),
            Self::Map(entries) => map(entries, activation)?,
            Self::Comprehension(comprehension) => comprehension.run(activation)?,
        };
        activation.spend(made.weight())?;
        Ok(made)
    }
}

impl Comprehension {
    fn run<'a>(&'a self, activation: &mut Activation<'a, '_>) -> Result<Val<'a>, String> {
        let items = match self.range.value(activation)? {
            Val::Null => return Ok(Val::Null),
            Val::List(items) => items,
            Val::Map(entries) => entries.iter().map(|(key, _)| Val::Str(key.clone())).collect(),
            other => return Err(cannot("go through", &[&other])),
        };
        activation.spend(items.len() * ITERATION_COST)?;
        let (depth, mut kept) = (activation.locals.len(), Vec::new());
        let mut iterations = items.iter().map(|item| {
            activation.locals.truncate(depth);
            activation.locals.push(item.clone());
            let fits = self.test.test(activation)?;
            if let (Some(true), Macro::List(value)) = (fits, &self.kind) {
                kept.push(value.value(activation)?);
            }
            Ok(fits)
        });
        let truth = |combined: Option<bool>| combined.map_or(Val::Null, Val::Bool);
        let result = match self.kind {
            Macro::Exists => short_circuit(true, iterations).map(truth),
            Macro::All => short_circuit(false, iterations).map(truth),
            Macro::ExistsOne => iterations
                .try_fold(0, |count, fits| Ok(count + usize::from(fits? == Some(true))))
                .map(|count| Val::Bool(count == 1)),
            Macro::List(_) => {
                iterations.try_for_each(|fits| fits.map(drop)).map(|()| Val::List(kept.into()))
            }
        };
        activation.locals.truncate(depth);
        result
    }
}

/// CEL's `&&` and `||`. Returns `decisive` if any result equals it, whatever the others are.
/// Otherwise returns the first error, or null if any result is null.
#[inline]
fn short_circuit(
    decisive: bool,
    results: impl Iterator<Item = Result<Option<bool>, String>>,
) -> Result<Option<bool>, String> {
    let mut combined = Ok(Some(!decisive));
    for result in results {
        match result {
            Ok(Some(is)) if is == decisive => return result,
            Ok(None) | Err(_) if combined.is_ok() => combined = result,
            _ => {}
        }
    }
    combined
}

/// Compares a field with a constant without decoding the field. Returns `None` if these types need
/// the general path.
#[inline]
fn order_in_place(
    row: &[u8],
    index: usize,
    holds: Type,
    constant: &Val<'_>,
) -> Option<Option<Ordering>> {
    let mut reader = Row(row).seek(index).ok()?;
    if let Val::Str(constant) = constant
        && let Some(text) = reader.short_str()
    {
        return Some(Some(text.cmp(constant.as_bytes())));
    }
    Some(match (reader.token().ok()?, constant) {
        (_, Val::Decimal(_)) => return None,
        (Token::Int(int), Val::Int(constant)) if holds != Type::Float => Some(int.cmp(constant)),
        (Token::Int(int), _) => (int as f64).partial_cmp(&constant.as_float()?),
        (Token::Float(float), _) => float.partial_cmp(&constant.as_float()?),
        _ => return None,
    })
}

fn field(row: &[u8], index: usize, holds: Type) -> Result<Val<'_>, String> {
    Row(row).seek(index).and_then(|mut reader| Val::read(&mut reader, holds)).map_err(damaged)
}

fn call<'a>(
    function: &Function,
    arguments: &'a [Node],
    precision: Precision,
    activation: &mut Activation<'a, '_>,
) -> Result<Val<'a>, String> {
    let values = arguments.iter().map(|argument| argument.value(activation));
    let values = values.collect::<Result<SmallVec<[_; 3]>, _>>()?;
    if values.iter().any(|value| matches!(value, Val::Null)) {
        return Ok(Val::Null);
    }
    let mut result = (function.call)(&values);
    if matches!(result, Err(CallError::Decimal(_))) && precision == Precision::OrFloat {
        match (function.call)(&Vec::from_iter(values.iter().map(Val::with_floats))) {
            Err(CallError::Types) => {}
            in_floats => result = in_floats,
        }
    }
    result.map_err(|error| match error {
        CallError::Decimal(error) => error.to_string(),
        CallError::Value(message) => message,
        CallError::Types => {
            let action = format!("apply `{}` to", super::compile::display_name(function.name));
            cannot(&action, &Vec::from_iter(&values))
        }
    })
}

fn map<'a>(
    entries: &'a [[Node; 2]],
    activation: &mut Activation<'a, '_>,
) -> Result<Val<'a>, String> {
    let mut made = Vec::with_capacity(entries.len());
    for [key, value] in entries {
        match key.value(activation)? {
            Val::Str(key) if made.iter().any(|(earlier, _)| *earlier == key) => {
                return Err(format!("the map has the key `{key:.80}` twice"));
            }
            Val::Str(key) => made.push((key, value.value(activation)?)),
            other => return Err(cannot("make a key of", &[&other])),
        }
    }
    Ok(Val::Map(made.into()))
}

fn cannot(action: &str, values: &[&Val<'_>]) -> String {
    let types: Vec<&str> = values.iter().map(|value| value.expr_type().name()).collect();
    format!("cannot {action} {}", types.join(" and "))
}

fn damaged(error: DecodeError) -> String {
    error.to_string()
}
