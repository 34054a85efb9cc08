//! The `flatten` bolt.

use gale_expr::{coerce, type_error, with_declared_types};
use gale_operator::{
    Bolt, Fault, Inputs, Op, OpenContext, Options, Output, StreamKind, Takes, async_trait, suggest,
};
use gale_tuple::abi::{Action, Anchors, InputId};
use gale_tuple::{DecodeError, Field, Reader, Token, Type, convert_number, write};

use crate::builtin::{BoltContext, BuiltinBolt};
use crate::inputs::{all_have_deletes, kind_through, names};

/// The most output that one tuple may become, since all of that output is made in one call.
const MAX_BYTES: usize = 256 << 20;

pub struct Flatten {
    name: String,
    /// The index of the list's field. In the output, each item takes the list's place.
    index: usize,
    has_position: bool,
    keeps_empty: bool,
    has_deletes: bool,
    fields: Vec<Field>,
    /// The indexes of the other fields to which `emits` has given a type.
    narrowed: Vec<usize>,
}

impl BuiltinBolt for Flatten {
    const NAME: &'static str = "flatten";

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let mut fields = context.fields(options);
        let (name, item, position) =
            (options.required_text("field"), options.text("as"), options.text("position"));
        let keeps_empty = options.choice("empty", &[("drop", false), ("keep", true)]) == Some(true);
        let name = name?;
        let Some(index) = names(&fields).position(|known| known == name) else {
            let help = suggest(name, &Vec::from_iter(names(&fields)));
            options.refuse("field", format!("its input has no field `{name}`"), help);
            return None;
        };
        if !fields[index].holds.admits(Type::List) {
            let help = "make one with a `select`, as by `text.split(' ')`";
            options.refuse("field", format!("`{name}` is not a list"), help);
        }
        fields[index] = Field::any(item.unwrap_or(name));
        fields.extend(position.map(|name| Field::new(name, Type::Int)));
        for (option, name) in [("as", item), ("position", position)] {
            if names(&fields).filter(|known| Some(*known) == name).count() > 1 {
                options.refuse(option, "there is a field of that name already", "choose another");
            }
        }
        let typed = with_declared_types(fields.clone(), context.emits);
        let narrowed =
            (0..fields.len()).filter(|&at| at != index && typed[at] != fields[at]).collect();
        Some(Self {
            name: name.into(),
            index,
            has_position: position.is_some(),
            keeps_empty,
            has_deletes: all_have_deletes(options, context.kinds),
            fields: typed,
            narrowed,
        })
    }

    fn emits(&self) -> &[Field] {
        &self.fields
    }

    fn takes(_: &gale_tuple::Value) -> Vec<Takes> {
        vec![Takes::Changes]
    }

    fn kind(&self, inputs: &[StreamKind]) -> StreamKind {
        match kind_through(inputs, |field| {
            Some(field).filter(|it| *it != self.index && self.has_position)
        }) {
            StreamKind::Upsert(key) if self.has_position => {
                StreamKind::Upsert([&key[..], &[self.fields.len() - 1]].concat())
            }
            StreamKind::Upsert(_) => StreamKind::Retract,
            other => other,
        }
    }

    fn open(self, _: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(self))
    }
}

impl Flatten {
    /// Emits all of the items, or none.
    fn emit_items(&self, id: InputId, row: &[u8], out: &mut Output) -> Result<(), String> {
        let damaged = |error: DecodeError| error.to_string();
        let mut plain = Vec::new();
        let op =
            self.has_deletes.then(|| Op::split(gale_tuple::Row(row), &mut plain)).transpose()?;
        let row = if self.has_deletes { &plain } else { row };
        let values = values_of(row).map_err(damaged)?;
        let (list, field) =
            (values.get(self.index).ok_or("it has too few fields")?, &self.fields[self.index]);
        let mut items = match Reader::new(list).token().map_err(damaged)? {
            Token::List(_) => values_of(list).map_err(damaged)?,
            Token::Null => Vec::new(),
            other => return Err(format!("`{}`: {}", self.name, other.mismatch(Type::List))),
        };
        let others =
            self.narrowed.iter().filter_map(|&at| Some((*values.get(at)?, &self.fields[at])));
        let checked = items.iter().map(|item| (*item, field)).chain(others);
        let mut kept =
            checked.filter(|(value, field)| convert_number(value, field.holds).is_none());
        if let Some(error) = kept.find_map(|(value, field)| type_error(value, field)) {
            return Err(error);
        }
        if items.len().saturating_mul(row.len() - list.len()) > MAX_BYTES {
            return Err(
                "its items would make over 256MiB of tuples; `select` fewer fields first".into()
            );
        }
        let is_empty = items.is_empty();
        items.extend((is_empty && self.keeps_empty).then_some(&[0xc0][..]));
        for (position, item) in items.into_iter().enumerate() {
            write::list(&mut out.rows, self.fields.len() + usize::from(self.has_deletes));
            for (at, value) in values.iter().enumerate() {
                let start = out.rows.len();
                write::raw(&mut out.rows, if at == self.index { item } else { value });
                if at == self.index || self.narrowed.contains(&at) {
                    coerce(&mut out.rows, start, &self.fields[at])?;
                }
            }
            match (self.has_position, is_empty) {
                (true, true) => write::null(&mut out.rows),
                (true, false) => write::int(&mut out.rows, position as i64),
                (false, _) => {}
            }
            op.into_iter().for_each(|op| write::str(&mut out.rows, op.name()));
            out.cover_last_row(0, Anchors::One(id));
        }
        Ok(())
    }
}

fn values_of(list: &[u8]) -> Result<Vec<&[u8]>, DecodeError> {
    let mut reader = Reader::new(list);
    (0..reader.list()?).map(|_| reader.skip()).collect()
}

#[async_trait]
impl Bolt for Flatten {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        for (index, (id, _, row)) in inputs.iter().enumerate() {
            if out.is_full() {
                out.taken = Some(index);
                break;
            }
            if let Err(error) = self.emit_items(id, row.0, out) {
                out.actions.push(Action::Reject(id, error.into()));
            }
        }
        Ok(())
    }
}
