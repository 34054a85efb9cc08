//! Resolves the names in CEL's syntax tree and checks its types.

use std::collections::HashSet;
use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SelectExpr, SourceInfo, operators,
};
use cel::parser::{ParseError, Parser};
use gale_operator::suggest;
use gale_tuple::{Field, Type};
use regex::Regex;

use super::eval::{Activation, Comparison, Comprehension, Macro, Node, Precision, RegexFunction};
use super::functions::{self, FUNCTIONS};
use super::value::{ExprType, Val};
use super::{Environment, ascii, numbers};

const MAX_BYTES: usize = 64 << 10;

/// The deepest nesting. The parser and the type checks recurse, so depth must be bounded.
const MAX_DEPTH: u16 = 32;

/// The stack of the parser's thread. The parser builds the whole tree of a chain such as `a + b +
/// ..` before refusing it, and recurses to free the tree. Only the part of the stack that is used
/// takes memory.
const STACK_BYTES: usize = 256 << 20;

const WHOLE_TUPLE: &str = "tuple";
const COALESCE: &str = "coalesce";

const COMPARISONS: [(&str, Comparison); 6] = [
    (operators::EQUALS, Comparison::Equal),
    (operators::NOT_EQUALS, Comparison::Unequal),
    (operators::LESS, Comparison::Less),
    (operators::LESS_EQUALS, Comparison::AtMost),
    (operators::GREATER, Comparison::Greater),
    (operators::GREATER_EQUALS, Comparison::AtLeast),
];

const ARITHMETIC: [&str; 6] = [
    operators::ADD,
    operators::SUBSTRACT,
    operators::MULTIPLY,
    operators::DIVIDE,
    operators::MODULO,
    operators::NEGATE,
];

const REGEX_FUNCTIONS: [(&str, RegexFunction, Type); 3] = [
    ("matches", RegexFunction::Matches, Type::Bool),
    ("find", RegexFunction::Find, Type::String),
    ("findAll", RegexFunction::FindAll, Type::List),
];

#[derive(Debug)]
pub struct CompileError {
    /// The bytes of the expression that are at fault.
    pub at: Range<usize>,
    pub message: String,
    pub help: String,
}

type Checked = Result<(Node, ExprType), CompileError>;

pub fn compile(text: &str, env: &Environment<'_>) -> Checked {
    if text.len() > MAX_BYTES {
        let (message, help) = ("the expression is over 64KiB".into(), "use a `lookup`".into());
        return Err(CompileError { at: 0..1, message, help });
    }
    std::thread::scope(|threads| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let started = thread.spawn_scoped(threads, || parse_and_check(text, env));
        let cause = match started.map(|thread| thread.join()) {
            Ok(Ok(checked)) => return checked,
            Ok(Err(_)) => "the parser has crashed".into(),
            Err(error) => error.to_string(),
        };
        Err(CompileError { at: 0..1, message: "cannot read the expression".into(), help: cause })
    })
}

fn parse_and_check(text: &str, env: &Environment<'_>) -> Checked {
    let parsed = Parser::new().max_recursion_depth(MAX_DEPTH).parse_with_source_info(text);
    let (tree, source_info) = parsed.map_err(|all| syntax_error(text, all.errors.first()))?;
    Compiler { env, source_info, locals: Vec::new(), exact: HashSet::new() }.check(&tree)
}

/// An operator without the `_` that stand for its operands.
pub fn display_name(name: &str) -> String {
    name.replace('_', "")
}

