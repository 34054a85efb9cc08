//! Reassembles lists, maps and groups from their leaf columns.

use std::ops::Range;

use gale_tuple::{DecodeError, Reader, Token, write};
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::column::Column;
use crate::json_write;

#[derive(Clone)]
pub struct FieldTree {
    pub name: String,
    is_repeated: bool,
    /// The definition level at which this node is present, and the repetition level at which it
    /// repeats.
    levels: (i16, i16),
    /// The range of this node's leaves, among the leaves that are read.
    pub columns: Range<usize>,
    children: Children,
}

#[derive(Clone)]
enum Children {
    Leaf,
    Group(Vec<FieldTree>),
    /// A wrapper level that exists only in Parquet's encoding of a list or a map.
    Only(Box<FieldTree>),
    Entry(Box<[FieldTree; 2]>),
}

impl FieldTree {
    /// Builds the tree of a field. Its leaves are numbered from `leaves`, which is advanced.
    pub fn of(field: &Type, leaves: &mut usize) -> Result<Self, String> {
        Self::within(field, (ConvertedType::NONE, 0, 0), leaves, gale_tuple::MAX_DEPTH)
    }

    fn within(
        field: &Type,
        (parent, definition, repetition): (ConvertedType, i16, i16),
        leaves: &mut usize,
        depth: usize,
    ) -> Result<Self, String> {
        use ConvertedType::{LIST, MAP, MAP_KEY_VALUE};
        let depth = depth.checked_sub(1).ok_or_else(|| DecodeError::TooDeep.to_string())?;
        let (info, name, first) = (field.get_basic_info(), field.name(), *leaves);
        let presence = if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED };
        let is_repeated = presence == Repetition::REPEATED;
        let levels = (
            definition + i16::from(presence != Repetition::REQUIRED),
            repetition + i16::from(is_repeated),
        );
        let children = if field.is_primitive() {
            *leaves += 1;
            Children::Leaf
        } else {
            let around = (info.converted_type(), levels.0, levels.1);
            let each = |child: &std::sync::Arc<Type>| Self::within(child, around, leaves, depth);
            let mut all = field.get_fields().iter().map(each).collect::<Result<Vec<_>, _>>()?;
            // Old writers gave these names to an item that is a group of one.
            let is_item = name == "array" || name.ends_with("_tuple");
            match (parent, info.converted_type(), all.len()) {
                (.., 0) => return Err(format!("the group `{name}` has no columns")),
                (MAP | MAP_KEY_VALUE, _, 2) if is_repeated => {
                    Children::Entry([all.remove(0), all.remove(0)].into())
                }
                (LIST | MAP, _, 1) if is_repeated && !is_item => {
                    Children::Only(all.remove(0).into())
                }
                (_, LIST | MAP | MAP_KEY_VALUE, 1) => Children::Only(all.remove(0).into()),
                _ => Children::Group(all),
            }
        };
        Ok(Self { name: name.into(), is_repeated, levels, columns: first..*leaves, children })
    }

    pub fn is_leaf(&self) -> bool {
        matches!(self.children, Children::Leaf) && !self.is_repeated
    }

    /// Writes the node's next value. A value that cannot be read sets `error`, and the columns stay
    /// in step.
    #[inline(always)]
    pub fn write(&self, columns: &mut [Column], out: &mut Vec<u8>, error: &mut Option<String>) {
        match self.is_leaf() && columns[self.columns.start].definition() >= self.levels.0 {
            true => self.write_leaf(columns, out, error),
            false => self.write_any(columns, out, error),
        }
    }

    #[inline(never)]
    fn write_any(&self, columns: &mut [Column], out: &mut Vec<u8>, error: &mut Option<String>) {
        let (first, start) = (self.columns.start, out.len());
        let open =
            if matches!(self.children, Children::Entry(_)) { write::map } else { write::list };
        if columns[first].definition() < self.levels.0 {
            columns[self.columns.clone()].iter_mut().for_each(Column::skip_null);
            return if self.is_repeated { open(out, 0) } else { write::null(out) };
        }
        if !self.is_repeated {
            return self.write_one(columns, out, error);
        }
        out.push(0);
        let mut count = 0;
        while count == 0 || columns[first].repetition() >= self.levels.1 {
            self.write_one(columns, out, error);
            count += 1;
        }
        write::patch_length(out, start, count, open);
    }

    #[inline(always)]
    fn write_leaf(&self, columns: &mut [Column], out: &mut Vec<u8>, error: &mut Option<String>) {
        let start = out.len();
        // The size is checked because one value of a dictionary may be repeated until it fills
        // memory.
        let column = &mut columns[self.columns.start];
        let written =
            column.write_next(out).and_then(|()| match out.len() > gale_tuple::MAX_ROW_BYTES {
                true => Err("it is larger than a tuple may be".into()),
                false => Ok(()),
            });
        if let Err(cause) = written {
            out.truncate(start);
            column.write_refused(out);
            error.get_or_insert(format!("column `{}`: {cause}", self.name));
        }
    }

    fn write_one(&self, columns: &mut [Column], out: &mut Vec<u8>, error: &mut Option<String>) {
        let start = out.len();
        match &self.children {
            Children::Leaf => self.write_leaf(columns, out, error),
            Children::Only(only) => only.write(columns, out, error),
            Children::Group(all) => {
                write::map(out, all.len());
                for tree in all {
                    write::str(out, &tree.name);
                    tree.write(columns, out, error);
                }
            }
            Children::Entry(entry) => {
                entry[0].write(columns, out, error);
                if !matches!(Reader::new(&out[start..]).token(), Ok(Token::Str(_))) {
                    let (key, mut json) = (out.split_off(start), Vec::new());
                    json_write::value(&mut Reader::new(&key), &mut json).ok();
                    write::str(out, String::from_utf8_lossy(&json).trim_matches('"'));
                }
                entry[1].write(columns, out, error);
            }
        }
    }
}
