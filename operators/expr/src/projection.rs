//! The options `fields` and `add`: a row made of expressions.

use gale_operator::{Options, Problem, suggest};
use gale_tuple::{Field, Row, Type, Value, write};

use super::eval::{Activation, Node};
use super::field_types::{coerce, with_declared_types};
use super::{Environment, expression, failed};

#[derive(Debug, Default)]
pub struct Projection {
    pub fields: Vec<Field>,
    /// For each field, its expression and the expression's text.
    parts: Vec<(Node, String)>,
    /// Whether the output row is the input row, unchanged.
    pub is_identity: bool,
}

impl Projection {
    /// Copies the environment's fields, and then the variables with these names.
    pub fn pass_through(env: Environment<'_>, variables: &[&str]) -> Self {
        let mut projection = Self::default();
        let names = env.fields.iter().map(|field| &*field.name).chain(variables.iter().copied());
        names.for_each(|name| projection.copy_through(name, env).unwrap_or(()));
        projection
    }

    /// Reads the options `fields` and `add`. Without `fields`, the projection starts as
    /// [`Self::pass_through`].
    pub fn read(
        options: &mut Options<'_>,
        env: Environment<'_>,
        pass_through: &[&str],
        emits: Option<&[Field]>,
    ) -> Option<Self> {
        let (mut projection, mut problems) = (Self::default(), Vec::new());
        let expected = "an expression for each field, as in `{ total: price * count }`";
        let fields = options.typed("fields", expected, |value| match value {
            Value::Map(all) if !all.is_empty() => Some(value),
            Value::List(all) if !all.is_empty() => Some(value),
            _ => None,
        });
        match fields {
            Some(Value::Map(entries)) => projection.compute("fields", entries, env, &mut problems),
            Some(Value::List(names)) => {
                for (at, name) in names.iter().enumerate() {
                    let kept = projection.copy_through(name.as_str().unwrap_or_default(), env);
                    let path = ["with", "fields", &at.to_string()];
                    problems.extend(
                        kept.err().map(|(message, help)| Problem::at(&path, message, help)),
                    );
                }
            }
            _ => projection = Self::pass_through(env, pass_through),
        }
        let added = options.typed("add", expected, |value| match value {
            Value::Map(entries) => Some(entries),
            _ => None,
        });
        projection.compute("add", added.map_or(&[], |it| it), env, &mut problems);
        if !problems.is_empty() || (fields.is_none() && options.has("fields")) {
            problems.into_iter().for_each(|problem| options.add(problem));
            return None;
        }
        projection.fields = with_declared_types(projection.fields, emits);
        let mut parts = projection.parts.iter().enumerate();
        projection.is_identity = projection.fields == env.fields
            && parts.all(|(at, (node, _))| matches!(node, Node::Field(index, _) if *index == at));
        Some(projection)
    }

    /// Adds a field or a variable as it is. The error is a message and its help.
    fn copy_through(&mut self, name: &str, env: Environment<'_>) -> Result<(), (String, String)> {
        let (node, holds) = if let Some(index) = env.fields.iter().position(|it| it.name == name) {
            (Node::Field(index, env.fields[index].holds), env.fields[index].holds)
        } else if let Some(index) = env.variables.iter().position(|it| it.name == name) {
            let (fields, is_list) =
                (env.variables[index].fields.clone(), env.variables[index].is_list);
            (
                Node::RowVariable { index, fields, is_list },
                if is_list { Type::List } else { Type::Map },
            )
        } else {
            let names: Vec<&str> = env.fields.iter().map(|field| &*field.name).collect();
            return Err((format!("there is no field `{name}`"), suggest(name, &names)));
        };
        self.set(Field::new(name, holds), (node, name.into()));
        Ok(())
    }

    fn compute(
        &mut self,
        option: &str,
        entries: &[(String, Value)],
        env: Environment<'_>,
        problems: &mut Vec<Problem>,
    ) {
        for (name, written) in entries {
            let path = ["with", option, name];
            let typed = |(node, found, text)| Ok((super::field_type(found, &path)?, (node, text)));
            match expression(written, &path, env).and_then(typed) {
                Ok((holds, part)) => self.set(Field::new(name, holds), part),
                Err(problem) => problems.push(problem),
            }
        }
    }

    /// Adds a field, or replaces the field of the same name where it stands.
    fn set(&mut self, field: Field, part: (Node, String)) {
        match self.fields.iter().position(|known| known.name == field.name) {
            Some(index) => (self.fields[index], self.parts[index]) = (field, part),
            None => {
                self.fields.push(field);
                self.parts.push(part);
            }
        }
    }

    /// The index of the first field that is a plain copy of the input's field with this index.
    pub fn place_of(&self, input: usize) -> Option<usize> {
        self.parts
            .iter()
            .position(|(node, _)| matches!(node, Node::Field(index, _) if *index == input))
    }

    /// Appends the row, or nothing on an error.
    #[inline]
    pub fn write<'a>(
        &'a self,
        activation: &mut Activation<'a, '_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if self.is_identity {
            out.extend_from_slice(activation.row);
            return Ok(());
        }
        let start = out.len();
        write::list(out, self.parts.len());
        for ((node, text), field) in self.parts.iter().zip(&self.fields) {
            let at = out.len();
            let written = match node {
                Node::Field(index, _) => Row(activation.row)
                    .seek(*index)
                    .and_then(|mut reader| reader.skip())
                    .map(|value| write::raw(out, value))
                    .map_err(|error| error.to_string()),
                _ => node.value(activation).and_then(|value| value.write(out, start)),
            };
            if let Err(error) = written.and_then(|()| coerce(out, at, field)) {
                out.truncate(start);
                return Err(failed(text, &error));
            }
        }
        Ok(())
    }
}
