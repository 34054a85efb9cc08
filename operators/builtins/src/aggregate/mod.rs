//! The aggregate functions of `window`, `over` and `aggregate`: how they are written under `aggregates`, and their types.

mod accumulator;
mod computed;
mod exact_sum;
mod order;
mod parse;
mod quantile;
mod selection;
mod sketch;
mod sum;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use gale_operator::key;
use gale_tuple::decimal::{Fixed, MAX_DIGITS};
use gale_tuple::{Field, Reader, Token, Type};

pub use self::accumulator::Accumulator;
use self::computed::Computed;
pub use self::parse::{Parser, read_aggregates};
use crate::inputs::{as_map, copy_field};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    Count,
    /// `count(distinct ..)`.
    Distinct,
    Sum,
    Min,
    Max,
    MinBy,
    MaxBy,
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

/// The encoded argument of a tuple that an aggregate skips.
pub const NULL: &[u8] = &[0xc0];
const TRUE: &[u8] = &[0xc3];

const FUNCTIONS: [(&str, Function); 16] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("min", Function::Min),
    ("max", Function::Max),
    ("min_by", Function::MinBy),
    ("max_by", Function::MaxBy),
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
    /// The field that the function reads, or an expression's text and type. `None` if the function
    /// takes the whole tuple.
    pub field: Option<Field>,
    /// The index of that field, unless it is an expression.
    pub index: Option<usize>,
    pub computed: Option<Arc<Computed>>,
}

impl Aggregate {
    /// The type of the value that the function reads.
    pub fn input_type(&self) -> Type {
        self.field.as_ref().map_or(Type::Any, |field| field.holds)
    }

    /// Replaces `out` by what the row contributes, which is null if that is nothing.
    pub fn write_argument(
        &self,
        row: &[u8],
        fields: &[Field],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        out.clear();
        match (&self.computed, self.index) {
            (Some(computed), _) => return computed.write(self, row, fields, out),
            (None, Some(_)) => copy_field(row, self.index, out),
            (None, None) => out.extend_from_slice(&self.whole_argument(row, fields)),
        }
        self.index.map_or(Ok(()), |_| self.check(out))
    }

    /// What a row contributes to a function that takes the whole tuple.
    #[inline]
    pub fn whole_argument(&self, row: &[u8], fields: &[Field]) -> Cow<'static, [u8]> {
        if self.function == Function::Collect { as_map(row, fields).into() } else { TRUE.into() }
    }

    /// Whether both are written the same, apart from the spaces in their expressions.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.canonical_text() == other.canonical_text()
    }

    /// State is filed under this text, so it must not change.
    pub fn canonical_text(&self) -> String {
        match self.computed {
            Some(_) => parse::without_spaces(&self.to_string()),
            None => self.to_string(),
        }
    }

    /// Says why the accumulators of `old`, which is written the same, cannot go on under this one.
    pub fn check_successor_of(&self, old: &Self) -> Result<(), String> {
        let (was, holds) = (old.input_type(), self.input_type());
        let is_selected = matches!(Accumulator::new(self.function), Accumulator::Selected(..));
        match is_selected && !key::can_be_equal(was, holds) {
            true => Err(format!("it has `{self}` as {was}, which {holds} cannot hold")),
            false => Ok(()),
        }
    }

    /// Checks that the function can take this encoded value.
    #[inline]
    pub fn check(&self, value: &[u8]) -> Result<(), String> {
        let found = Reader::new(value).token().ok().and_then(|it| self.unsupported_value(it));
        found.map_or(Ok(()), |found| {
            let name = self.field.as_ref().map_or("", |field| &field.name);
            Err(format!("`{name}` is {found}, which `{self}` cannot take"))
        })
    }

    /// Describes the value, as in "a string", if the function cannot take it.
    #[inline]
    fn unsupported_value(&self, value: Token<'_>) -> Option<String> {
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
            Function::Count | Function::Distinct | Function::ApproxDistinct => Type::Int,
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
            Self::Distinct | Self::MinBy | Self::MaxBy => true,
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
        let field = self.field.as_ref().map_or("", |field| &field.name);
        let (name, computed) =
            (known.map_or("quantile", |(name, _)| name), self.computed.as_deref());
        match (self.function, computed.and_then(|it| it.by.as_ref())) {
            (Function::ApproxQuantile(_), _) => write!(f, "approx_quantile({field})"),
            (Function::TopK(k), _) => write!(f, "top_k({field}, {k})"),
            (Function::Distinct, _) => write!(f, "count(distinct {field})"),
            (_, Some(by)) => write!(f, "{name}({field}, {})", by.field.name),
            _ => write!(f, "{name}({field})"),
        }?;
        computed
            .and_then(|it| it.filter.as_ref())
            .map_or(Ok(()), |(_, text)| write!(f, " where {text}"))
    }
}
