//! CEL expressions, for options such as `where` and `fields`.
//!
//! The `cel` crate only parses. Its interpreter has no static types and needs each tuple copied
//! into values of its own, so this crate checks and runs expressions itself, on encoded rows.
//!
//! A bolt compiles a [`Condition`] or a [`Projection`] once, in an [`Environment`]. It then runs
//! the result on each tuple, with an [`Activation`].

mod ascii;
mod compile;
mod eval;
mod field_types;
mod functions;
mod grouping;
mod numbers;
mod projection;
mod times;
mod value;

use std::sync::Arc;

use gale_operator::{Options, Problem};
use gale_tuple::{Field, Type, Value};

use self::compile::{CompileError, compile};
use self::eval::Node;
pub use self::eval::{Activation, Rows};
pub use self::field_types::{coerce, type_error, with_declared_types};
pub use self::grouping::TaskChooser;
pub use self::projection::Projection;
use self::value::ExprType;

/// The names that an expression can use.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub fields: &'a [Field],
    pub variables: &'a [RowVariable],
}

/// A name for another tuple, such as `left` in a join, or for a list of tuples. The tuple may be
/// missing.
#[derive(Clone, Debug)]
pub struct RowVariable {
    pub name: String,
    pub fields: Arc<[Field]>,
    pub is_list: bool,
}

/// An expression that is true, false or null.
#[derive(Debug)]
pub struct Condition {
    node: Node,
    text: String,
}

impl Condition {
    /// Reads the option `where`.
    pub fn read(options: &mut Options<'_>, env: Environment<'_>) -> Option<Self> {
        let written = options.typed("where", "an expression", Some)?;
        Self::of(written, &["with", "where"], env).map_err(|problem| options.add(problem)).ok()
    }

    pub fn of(written: &Value, path: &[&str], env: Environment<'_>) -> Result<Self, Problem> {
        let (node, expr_type, text) = expression(written, path, env)?;
        if !expr_type.may_be(Type::Bool) {
            let message =
                format!("a condition must be true or false, not of the type {}", expr_type.name());
            return Err(Problem::at(path, message, "compare it with something"));
        }
        Ok(Self { node, text })
    }

    /// Whether the condition is true. Null counts as false.
    #[inline]
    pub fn holds<'a>(&'a self, activation: &mut Activation<'a, '_>) -> Result<bool, String> {
        match self.node.test(activation) {
            Ok(result) => Ok(result == Some(true)),
            Err(error) => Err(failed(&self.text, &error)),
        }
    }
}

/// An expression whose value a field could hold.
#[derive(Debug)]
pub struct Scalar {
    node: Node,
    /// Its text as a name, and its type.
    pub field: Field,
}

impl Scalar {
    pub fn of(text: &str, path: &[&str], env: Environment<'_>) -> Result<Self, Problem> {
        let (node, expr_type, text) = expression(&text.into(), path, env)?;
        Ok(Self { node, field: Field::new(&text, field_type(expr_type, path)?) })
    }

    pub fn of_field(index: usize, field: &Field) -> Self {
        Self { node: Node::Field(index, field.holds), field: field.clone() }
    }

    /// Appends the encoded value.
    #[inline]
    pub fn write<'a>(
        &'a self,
        activation: &mut Activation<'a, '_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let at = out.len();
        let written = self.node.value(activation).and_then(|value| value.write(out, at));
        written
            .and_then(|()| coerce(out, at, &self.field))
            .map_err(|error| failed(&self.field.name, &error))
    }
}

fn field_type(expr_type: ExprType, path: &[&str]) -> Result<Type, Problem> {
    match expr_type {
        ExprType::Of(holds) => Ok(holds),
        ExprType::Null => Ok(Type::Any),
        ExprType::Duration => Err(Problem::at(
            path,
            "a field cannot hold a duration",
            "make a number of it, as in `(end - start).getSeconds()`",
        )),
    }
}

fn expression(
    written: &Value,
    path: &[&str],
    env: Environment<'_>,
) -> Result<(Node, ExprType, String), Problem> {
    let text = match written {
        Value::String(text) => text.clone(),
        Value::Null => "null".into(),
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Float(value) => format!("{value:?}"),
        _ => {
            let help = "put it in quotes, or YAML takes `[`, `{` and `: ` as its own";
            return Err(Problem::at(path, "this is not an expression", help));
        }
    };
    match compile(&text, &env) {
        Ok((node, expr_type)) => Ok((node, expr_type, text)),
        Err(CompileError { at, message, help }) => {
            Err(Problem::at(path, message, help).within(&text, at))
        }
    }
}

#[cold]
fn failed(text: &str, error: &str) -> String {
    format!("in `{:.200}`: {error}", text.trim())
}
