//! Streams whose rows change: the kinds of stream, and what a reader can take.
//!
//! A tuple of a changing stream has one more field at its end, [`OP`], which says whether its row is
//! inserted or deleted. An update is a delete of the old row and then an insert of the new one. So
//! queues, dead letters, taps and every SDK carry changes as they carry any field.

use gale_tuple::abi::Input;
use gale_tuple::{Field, Reader, Row, Token, Type, Value, write};

pub const OP: &str = "_op";

/// The fields and the operations of a [`StreamKind::Log`], beside those of any changing stream.
pub mod log {
    /// See [`StreamKind::Versions`](super::StreamKind::Versions).
    pub const VERSIONS: &str = "versions";
    /// The row's key, where the topology need not name it. A row whose key is null is passed on as it
    /// is, and is not remembered.
    pub const KEY: &str = "_key";
    /// The key that the row had before, if that was another. With a null key, all of the old row.
    pub const OLD_KEY: &str = "_old_key";
    /// The indexes of the fields that the source has left out, because they have not changed. An index's
    /// complement says that the field's value cannot be read.
    pub const UNCHANGED: &str = "_unchanged";
    /// When the change was committed.
    pub const TIME: &str = "_time";
    /// The fields that readers of the table do not get.
    pub const HIDDEN: [&str; 5] = [KEY, OLD_KEY, UNCHANGED, TIME, super::OP];

    pub const TRUNCATE: &str = "truncate";
    /// Rows that are not inserted again between these two operations are deleted.
    pub const BEGIN_SNAPSHOT: &str = "begin-snapshot";
    pub const END_SNAPSHOT: &str = "end-snapshot";
    /// The key's row will not change again, so it need not be remembered.
    pub const FINAL: &str = "final";
    /// Only moves the watermark.
    pub const HEARTBEAT: &str = "heartbeat";

    /// The event time of a first snapshot, whose rows count as having always been there. It is the
    /// start of the year 1.
    pub const SNAPSHOT_TIME: i64 = -62_135_596_800_000_000;

    /// The fields of a log, for a table with these.
    pub fn fields(table: &[gale_tuple::Field]) -> Vec<gale_tuple::Field> {
        use gale_tuple::{Field, Type};
        let types = [Type::Any, Type::Any, Type::List, Type::Time, Type::String];
        let own = HIDDEN.into_iter().zip(types).map(|(name, holds)| Field::new(name, holds));
        table.iter().cloned().chain(own).collect()
    }
}

/// Reads the option `primary_key` of a spout, as indexes into the fields of its rows.
pub fn primary_key(
    written: &Value,
    fields: &[Field],
    options: &mut crate::Options<'_>,
) -> Option<Vec<usize>> {
    let names = Vec::from_iter(fields.iter().map(|it| &*it.name));
    let mut index = |name: &Value| {
        let name = name.as_str().unwrap_or_default();
        let index = names.iter().position(|it| *it == name);
        if index.is_none() {
            options.refuse(
                "primary_key",
                format!("it emits no field `{name}`"),
                crate::suggest(name, &names),
            );
        }
        index
    };
    written
        .as_list()
        .filter(|it| !it.is_empty())
        .unwrap_or(std::slice::from_ref(written))
        .iter()
        .map(&mut index)
        .collect()
}

/// Refuses a field of a table that has the name of one of a log's own.
pub fn check_table_fields(fields: &[Field]) -> Option<crate::Problem> {
    let name = &fields.iter().find(|it| log::HIDDEN.contains(&&*it.name))?.name;
    Some(crate::Problem::at(
        &["emits"],
        format!("`{name}` is a field that Gale adds to changes itself"),
        "remove it",
    ))
}

/// What the tuples of a stream mean. A key is a list of indexes into the stream's fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StreamKind {
    /// Each tuple is a new row.
    #[default]
    Append,
    /// Inserts and deletes, which leave at most one row for each key, and come in order for each key.
    Upsert(Vec<usize>),
    /// Inserts and deletes of any rows.
    Retract,
    /// Each tuple is a newer version of some row, and has no [`OP`]. Most readers take the versions as
    /// rows. If `has_log`, the component also emits them as a [`log`], when it is given the stream [`log::VERSIONS`].
    Versions { has_log: bool },
    /// Changes as a source has them, where a delete may have only its key and an update lacks the old
    /// row. Only the bolt `normalize` reads such a stream.
    Log(Option<Vec<usize>>),
}

impl StreamKind {
    /// Whether the stream has inserts and deletes of whole rows.
    pub fn has_deletes(&self) -> bool {
        matches!(self, Self::Upsert(_) | Self::Retract)
    }

    pub fn key(&self) -> Option<&[usize]> {
        match self {
            Self::Upsert(key) | Self::Log(Some(key)) => Some(key),
            _ => None,
        }
    }

    /// The kind after a bolt that makes one row of each. `place_of` says where a field goes unchanged.
    pub fn through(&self, place_of: impl Fn(usize) -> Option<usize>) -> Self {
        match self {
            Self::Upsert(key) => key
                .iter()
                .map(|&it| place_of(it))
                .collect::<Option<_>>()
                .map_or(Self::Retract, Self::Upsert),
            Self::Versions { .. } => Self::Versions { has_log: false },
            other => other.clone(),
        }
    }

