//! What a join emits for a left and a right tuple.

use gale_expr::{Activation, Condition, Environment, Projection, RowVariable, Rows};
use gale_operator::{Options, Output, Stamp};
use gale_tuple::{Field, write};

use super::SIDES;
use crate::builtin::BoltContext;
use crate::emit::{dead_letter_at, emit_at};
use crate::inputs::{copy_field, names};

/// Makes a row of a left and a right tuple.
pub struct PairEmitter {
    pub fields: Vec<Field>,
    /// For each of `fields`, its index on the left side and on the right side.
    indexes: Vec<[Option<usize>; 2]>,
    condition: Option<Condition>,
    pub projection: Projection,
}

/// A row of this side and one of the other, with the left one first.
pub fn paired<'a>(side: usize, row: &'a [u8], other: Option<&'a [u8]>) -> [Option<&'a [u8]>; 2] {
    if side == 0 { [Some(row), other] } else { [other, Some(row)] }
}

impl PairEmitter {
    pub fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let BoltContext { inputs, keys, .. } = context;
        let mut fields = context.key_fields();
        let mut indexes: Vec<_> =
            (0..fields.len()).map(|at| [0, 1].map(|side| keys[side].get(at).copied())).collect();
        let rest = |side: usize| {
            inputs[side].fields.iter().enumerate().filter(move |(at, _)| !keys[side].contains(at))
        };
        for (side, (at, field)) in (0..2).flat_map(|side| rest(side).map(move |it| (side, it))) {
            let mut field = field.clone();
            let mut is_taken = rest(1 - side).any(|(_, other)| other.name == field.name);
            while std::mem::take(&mut is_taken) || names(&fields).any(|name| name == field.name) {
                field.name = format!("{}_{}", SIDES[side], field.name);
            }
            fields.push(field);
            indexes.push([0, 1].map(|other| (other == side).then_some(at)));
        }
        let variables = [0, 1].map(|side| RowVariable {
            name: SIDES[side].into(),
            fields: inputs[side].fields[..].into(),
            is_list: false,
        });
        let env = Environment { fields: &fields, variables: &variables };
        let condition = Condition::read(options, env);
        let projection = Projection::read(options, env, &[], context.emits)?;
        Some(Self { fields, indexes, condition, projection })
    }

    /// Emits the pair unless `where` rules it out, and returns whether the pair matched. A pair
    /// whose expressions fail becomes a dead letter.
    pub fn emit(
        &self,
        pair: [Option<&[u8]>; 2],
        stamp: Stamp,
        row: &mut Vec<u8>,
        out: &mut Output,
    ) -> bool {
        match self.write(pair, row, &mut out.rows) {
            Ok(false) => return false,
            Ok(true) => emit_at(stamp, 0, out),
            Err(error) => dead_letter_at(row, &self.fields, stamp.time, error, out),
        }
        true
    }

    /// Whether `emit` would return true.
    pub fn matches(&self, pair: [Option<&[u8]>; 2]) -> bool {
        self.condition.is_none() || self.write(pair, &mut Vec::new(), &mut Vec::new()) != Ok(false)
    }

    /// Appends the pair's row to `rows` unless `where` rules it out, and returns whether it has. `row` is
    /// replaced by all the fields of both sides.
    #[inline]
    pub fn write(
        &self,
        pair: [Option<&[u8]>; 2],
        row: &mut Vec<u8>,
        rows: &mut Vec<u8>,
    ) -> Result<bool, String> {
        row.clear();
        write::list(row, self.indexes.len());
        for indexes in &self.indexes {
            let side = usize::from(pair[0].is_none() || indexes[0].is_none());
            copy_field(pair[side].unwrap_or_default(), indexes[side], row);
        }
        let variables = |side: usize| Rows::from_iter(pair[side]);
        let mut activation = Activation::with(row, &variables);
        let condition = self.condition.as_ref().filter(|_| pair.iter().all(Option::is_some));
        if !condition.map_or(Ok(true), |it| it.holds(&mut activation))? {
            return Ok(false);
        }
        self.projection.write(&mut activation, rows).map(|()| true)
    }
}
