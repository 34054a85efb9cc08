//! Reads an aggregate as it is written, such as `sum(price * count) where kind == 'sale'`.

use gale_expr::{Condition, Environment, Scalar};
use gale_operator::{Options, Problem, suggest};
use gale_tuple::{Field, Type, Value};

use super::computed::Computed;
use super::{Aggregate, FUNCTIONS, Function, MAX_TOP_K};
use crate::inputs::names;

const MAX_LAG: usize = 1000;

/// Reads the option `aggregates` of the built-in `kind`, and gives each one with its name.
pub fn read_aggregates<T>(
    options: &mut Options<'_>,
    kind: &str,
    fields: &[Field],
    parse: impl Fn(&Parser<'_>, &str) -> Result<T, Problem>,
) -> Option<Vec<(String, T)>> {
    if !options.has("aggregates") {
        let help = "add `aggregates: { n: count() }` under `with`";
        options.add(Problem::at(
            &["with"],
            format!("`{kind}` needs the option `aggregates`"),
            help,
        ));
    }
    let expected = "a map such as `{ n: count(), mean: avg(value) }`";
    let entries = options.typed("aggregates", expected, |value| match value {
        Value::Map(entries) if !entries.is_empty() => Some(entries),
        _ => None,
    })?;
    let parsed = entries.iter().enumerate().map(|(index, (name, call))| {
        let parser = Parser { fields, path: &["with", "aggregates", name], index };
        let parsed = parse(&parser, call.as_str().unwrap_or(name)).map_err(|it| options.add(it));
        Some((name.clone(), parsed.ok()?))
    });
    // Every mistake is reported, and not only the first.
    parsed.collect::<Vec<_>>().into_iter().collect()
}

/// Reads one aggregate of a bolt whose tuples have these fields.
pub struct Parser<'a> {
    fields: &'a [Field],
    /// Where the aggregate is in the topology file, and its index among the bolt's.
    path: &'a [&'a str],
    index: usize,
}