    /// A name and a key, which are a stored format.
    pub fn to_parts(&self) -> (&'static str, Vec<u32>) {
        let name = match self {
            Self::Append => "",
            Self::Upsert(_) => "upsert",
            Self::Retract => "retract",
            Self::Versions { has_log: true } => "versions",
            Self::Versions { has_log: false } => "keyless versions",
            Self::Log(Some(_)) => "log",
            Self::Log(None) => "keyless log",
        };
        (name, self.key().unwrap_or_default().iter().map(|&it| it as u32).collect())
    }

    pub fn from_parts((name, key): (&str, &[u32])) -> Self {
        let key = key.iter().map(|&it| it as usize).collect();
        match name {
            "upsert" => Self::Upsert(key),
            "retract" => Self::Retract,
            "versions" => Self::Versions { has_log: true },
            "keyless versions" => Self::Versions { has_log: false },
            "log" => Self::Log(Some(key)),
            "keyless log" => Self::Log(None),
            _ => Self::Append,
        }
    }
}

/// The inputs without the field [`OP`] of those that have deletes.
pub fn without_op(inputs: &[Input], kinds: &[StreamKind]) -> Vec<Input> {
    let mut inputs = inputs.to_vec();
    for (input, _) in inputs.iter_mut().zip(kinds).filter(|(_, kind)| kind.has_deletes()) {
        input.fields.pop();
    }
    inputs
}

/// Names an option of a built-in under which the same input gives other rows than before, apart from
/// fields that come or go. A delete would then not match the insert of its row.
pub fn redefines(old: &Value, new: &Value) -> Option<String> {
    let (Value::Map(was), Value::Map(now)) = (old, new) else { return None };
    let names = was.iter().chain(now).map(|(name, _)| &**name);
    let mut others = names.filter(|it| !["fields", "add", "expire"].contains(it));
    if let Some(name) = others.find(|it| old.get(it) != new.get(it)) {
        return Some(format!("`{name}`"));
    }
    let expression = |options: &Value, name: &str| {
        ["add", "fields"].into_iter().find_map(|option| options.get(option)?.get(name).cloned())
    };
    let maps = ["add", "fields"].into_iter().filter_map(|option| old.get(option));
    let mut computed = maps.flat_map(|it| if let Value::Map(all) = it { &all[..] } else { &[] });
    let is_changed = |(name, _): &&(String, Value)| {
        expression(new, name).is_some_and(|now| Some(now) != expression(old, name))
    };
    computed.find(is_changed).map(|(name, _)| format!("expression for `{name}`"))
}

/// What a bolt can do with an input whose rows change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Takes {
    /// Nothing. The text says what to do instead, if the bolt has advice of its own.
    Appends(Option<String>),
    /// It passes changes on, or writes them.
    Changes,
    /// It keeps the rows, so it needs a delete for each version that is replaced.
    Table,
    /// It needs the changes in order, with one row at a time for each value of these fields.
    Upserts(Vec<String>),
}

impl Default for Takes {
    fn default() -> Self {
        Self::Appends(None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Insert,
    Delete,
}

impl Op {
    pub fn field() -> Field {
        Field::new(OP, Type::String)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
        }
    }

    /// 1 for an insert and -1 for a delete.
    pub fn sign(self) -> i64 {
        if self == Self::Insert { 1 } else { -1 }
    }

    /// Replaces `plain` by the row without its last field, and returns what that field says.
    #[inline]
    pub fn split(row: Row<'_>, plain: &mut Vec<u8>) -> Result<Self, String> {
        let mut reader = Reader::new(row.0);
        let count = reader.list().unwrap_or(0).saturating_sub(1);
        let values = reader.rest();
        (0..count).try_for_each(|_| reader.skip().map(drop)).map_err(|error| error.to_string())?;
        plain.clear();
        write::list(plain, count);
        plain.extend_from_slice(&values[..values.len() - reader.rest().len()]);
        Self::parse(reader.token().unwrap_or(Token::Null))
    }

    #[inline]
    pub fn parse(token: Token<'_>) -> Result<Self, String> {
        let found = match token {
            Token::Str(b"insert") => return Ok(Self::Insert),
            Token::Str(b"delete") => return Ok(Self::Delete),
            Token::Str(text) => format!("{:?}", format!("{:.40}", String::from_utf8_lossy(text))),
            other => other.type_of().map_or("null".into(), |it| format!("a {it}")),
        };
        Err(format!("`{OP}` is {found}, and must be \"insert\" or \"delete\""))
    }

    /// Adds this as the last field of the row that takes all of `rows` from `start` on.
    #[inline]
    pub fn append_to(self, rows: &mut Vec<u8>, start: usize) {
        match rows.get_mut(start) {
            Some(short @ 0x90..0x9f) => *short += 1,
            _ => {
                let (mut reader, mut head) = (Reader::new(&rows[start..]), Vec::new());
                write::list(&mut head, reader.list().unwrap_or(0) + 1);
                let end = rows.len() - reader.rest().len();
                rows.splice(start..end, head);
            }
        }
        write::str(rows, self.name());
    }
}

#[cfg(test)]
mod tests {
    use gale_tuple::Encode;

    use super::*;

    #[test]
    fn an_operation_is_added_to_a_row_of_any_width_and_comes_off_again() {
        for width in [0, 1, 14, 15, 16, 65_535] {
            let (mut row, mut plain) = (vec![7], Vec::new());
            vec![Value::Int(300); width].encode(&mut row);
            let original = row[1..].to_vec();
            Op::Delete.append_to(&mut row, 1);
            assert_eq!(Row(&row[1..]).get(width), Ok("delete"));
            assert_eq!((Op::split(Row(&row[1..]), &mut plain), plain), (Ok(Op::Delete), original));
        }
    }
}