fn syntax_error(text: &str, error: Option<&ParseError>) -> CompileError {
    let (line, column) = error.map_or((1, 1), |error| error.pos);
    let before = text.split_inclusive('\n').take(line.max(1) as usize - 1).map(str::len).sum();
    let rest = text[before..].char_indices().nth(column.max(1) as usize - 1);
    let at = rest.map_or(text.len(), |(at, _)| before + at);
    let (rest, reported) = (text[at..].trim_end(), error.map_or("", |error| &error.msg));
    let word = rest.split_whitespace().next().unwrap_or_default();
    let (message, help) = match word {
        _ if reported.to_lowercase().contains("recursion") => {
            (format!("the expression is more than {MAX_DEPTH} deep"), "divide it between two bolts")
        }
        _ if !reported.starts_with("Syntax error") => (reported.into(), "this is CEL"),
        "" => ("the expression ends too soon".into(), "something is missing after this"),
        _ if word.starts_with(['"', '\'']) && !rest[1..].contains(&word[..1]) => {
            ("the string has no end".into(), "close its quotes")
        }
        _ => {
            let help = match &*word.to_lowercase() {
                "and" | "&" => "write `&&`",
                "or" | "|" => "write `||`",
                "is" => "write `== null` or `!= null`",
                _ if word.starts_with('=') => "to compare, write `==`",
                _ => "this is CEL, as in `price > 10 && kind == 'sale'`",
            };
            (format!("the expression cannot go on with `{word:.40}`"), help)
        }
    };
    let at = if word.is_empty() { text.trim_end().len().saturating_sub(1) } else { at };
    CompileError { at: at..at + word.len().max(1), message, help: help.into() }
}

struct Compiler<'s> {
    env: &'s Environment<'s>,
    source_info: SourceInfo,
    locals: Vec<String>,
    /// The ids of the literals, such as `0.19`, that are decimals because another operand is a
    /// decimal.
    exact: HashSet<u64>,
}

