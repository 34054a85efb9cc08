//! The options `fields` and `add`: a row made of expressions.

use gale_operator::{Options, Problem, suggest};
use gale_tuple::{Field, Row, Type, Value, write};

use super::eval::{Frame, Node};
use super::field_types::{coerce, with_declared_types};
use super::value::Sort;
use super::{Scope, expression, failed};

#[derive(Debug, Default)]
pub struct Projection {
    pub fields: Vec<Field>,
    /// For each field, its expression and the text of that.
    parts: Vec<(Node, String)>,
    /// Whether it gives the frame's own row.
    pub is_identity: bool,
}

impl Projection {
    /// The scope's fields, and then these of its records.
    pub fn usual(scope: Scope<'_>, records: &[&str]) -> Self {
        let mut made = Self::default();
        let names = scope.fields.iter().map(|field| &*field.name).chain(records.iter().copied());
        names.for_each(|name| made.keep(name, scope).unwrap_or(()));
        made
    }

    /// Without `fields` it is the [usual](Self::usual) one.
    pub fn read(
        options: &mut Options<'_>,
        scope: Scope<'_>,
        usual: &[&str],
        emits: Option<&[Field]>,
    ) -> Option<Self> {
        let (mut made, mut problems) = (Self::default(), Vec::new());
        let expected = "an expression for each field, as in `{ total: price * count }`";
        let fields = options.typed("fields", expected, |value| match value {
            Value::Map(all) if !all.is_empty() => Some(value),
            Value::List(all) if !all.is_empty() => Some(value),
            _ => None,
        });
        match fields {
            Some(Value::Map(entries)) => made.compute("fields", entries, scope, &mut problems),
            Some(Value::List(names)) => {
                for (at, name) in names.iter().enumerate() {
                    let kept = made.keep(name.as_str().unwrap_or_default(), scope);
                    let path = ["with", "fields", &at.to_string()];
                    problems.extend(
                        kept.err().map(|(message, help)| Problem::at(&path, message, help)),
                    );
                }
            }
            _ => made = Self::usual(scope, usual),
        }
        let added = options.typed("add", expected, |value| match value {
            Value::Map(entries) => Some(entries),
            _ => None,
        });
        made.compute("add", added.map_or(&[], |it| it), scope, &mut problems);
        if !problems.is_empty() || (fields.is_none() && options.has("fields")) {
            problems.into_iter().for_each(|problem| options.add(problem));
            return None;
        }
        made.fields = with_declared_types(made.fields, emits);
        let mut parts = made.parts.iter().enumerate();
        made.is_identity = made.fields == scope.fields
            && parts.all(|(at, (node, _))| matches!(node, Node::Field(index, _) if *index == at));
        Some(made)
    }

    /// Or else a message and its help.
    fn keep(&mut self, name: &str, scope: Scope<'_>) -> Result<(), (String, String)> {
        let (node, holds) = if let Some(index) = scope.fields.iter().position(|it| it.name == name)
        {
            (Node::Field(index, scope.fields[index].holds), scope.fields[index].holds)
        } else if let Some(index) = scope.records.iter().position(|it| it.name == name) {
            let (fields, is_list) =
                (scope.records[index].fields.clone(), scope.records[index].is_list);
            (Node::Record { index, fields, is_list }, if is_list { Type::List } else { Type::Map })
        } else {
            let names: Vec<&str> = scope.fields.iter().map(|field| &*field.name).collect();
            return Err((format!("there is no field `{name}`"), suggest(name, &names)));
        };
        self.set(Field::new(name, holds), (node, name.into()));
        Ok(())
    }

    fn compute(
        &mut self,
        option: &str,
        entries: &[(String, Value)],
        scope: Scope<'_>,
        problems: &mut Vec<Problem>,
    ) {
        for (name, written) in entries {
            let path = ["with", option, name];
            match expression(written, &path, scope) {
                Ok((node, Sort::Of(holds), text)) => {
                    self.set(Field::new(name, holds), (node, text))
                }
                Ok((node, Sort::Null, text)) => self.set(Field::any(name), (node, text)),
                Ok((_, Sort::Duration, _)) => problems.push(Problem::at(
                    &path,
                    "a field cannot hold a duration",
                    "make a number of it, as in `(end - start).getSeconds()`",
                )),
                Err(problem) => problems.push(problem),
            }
        }
    }

    /// One of the same name is replaced where it stands.
    fn set(&mut self, field: Field, part: (Node, String)) {
        match self.fields.iter().position(|known| known.name == field.name) {
            Some(index) => (self.fields[index], self.parts[index]) = (field, part),
            None => {
                self.fields.push(field);
                self.parts.push(part);
            }
        }
    }

    /// Appends the row, or nothing on an error.
    #[inline]
    pub fn write<'a>(&'a self, frame: &mut Frame<'a, '_>, out: &mut Vec<u8>) -> Result<(), String> {
        if self.is_identity {
            out.extend_from_slice(frame.row);
            return Ok(());
        }
        let start = out.len();
        write::list(out, self.parts.len());
        for ((node, text), field) in self.parts.iter().zip(&self.fields) {
            let at = out.len();
            let written = match node {
                Node::Field(index, _) => Row(frame.row)
                    .seek(*index)
                    .and_then(|mut reader| reader.skip())
                    .map(|value| write::raw(out, value))
                    .map_err(|error| error.to_string()),
                _ => node.value(frame).and_then(|value| value.write(out, start)),
            };
            if let Err(error) = written.and_then(|()| coerce(out, at, field)) {
                out.truncate(start);
                return Err(failed(text, &error));
            }
        }
        Ok(())
    }
}
