//! Encodes rows as records of Avro or Protobuf.

use gale_operator::{Problem, suggest};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Row, Type};
use jiff::tz::TimeZone;
use smallvec::SmallVec;

use crate::binary::cause;
use crate::schema::Layout;
use crate::{Schema, Writer};

pub struct RecordWriter {
    schema: Schema,
    sources: Vec<Sources>,
    /// The zone of Avro's dates and local timestamps.
    zone: TimeZone,
}

/// Where the values of one input's records come from.
enum Sources {
    /// The field with this index is the whole record.
    Whole(Option<usize>),
    /// For each member of the record, the index of its field.
    Members(Vec<Option<usize>>),
}

impl RecordWriter {
    /// `whole` names the one field that is the record. Without it, fields go to the members of the
    /// same names.
    pub fn new(schema: Schema, inputs: &[Input], whole: Option<&str>, zone: TimeZone) -> Self {
        let sources = |input: &Input| {
            let find = |name: &str| input.fields.iter().position(|it| it.name == name);
            match (whole, schema.members(schema.root())) {
                (None, Some(members)) => {
                    Sources::Members(members.iter().map(|it| find(&it.name)).collect())
                }
                (None, None) => Sources::Whole((input.fields.len() == 1).then_some(0)),
                (Some(name), _) => Sources::Whole(find(name)),
            }
        };
        Self { sources: inputs.iter().map(sources).collect(), schema, zone }
    }

    /// Checks that the schema has a place for each of an input's fields but those that are
    /// `spare`, and that nothing which it needs is missing. `option` is the schema's.
    pub fn check(
        schema: &Schema,
        input: &Input,
        whole: Option<&str>,
        spare: &[&str],
        option: &str,
    ) -> Option<Problem> {
        let problem =
            |message: String, help: &str| Some(Problem::at(&["with", option], message, help));
        let misfit = |field: &Field, node| {
            let (own, Field { name, holds }) = (schema.holds(node), field);
            let message =
                format!("`{name}` is of the type `{holds}`, and the schema has `{own}` for it");
            problem(message, "convert it in a `select`, or change the schema")
                .filter(|_| !fits(*holds, own))
        };
        let Some(members) = schema.members(schema.root()).filter(|_| whole.is_none()) else {
            return match (whole, &input.fields[..]) {
                (None, [only]) => misfit(only, schema.root()),
                (None, _) => {
                    problem("the schema is for one value".into(), "name its field under `whole`")
                }
                (Some(name), all) => misfit(all.iter().find(|it| it.name == name)?, schema.root()),
            };
        };
        let for_field = |field: &Field| match members.iter().find(|it| it.name == field.name) {
            Some(member) => misfit(field, member.node),
            None if spare.contains(&&*field.name) => None,
            None => {
                let near = suggest(&field.name, &Vec::from_iter(members.iter().map(|it| &it.name)));
                let help =
                    format!("leave it out in a `select`, or add it to the schema; {near:.300}");
                problem(
                    format!("the schema has no field `{}`, which would be lost", field.name),
                    &help,
                )
            }
        };
        let takes_null = |node| matches!(&schema.layout, Layout::Avro(it) if it.write(node, b"\xc0", &TimeZone::UTC, &mut Vec::new()).is_ok());
        let mut needed = members.iter().filter(|it| it.default.is_none() && !takes_null(it.node));
        input.fields.iter().find_map(for_field).or_else(|| {
            let lacking =
                needed.find(|member| input.fields.iter().all(|it| it.name != member.name))?;
            let message = format!(
                "the schema needs `{}`, which `{}` does not emit",
                lacking.name, input.source
            );
            problem(message, "add it in a `select`, or give it a default in the schema")
        })
    }
}

/// Whether some values of a field can be written where the schema has this type.
fn fits(field: Type, own: Type) -> bool {
    let is_number = |it| matches!(it, Type::Int | Type::Float | Type::Decimal);
    field == own
        || (is_number(field) && is_number(own))
        || matches!(
            (field, own),
            (Type::Any, _)
                | (_, Type::Any)
                | (Type::String, Type::Bytes)
                | (Type::Time | Type::Decimal, Type::String)
        )
}

impl Writer for RecordWriter {
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let (mut reader, mut values) =
            (row.seek(0).map_err(cause)?, SmallVec::<[&[u8]; 16]>::new());
        while !reader.rest().is_empty() {
            values.push(reader.skip().map_err(cause)?);
        }
        let (root, value_at) =
            (self.schema.root(), |field: Option<usize>| values.get(field?).copied());
        let whole = |field| value_at(field).ok_or("it lacks the field to write");
        match (&self.schema.layout, &self.sources[input]) {
            (Layout::Json, _) => Err("its schema is not binary".into()),
            (Layout::Avro(schema), Sources::Whole(field)) => {
                schema.write(root, whole(*field)?, &self.zone, out)
            }
            (Layout::Avro(schema), Sources::Members(fields)) => schema.write_record(
                schema.members(root).unwrap_or_default(),
                |it| value_at(fields[it]),
                &self.zone,
                out,
            ),
            #[cfg(feature = "protobuf")]
            (Layout::Protobuf(schema), Sources::Whole(field)) => {
                schema.write(root, whole(*field)?, out)
            }
            #[cfg(feature = "protobuf")]
            (Layout::Protobuf(schema), Sources::Members(fields)) => schema.write_record(
                schema.record(root).ok_or("it is no record")?,
                |it| value_at(fields[it]),
                out,
            ),
        }
    }

    fn write_message(
        &mut self,
        input: usize,
        row: Row<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        self.write(input, row, out)
    }
}