impl Compiler<'_> {
    fn error_at(
        &self,
        tree: &IdedExpr,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> CompileError {
        let (start, last) = self.source_info.offset_for(tree.id).unwrap_or_default();
        let (mut start, mut end) = (start as usize, last as usize + 1);
        // The parser places a call at its bracket, and a selection at its dot.
        let (before, after) = self.source_info.source.split_at_checked(start).unwrap_or_default();
        match &tree.expr {
            Expr::Call(call) if before.ends_with(&call.func_name) => {
                (start, end) = (start - call.func_name.len(), start)
            }
            Expr::Select(select) if after.starts_with('.') => {
                (start, end) = (start + 1, start + 1 + select.field.len())
            }
            _ => {}
        }
        CompileError { at: start..end, message: message.into(), help: help.into() }
    }

    fn check(&mut self, tree: &IdedExpr) -> Checked {
        let (node, expr_type) = match &tree.expr {
            Expr::Literal(literal) => return self.literal(tree, literal),
            Expr::Ident(name) => return self.name(tree, name),
            Expr::Select(select) => self.select(tree, select)?,
            Expr::Call(call) => self.call(tree, call)?,
            Expr::Comprehension(comprehension) => self.comprehension(tree, comprehension)?,
            Expr::List(list) => {
                let items = list.elements.iter().map(|item| Ok(self.check(item)?.0));
                (Node::List(items.collect::<Result<_, _>>()?), ExprType::Of(Type::List))
            }
            Expr::Map(map) => {
                let entries = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some(entry),
                    EntryExpr::StructField(_) => None,
                });
                let entries = entries
                    .map(|it| Ok([self.typed(&it.key, Type::String)?, self.check(&it.value)?.0]));
                (Node::Map(entries.collect::<Result<_, _>>()?), ExprType::Of(Type::Map))
            }
            Expr::Struct(_) | Expr::Unspecified => {
                return Err(self.error_at(tree, "Gale has no messages", "write a map: `{'a': 1}`"));
            }
        };
        self.fold(tree, node).map(|node| (node, expr_type))
    }

    /// Checks the operands of one operator or function. If one operand is a decimal then so are the
    /// literals in the others, or `price * (1 - 0.07)` would multiply by the float
    /// 0.9299999999999999.
    fn operands(&mut self, trees: &[&IdedExpr]) -> Result<Vec<(Node, ExprType)>, CompileError> {
        let mut checked = trees.iter().map(|it| self.check(it)).collect::<Result<Vec<_>, _>>()?;
        if checked.iter().any(|(_, expr_type)| *expr_type == ExprType::DECIMAL) {
            for (tree, operand) in trees.iter().zip(&mut checked) {
                if self.make_exact(tree) {
                    *operand = self.check(tree)?;
                }
            }
        }
        Ok(checked)
    }

    fn pair(&mut self, a: &IdedExpr, b: &IdedExpr) -> Result<[(Node, ExprType); 2], CompileError> {
        let mut both = self.operands(&[a, b])?;
        Ok([both.remove(0), both.remove(0)])
    }

    /// Makes decimals of the float literals from which this value is computed, and says whether
    /// any was still a float.
    fn make_exact(&mut self, tree: &IdedExpr) -> bool {
        let parts = match &tree.expr {
            Expr::Literal(LiteralValue::Double(_)) => return self.exact.insert(tree.id),
            Expr::List(list) => &list.elements[..],
            Expr::Call(call) if ARITHMETIC.contains(&&*call.func_name) => &call.args[..],
            Expr::Call(call) if call.func_name == operators::CONDITIONAL => &call.args[1..],
            _ => &[],
        };
        parts.iter().filter(|part| self.make_exact(part)).count() > 0
    }

    /// A float literal as a decimal, with every digit that it was written with.
    fn exact_literal(&self, tree: &IdedExpr, float: f64) -> Result<Val<'static>, CompileError> {
        let (start, last) = self.source_info.offset_for(tree.id).unwrap_or_default();
        let written =
            self.source_info.source.get(start as usize..=last as usize).unwrap_or_default();
        let sign = if float < 0.0 { "-" } else { "" };
        let written = format!("{sign}{}", written.trim_start_matches('-'));
        numbers::parse(&written).map_err(|_| {
            let message = format!("`{written:.80}` has more digits than a decimal can hold");
            self.error_at(tree, message, "convert the decimal with `double()`")
        })
    }

    /// Folds constants, so that a call such as `duration('1x')` fails when the topology is checked.
    fn fold(&self, tree: &IdedExpr, node: Node) -> Result<Node, CompileError> {
        let (Node::Call(_, parts, _) | Node::List(parts)) = &node else { return Ok(node) };
        if !parts.iter().all(|part| matches!(part, Node::Constant(_))) {
            return Ok(node);
        }
        let value = node.value(&mut Activation::of(&[])).map(|value| Node::Constant(value.owned()));
        value.map_err(|error| self.error_at(tree, error, "this fails for every tuple"))
    }

    fn typed(&mut self, tree: &IdedExpr, wanted: Type) -> Result<Node, CompileError> {
        match self.check(tree)? {
            (node, expr_type) if expr_type.may_be(wanted) => Ok(node),
            (_, expr_type) => {
                let message = format!("this is of the type {}", expr_type.name());
                Err(self.error_at(tree, message, format!("expected the type {wanted}")))
            }
        }
    }

    fn literal(&self, tree: &IdedExpr, literal: &LiteralValue) -> Checked {
        let value = match literal {
            LiteralValue::Null => Val::Null,
            LiteralValue::Boolean(value) => Val::Bool(**value),
            LiteralValue::Int(value) => Val::Int(**value),
            LiteralValue::Double(value) if self.exact.contains(&tree.id) => {
                self.exact_literal(tree, **value)?
            }
            LiteralValue::Double(value) => Val::Float(**value),
            LiteralValue::String(text) => Val::text(text.inner()),
            LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().to_vec().into()),
            LiteralValue::UInt(_) => {
                return Err(self.error_at(tree, "Gale has no unsigned ints", "remove the `u`"));
            }
        };
        let expr_type = value.expr_type();
        Ok((Node::Constant(value), expr_type))
    }

    fn name(&self, tree: &IdedExpr, name: &str) -> Checked {
        let Environment { fields, variables } = self.env;
        if let Some(depth) = self.locals.iter().rposition(|local| local == name) {
            return Ok((Node::Local(depth), ExprType::ANY));
        }
        if let Some(index) = variables.iter().position(|variable| variable.name == name) {
            let (fields, is_list) = (variables[index].fields.clone(), variables[index].is_list);
            let holds = if is_list { Type::List } else { Type::Map };
            return Ok((Node::RowVariable { index, fields, is_list }, ExprType::Of(holds)));
        }
        if name == WHOLE_TUPLE && fields.iter().all(|field| field.name != name) {
            return Ok((Node::Tuple((*fields).into()), ExprType::Of(Type::Map)));
        }
        let others: Vec<&str> = variables.iter().map(|variable| &*variable.name).collect();
        let (index, holds) = self.field(tree, name, fields, &others)?;
        Ok((Node::Field(index, holds), ExprType::Of(holds)))
    }

    fn field(
        &self,
        tree: &IdedExpr,
        name: &str,
        fields: &[Field],
        others: &[&str],
    ) -> Result<(usize, Type), CompileError> {
        let index = fields.iter().position(|field| field.name == name).ok_or_else(|| {
            let names = fields.iter().map(|field| &*field.name).chain(others.iter().copied());
            let help = suggest(name, &Vec::from_iter(names));
            self.error_at(tree, format!("there is no field `{name}`"), help)
        })?;
        Ok((index, fields[index].holds))
    }

    fn select(&mut self, tree: &IdedExpr, select: &SelectExpr) -> Checked {
        let map = self.check(&select.operand)?;
        if map.1 == ExprType::Of(Type::List) {
            let help =
                format!("take an item, as in `[0].{0}`, or all: `.map(it, it.{0})`", select.field);
            return Err(self.error_at(tree, "a list has no fields", help));
        }
        if !map.1.may_be(Type::Map) {
            let message = format!("a value of the type {} has no fields", map.1.name());
            return Err(self.error_at(tree, message, "only a map has"));
        }
        if select.test {
            return Ok((Node::Has(map.0.into(), select.field.clone()), ExprType::BOOL));
        }
        let key = (Node::Constant(Val::text(&select.field)), ExprType::Of(Type::String));
        self.function(tree, operators::INDEX, vec![map, key])
    }

    fn call(&mut self, tree: &IdedExpr, call: &CallExpr) -> Checked {
        let (mut name, mut target) = (call.func_name.clone(), call.target.as_deref());
        if target.is_some_and(|it| matches!(&it.expr, Expr::Ident(space) if space == "math"))
            && self.env.fields.iter().all(|field| field.name != "math")
        {
            (name, target) = (format!("math.{name}"), None);
        }
        let trees: Vec<&IdedExpr> = target.into_iter().chain(&call.args).collect();
        let comparison = COMPARISONS.iter().find(|(known, _)| *known == name);
        let search = REGEX_FUNCTIONS.iter().find(|(known, ..)| *known == name);
        let node = match (&*name, &trees[..], comparison, search) {
            (operators::LOGICAL_AND, [a, b], ..) => {
                Node::And([self.typed(a, Type::Bool)?, self.typed(b, Type::Bool)?].into())
            }
            (operators::LOGICAL_OR, [a, b], ..) => {
                Node::Or([self.typed(a, Type::Bool)?, self.typed(b, Type::Bool)?].into())
            }
            (operators::LOGICAL_NOT, [a], ..) => Node::Not(self.typed(a, Type::Bool)?.into()),
            (operators::CONDITIONAL, [test, a, b], ..) => {
                let (test, [a, b]) = (self.typed(test, Type::Bool)?, self.pair(a, b)?);
                let expr_type = a.1.common_type(b.1).unwrap_or(ExprType::ANY);
                return Ok((Node::Conditional([test, a.0, b.0].into()), expr_type));
            }
            (COALESCE, [_, _, ..], ..) => return self.coalesce(&trees),
            (operators::IN, [item, all], ..) => {
                let [item, (all, expr_type)] = self.pair(item, all)?;
                if !expr_type.may_be(Type::List) && !expr_type.may_be(Type::Map) {
                    let help = "for a part of a string, write `text.contains(part)`";
                    return Err(self.error_at(tree, "`in` needs a list or a map", help));
                }
                if let Node::Constant(Val::List(items)) = &all {
                    items
                        .iter()
                        .try_for_each(|it| self.comparable(tree, item.1, it.expr_type()))?;
                }
                Node::In([item.0, all].into())
            }
            (_, [a, b], Some((_, comparison)), _) => {
                let [a, b] = self.pair(a, b)?;
                self.comparable(tree, a.1, b.1)?;
                Node::Compare(*comparison, [a.0, b.0].into())
            }
            (_, [text, pattern], _, Some((_, search, result_type))) => {
                let text = self.typed(text, Type::String)?.into();
                return Ok((
                    Node::RegexFunction(*search, text, self.regex(pattern)?),
                    ExprType::Of(*result_type),
                ));
            }
            _ => {
                if let ("decimal", [number]) = (&*name, &trees[..]) {
                    self.make_exact(number);
                }
                let arguments = self.operands(&trees)?;
                if let ("round" | "math.round", [_, _, (Node::Constant(Val::Str(way)), _)]) =
                    (&*name, &arguments[..])
                    && let Err(help) = numbers::rounding(way)
                {
                    return Err(self.error_at(trees[2], "this is no way to round", help));
                }
                if matches!(&*name, "format" | "truncate") {
                    self.try_on_a_time(tree, &name, &arguments)?;
                }
                return self.function(tree, &name, arguments);
            }
        };
        Ok((node, ExprType::BOOL))
    }

    fn coalesce(&mut self, trees: &[&IdedExpr]) -> Checked {
        let (choices, mut common) = (self.operands(trees)?, ExprType::Null);
        for (tree, (_, own)) in trees.iter().zip(&choices) {
            common = common.common_type(*own).ok_or_else(|| {
                let message = format!("`coalesce` cannot mix {} and {}", common.name(), own.name());
                self.error_at(tree, message, CONVERT)
            })?;
        }
        let node = Node::Coalesce(choices.into_iter().map(|(node, _)| node).collect());
        // In `coalesce(ratio, 1) / 2` the first operand must divide as a float even when it is 1.
        let to_float = functions::named("double").filter(|_| common == ExprType::Of(Type::Float));
        Ok((
            to_float
                .into_iter()
                .fold(node, |node, it| Node::Call(it, vec![node], Precision::Exact)),
            common,
        ))
    }

    /// Finds a wrong format, unit or zone when the topology is checked, if they are written out.
    fn try_on_a_time(
        &self,
        tree: &IdedExpr,
        name: &str,
        arguments: &[(Node, ExprType)],
    ) -> Result<(), CompileError> {
        let rest = arguments.iter().skip(1).map(|(node, _)| match node {
            Node::Constant(value) => Some(value.clone()),
            _ => None,
        });
        let values: Option<Vec<_>> = [Some(Val::Time(0))].into_iter().chain(rest).collect();
        match functions::named(name).zip(values).map(|(function, it)| (function.call)(&it)) {
            Some(Err(functions::CallError::Value(error))) => {
                Err(self.error_at(tree, error, "this fails for every tuple"))
            }
            _ => Ok(()),
        }
    }

    fn comparable(&self, tree: &IdedExpr, a: ExprType, b: ExprType) -> Result<(), CompileError> {
        a.common_type(b).map(drop).ok_or_else(|| {
            let message = format!("cannot compare {} and {}", a.name(), b.name());
            self.error_at(tree, message, CONVERT)
        })
    }

    fn regex(&mut self, tree: &IdedExpr) -> Result<Regex, CompileError> {
        let Node::Constant(Val::Str(pattern)) = self.check(tree)?.0 else {
            return Err(self.error_at(tree, "a pattern must be written out", "write it in quotes"));
        };
        let ascii = ascii::rewrite(&pattern).map_err(|error| error.to_string());
        ascii.and_then(|it| Regex::new(&it).map_err(|error| error.to_string())).map_err(|cause| {
            let cause = cause.rsplit("error: ").next().unwrap_or_default();
            self.error_at(tree, "this is no regular expression", cause)
        })
    }

    fn function(&self, tree: &IdedExpr, name: &str, arguments: Vec<(Node, ExprType)>) -> Checked {
        if let (operators::INDEX, [(whole, _), (Node::Constant(Val::Str(key)), _)]) =
            (name, &arguments[..])
            && let Node::Tuple(fields) | Node::RowVariable { fields, is_list: false, .. } = whole
        {
            let (field, holds) = self.field(tree, key, fields, &[])?;
            let node = match whole {
                Node::RowVariable { index, .. } => Node::Member(*index, field, holds),
                _ => Node::Field(field, holds),
            };
            return Ok((node, ExprType::Of(holds)));
        }
        let function = functions::named(name).ok_or_else(|| {
            let names = FUNCTIONS.iter().map(|it| it.name).filter(|it| !it.contains('_'));
            let names: Vec<&str> =
                names.chain(REGEX_FUNCTIONS.map(|(name, ..)| name)).chain([COALESCE]).collect();
            let message = format!("there is no function `{name}` with these arguments");
            self.error_at(tree, message, suggest(name, &names))
        })?;
        let (mut nodes, types): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let result_type = function.result_type(&types).ok_or_else(|| {
            let found =
                types.iter().map(|expr_type| expr_type.name()).collect::<Vec<_>>().join(", ");
            let help = match name.contains('_') {
                true => CONVERT.into(),
                false => format!("it takes {}", function.takes()),
            };
            self.error_at(tree, format!("`{}` cannot take ({found})", display_name(name)), help)
        })?;
        if result_type != ExprType::DECIMAL && !types.contains(&ExprType::DECIMAL) {
            return Ok((Node::Call(function, nodes, Precision::OrFloat), result_type));
        }
        // In `(is_paid ? price : 1) / 2` the first operand must divide as a decimal even when it is 1.
        if let Some(to_decimal) = functions::named("decimal").filter(|it| it.name != name) {
            for (node, _) in
                nodes.iter_mut().zip(&types).filter(|(_, it)| **it == ExprType::DECIMAL)
            {
                if !matches!(
                    node,
                    Node::Field(..) | Node::Member(..) | Node::Constant(Val::Decimal(_))
                ) {
                    let inner = std::mem::replace(node, Node::Constant(Val::Null));
                    *node = Node::Call(to_decimal, vec![inner], Precision::Exact);
                }
            }
        }
        Ok((Node::Call(function, nodes, Precision::Exact), result_type))
    }

    /// Compiles a macro such as `map` or `exists`. The parser has expanded the macro into a fold,
    /// and running that fold as it is would copy the list of `map` for each item.
    fn comprehension(&mut self, tree: &IdedExpr, comprehension: &ComprehensionExpr) -> Checked {
        let (range, expr_type) = self.check(&comprehension.iter_range)?;
        if !expr_type.may_be(Type::List) && !expr_type.may_be(Type::Map) {
            let message = format!("cannot go through a value of the type {}", expr_type.name());
            return Err(self.error_at(
                &comprehension.iter_range,
                message,
                "expected a list or a map",
            ));
        }
        self.locals.push(comprehension.iter_var.clone());
        let always = || Node::Constant(Val::Bool(true));
        let (test, kind) = match as_call(&comprehension.loop_step) {
            (operators::LOGICAL_OR, [_, test]) => (self.typed(test, Type::Bool)?, Macro::Exists),
            (operators::LOGICAL_AND, [_, test]) => (self.typed(test, Type::Bool)?, Macro::All),
            (operators::CONDITIONAL, [test, step, _]) => {
                (self.typed(test, Type::Bool)?, self.appended(step)?)
            }
            (operators::ADD, _) => (always(), self.appended(&comprehension.loop_step)?),
            _ => return Err(self.error_at(tree, "Gale lacks this macro", "use `map` or `filter`")),
        };
        self.locals.pop();
        let result_type = if matches!(kind, Macro::List(_)) { Type::List } else { Type::Bool };
        Ok((
            Node::Comprehension(Comprehension { range, test, kind }.into()),
            ExprType::Of(result_type),
        ))
    }

    /// Tells the fold step `result + [item]`, which builds a list, from `result + 1`, which counts.
    fn appended(&mut self, step: &IdedExpr) -> Result<Macro, CompileError> {
        if let (_, [_, IdedExpr { expr: Expr::List(list), .. }]) = as_call(step)
            && let [item] = &list.elements[..]
        {
            return Ok(Macro::List(self.check(item)?.0));
        }
        Ok(Macro::ExistsOne)
    }
}

const CONVERT: &str = "give the field a type under `emits`, or convert one side with `int()`, \
                       `double()`, `string()`, `timestamp()` or `duration()`";

fn as_call(tree: &IdedExpr) -> (&str, &[IdedExpr]) {
    if let Expr::Call(call) = &tree.expr { (&call.func_name, &call.args) } else { ("", &[]) }
}
