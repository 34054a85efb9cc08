//! The aggregate functions of `window`: how they are written under `aggregates`, and their types.

mod accumulator;
mod exact_sum;
mod order;
mod quantile;
mod selection;
mod sketch;
mod sum;

use std::fmt;

use gale_operator::suggest;
use gale_tuple::decimal::{Fixed, MAX_DIGITS};
use gale_tuple::{Field, Token, Type};

pub use self::accumulator::Accumulator;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    Quantile(f64),
    /// A quantile of a `decimal` field.
    DecimalQuantile(f64),
    Stddev,
    First,
    Last,
    Collect,
    ApproxDistinct,
    ApproxQuantile(f64),
    TopK(u16),
}

const MAX_TOP_K: u16 = 1000;

const FUNCTIONS: [(&str, Function); 14] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("min", Function::Min),
    ("max", Function::Max),
    ("avg", Function::Avg),
    ("median", Function::Quantile(0.5)),
    ("quantile", Function::Quantile(f64::NAN)),
    ("stddev", Function::Stddev),
    ("first", Function::First),
    ("last", Function::Last),
    ("collect", Function::Collect),
    ("approx_distinct", Function::ApproxDistinct),
    ("approx_quantile", Function::ApproxQuantile(f64::NAN)),
    ("top_k", Function::TopK(0)),
];

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub function: Function,
    /// The index and the field that the function reads, or `None` if it takes the whole tuple.
    pub field: Option<(usize, Field)>,
}

/// A message, and what to do about it.
type ParseError = (String, String);

impl Aggregate {
    /// Reads `avg(value)`, for tuples with these fields.
    pub fn parse(text: &str, fields: &[Field]) -> Result<Self, ParseError> {
        let call = text.trim().strip_suffix(')').and_then(|call| call.split_once('('));
        let (name, argument) = call.ok_or_else(|| {
            (
                format!("`{text}` is not an aggregate"),
                "write one like `count()` or `avg(value)`; within `{ }`, one with a comma needs quotes".into(),
            )
        })?;
        let (name, mut argument) = (name.trim().to_lowercase(), argument.trim());
        let known = FUNCTIONS.iter().find(|(known, _)| *known == name);
        let (_, mut function) = *known.ok_or_else(|| {
            (
                format!("there is no aggregate `{name}`"),
                suggest(&name, &FUNCTIONS.map(|(name, _)| name)),
            )
        })?;
        if let Some((number, example)) = match &*name {
            "quantile" | "approx_quantile" => Some(("a number from 0 to 1".into(), "0.95")),
            "top_k" => Some((format!("a whole number from 1 to {MAX_TOP_K}"), "10")),
            _ => None,
        } {
            let parts = argument.rsplit_once(',');
            let parts =
                parts.and_then(|(field, it)| Some((field.trim(), function.with(it.trim())?)));
            (argument, function) = parts.ok_or_else(|| {
                let help =
                    format!("write `{name}(value, {example})`, in quotes if it is within `{{ }}`");
                (format!("`{name}` needs a field, and {number}"), help)
            })?;
        }
        if matches!((argument, function), ("" | "*", Function::Count | Function::Collect)) {
            return Ok(Self { function, field: None });
        }
        let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
        let index =
            names.iter().position(|known| *known == argument).ok_or_else(|| match argument {
                "" => (format!("`{name}` needs a field"), suggest("", &names)),
                _ => (format!("its input has no field `{argument}`"), suggest(argument, &names)),
            })?;
        let holds = fields[index].holds;
        if !function.accepts(holds) {
            let help = format!("give `{argument}` another type under `emits`, such as `float`");
            return Err((format!("`{name}` cannot take `{argument}`, which is a {holds}"), help));
        }
        if let (Function::Quantile(share), Type::Decimal) = (function, holds) {
            function = Function::DecimalQuantile(share);
        }
        Ok(Self { function, field: Some((index, fields[index].clone())) })
    }

    /// The type of the field that the function reads.
    pub fn input_type(&self) -> Type {
        self.field.as_ref().map_or(Type::Any, |(_, field)| field.holds)
    }

    /// Describes the value, as in "a string", if the function cannot take it.
    #[inline]
    pub fn unsupported_value(&self, value: Token<'_>) -> Option<String> {
        use Function::{Avg, DecimalQuantile, Sum};
        if let Token::Decimal(text) = value
            && matches!(
                (self.function, self.input_type()),
                (Sum | Avg | DecimalQuantile(_), Type::Decimal)
            )
            && Fixed::parse(text).is_err()
        {
            return Some(format!("a decimal of more than {MAX_DIGITS} digits"));
        }
        value.type_of().filter(|found| !self.function.accepts(*found)).map(|it| format!("a {it}"))
    }

    pub fn result_type(&self) -> Type {
        let holds = self.input_type();
        match self.function {
            Function::Avg if holds == Type::Decimal => holds,
            Function::Count | Function::ApproxDistinct => Type::Int,
            Function::ApproxQuantile(_) => Type::Float,
            Function::Avg | Function::Quantile(_) | Function::Stddev => Type::Float,
            // A sum of ints is a float if no int can hold it.
            Function::Sum if holds == Type::Int => Type::Any,
            Function::Collect | Function::TopK(_) => Type::List,
            _ => holds,
        }
    }
}

impl Function {
    /// The function with `number` as its second argument, if that is in range.
    fn with(self, number: &str) -> Option<Self> {
        let share = || number.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        match self {
            Self::TopK(_) => {
                number.parse().ok().filter(|k| (1..=MAX_TOP_K).contains(k)).map(Self::TopK)
            }
            Self::ApproxQuantile(_) => share().map(Self::ApproxQuantile),
            _ => share().map(Self::Quantile),
        }
    }

    #[inline]
    fn accepts(self, holds: Type) -> bool {
        match self {
            Self::Sum
            | Self::Avg
            | Self::Quantile(_)
            | Self::DecimalQuantile(_)
            | Self::ApproxQuantile(_)
            | Self::Stddev => matches!(holds, Type::Any | Type::Int | Type::Float | Type::Decimal),
            Self::Min | Self::Max => !matches!(holds, Type::List | Type::Map),
            Self::Count | Self::First | Self::Last | Self::Collect => true,
            Self::ApproxDistinct | Self::TopK(_) => true,
        }
    }
}

/// Shows as much of the aggregate as its state depends on. Checkpoints hold this text, so it must
/// not change.
impl fmt::Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = FUNCTIONS
            .iter()
            .find(|(name, function)| *function == self.function && *name != "median");
        let field = self.field.as_ref().map_or("", |(_, field)| &field.name);
        match self.function {
            Function::ApproxQuantile(_) => write!(f, "approx_quantile({field})"),
            Function::TopK(k) => write!(f, "top_k({field}, {k})"),
            _ => write!(f, "{}({field})", known.map_or("quantile", |(name, _)| name)),
        }
    }
}