impl Parser<'_> {
    pub fn parse(&self, text: &str) -> Result<Aggregate, Problem> {
        let (name, argument, filter) = self.split(text.trim()).ok_or_else(|| {
            self.problem(
                format!("`{text}` is not an aggregate"),
                "write one like `count()` or `avg(value) where value > 0`; within `{ }`, one with a comma needs quotes",
            )
        })?;
        let name = name.trim().to_lowercase();
        let (function, argument, by) = self.function(&name, argument.trim())?;
        let is_whole =
            matches!((argument, function), ("" | "*", Function::Count | Function::Collect));
        let index = self.index_of(argument).filter(|_| !is_whole);
        let value = (!is_whole).then(|| self.value(&name, argument)).transpose()?;
        let field = value.as_ref().map(|it| Field::new(argument, it.field.holds));
        field.iter().try_for_each(|field| self.check_type(function, &name, field))?;
        let by = by.map(|text| self.value(&name, text)).transpose()?;
        by.iter().try_for_each(|by| self.check_type(Function::Min, &name, &by.field))?;

        let function = match (function, &field) {
            (Function::Quantile(share), Some(it)) if it.holds == Type::Decimal => {
                Function::DecimalQuantile(share)
            }
            _ => function,
        };
        let condition = |text: &str| Condition::of(&text.into(), self.path, self.env());
        let filter = filter.map(|text| Ok((condition(text)?, text.into()))).transpose()?;
        let is_plain = (is_whole || index.is_some()) && by.is_none() && filter.is_none();
        let computed = (!is_plain).then(|| Computed { index: self.index, value, by, filter });
        Ok(Aggregate { function, field, index, computed: computed.map(Into::into) })
    }

    /// Reads `lag(value)` or `lag(value, 3)`, as `last(value)` and how many rows back to look.
    pub fn parse_lag(&self, text: &str) -> Option<Result<(Aggregate, usize), Problem>> {
        let (name, argument, filter) = self.split(text.trim())?;
        name.trim().eq_ignore_ascii_case("lag").then(|| {
            let comma = outermost(argument, ',')
                .last()
                .filter(|_| self.index_of(argument.trim()).is_none());
            let (value, rows) =
                comma.map_or((argument, "1"), |at| (&argument[..at], &argument[at + 1..]));
            let rows = rows
                .trim()
                .parse()
                .ok()
                .filter(|rows| (1..=MAX_LAG).contains(rows) && filter.is_none());
            let rows = rows.filter(|_| !value.trim().is_empty()).ok_or_else(|| {
                let message = format!(
                    "`lag` takes a field and a number of rows from 1 to {MAX_LAG}, and no `where`"
                );
                self.problem(message, "write `lag(value)` or `lag(value, 3)`")
            })?;
            Ok((self.parse(&format!("last({value})"))?, rows))
        })
    }

    /// The function's name, what is in its brackets, and the condition after them.
    fn split<'t>(&self, text: &'t str) -> Option<(&'t str, &'t str, Option<&'t str>)> {
        let (name, rest) = text.split_once('(')?;
        // The name of a field may have brackets and quotes of its own.
        let is_field = |it: &str| self.index_of(it.trim()).is_some();
        let has_field =
            |it: &&str| is_field(it) || it.rsplit_once(',').is_some_and(|it| is_field(it.0));
        let has_filter = rest.split_whitespace().any(|word| word.eq_ignore_ascii_case("where"));
        let whole = rest.strip_suffix(')').filter(|it| has_field(it) && !has_filter);
        let end = whole.map(str::len).or_else(|| outermost(rest, ')').next())?;
        let (argument, after) = (&rest[..end], rest[end + 1..].trim_start());
        if after.is_empty() {
            return Some((name, argument, None));
        }
        let (word, condition) = after.split_once(char::is_whitespace)?;
        word.eq_ignore_ascii_case("where").then_some((name, argument, Some(condition.trim())))
    }

    /// The function, the text of its value, and for `min_by` and `max_by` the text of what it compares.
    fn function<'t>(
        &self,
        name: &str,
        argument: &'t str,
    ) -> Result<(Function, &'t str, Option<&'t str>), Problem> {
        let known = FUNCTIONS.iter().find(|(known, _)| *known == name);
        let (_, function) = *known.ok_or_else(|| {
            let help = suggest(name, &FUNCTIONS.map(|(name, _)| name));
            self.problem(format!("there is no aggregate `{name}`"), help)
        })?;
        let (second, example) = match name {
            "quantile" | "approx_quantile" => ("a number from 0 to 1".into(), "0.95"),
            "top_k" => (format!("a whole number from 1 to {MAX_TOP_K}"), "10"),
            "min_by" | "max_by" => ("what to compare".into(), "price"),
            _ => {
                let parts = argument.split_once(' ').filter(|_| self.index_of(argument).is_none());
                return match parts.filter(|(word, _)| word.eq_ignore_ascii_case("distinct")) {
                    Some((_, value)) if function == Function::Count => {
                        Ok((Function::Distinct, value.trim(), None))
                    }
                    Some(_) => {
                        Err(self.problem("only `count` takes `distinct`".into(), "remove the word"))
                    }
                    None => Ok((function, argument, None)),
                };
            }
        };
        let parsed = match function {
            Function::MinBy | Function::MaxBy => outermost(argument, ',')
                .last()
                .map(|at| (function, argument[..at].trim(), Some(argument[at + 1..].trim()))),
            _ => argument
                .rsplit_once(',')
                .and_then(|(value, it)| Some((function.with(it.trim())?, value.trim(), None))),
        };
        parsed.ok_or_else(|| {
            let help =
                format!("write `{name}(value, {example})`, in quotes if it is within `{{ }}`");
            self.problem(format!("`{name}` needs a field, and {second}"), help)
        })
    }

    /// A field by its name, whatever is in the name, or else an expression.
    fn value(&self, function: &str, text: &str) -> Result<Scalar, Problem> {
        let help = || suggest(text, &Vec::from_iter(names(self.fields)));
        let is_word = text.chars().all(|it| it.is_alphanumeric() || it == '_' || it == ' ')
            && !text.starts_with(|it: char| it.is_ascii_digit())
            && !text.contains(" in ");
        match self.index_of(text) {
            Some(index) => Ok(Scalar::of_field(index, &self.fields[index])),
            None if text.is_empty() => {
                Err(self.problem(format!("`{function}` needs a field"), help()))
            }
            None if is_word => {
                Err(self.problem(format!("its input has no field `{text}`"), help()))
            }
            None => Scalar::of(text, self.path, self.env()),
        }
    }

    fn check_type(&self, function: Function, name: &str, field: &Field) -> Result<(), Problem> {
        let Field { name: value, holds } = field;
        let help = match self.index_of(value) {
            _ if function.accepts(*holds) => return Ok(()),
            Some(_) => format!("give `{value}` another type under `emits`, such as `float`"),
            None => "convert it, as with `double()`".into(),
        };
        Err(self.problem(format!("`{name}` cannot take `{value}`, which is a {holds}"), help))
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        names(self.fields).position(|known| known == name)
    }

    fn env(&self) -> Environment<'_> {
        Environment { fields: self.fields, variables: &[] }
    }

    fn problem(&self, message: String, help: impl Into<String>) -> Problem {
        Problem::at(self.path, message, help.into())
    }
}

/// Each character with its place, and how many brackets it is in, unless it is in a string.
fn scan(text: &str) -> impl Iterator<Item = (usize, char, Option<i32>)> {
    let (mut depth, mut quote, mut is_raw, mut is_escaped) = (0, None, false, false);
    text.char_indices().map(move |(at, next)| {
        let found = (at, next, quote.is_none().then_some(depth));
        match (quote, next) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(_), '\\') => is_escaped = !is_raw,
            (Some(open), _) => quote = quote.filter(|_| next != open),
            (None, '\'' | '"') => (quote, is_raw) = (Some(next), text[..at].ends_with(['r', 'R'])),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        found
    })
}

/// The places of `wanted` that are in no brackets and no string.
fn outermost(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    scan(text).filter(move |it| (it.1, it.2) == (wanted, Some(0))).map(|it| it.0)
}

/// Keeps only the spaces in strings, and one between two words.
pub fn without_spaces(text: &str) -> String {
    let (mut kept, is_word) = (String::new(), |it: char| it.is_alphanumeric() || it == '_');
    for (at, next, _) in
        scan(text).filter(|(_, next, depth)| !next.is_whitespace() || depth.is_none())
    {
        if is_word(next) && kept.ends_with(is_word) && text[..at].ends_with(char::is_whitespace) {
            kept.push(' ');
        }
        kept.push(next);
    }
    kept
}
