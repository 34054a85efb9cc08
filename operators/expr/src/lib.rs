//! CEL expressions. The `cel` crate parses them. Its interpreter has no static types and needs each
//! tuple copied into values of its own, so checking and running are done here, on encoded rows.

mod ascii;
mod compile;
mod eval;
mod field_types;
mod functions;
mod numbers;
mod projection;
mod value;

use std::sync::Arc;

use gale_operator::{Options, Problem};
use gale_tuple::{Field, Type, Value};

use self::compile::{Mistake, compile};
use self::eval::Node;
pub use self::eval::{Frame, Rows};
pub use self::field_types::{coerce, type_error, with_declared_types};
pub use self::projection::Projection;
use self::value::Sort;

/// The names that an expression can use.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub fields: &'a [Field],
    pub records: &'a [Record],
}

/// A name for another tuple, which may be missing, or for a list of them.
#[derive(Clone, Debug)]
pub struct Record {
    pub name: String,
    pub fields: Arc<[Field]>,
    pub is_list: bool,
}

#[derive(Debug)]
pub struct Condition {
    node: Node,
    text: String,
}

impl Condition {
    /// The option `where`.
    pub fn read(options: &mut Options<'_>, scope: Scope<'_>) -> Option<Self> {
        let written = options.typed("where", "an expression", Some)?;
        Self::of(written, &["with", "where"], scope).map_err(|problem| options.add(problem)).ok()
    }

    pub fn of(written: &Value, path: &[&str], scope: Scope<'_>) -> Result<Self, Problem> {
        let (node, sort, text) = expression(written, path, scope)?;
        if !sort.may_be(Type::Bool) {
            let message =
                format!("a condition must be true or false, not of the type {}", sort.name());
            return Err(Problem::at(path, message, "compare it with something"));
        }
        Ok(Self { node, text })
    }

    /// Null is not true.
    #[inline]
    pub fn holds<'a>(&'a self, frame: &mut Frame<'a, '_>) -> Result<bool, String> {
        match self.node.test(frame) {
            Ok(result) => Ok(result == Some(true)),
            Err(error) => Err(failed(&self.text, &error)),
        }
    }
}

fn expression(
    written: &Value,
    path: &[&str],
    scope: Scope<'_>,
) -> Result<(Node, Sort, String), Problem> {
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
    match compile(&text, &scope) {
        Ok((node, sort)) => Ok((node, sort, text)),
        Err(Mistake { at, message, help }) => {
            Err(Problem::at(path, message, help).within(&text, at))
        }
    }
}

#[cold]
fn failed(text: &str, error: &str) -> String {
    format!("in `{:.200}`: {error}", text.trim())
}
