//! The fields and the keys of a bolt that has several inputs.

use gale_operator::{Declaration, Problem, StreamKind, all_fields, key};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Reader, Row, Value, write};

/// The fields of the first input. A field is untyped if its type differs in another input.
pub fn common_fields(inputs: &[Input]) -> Vec<Field> {
    let first = inputs.iter().take(1).flat_map(|input| input.fields.iter().enumerate());
    let common = first.map(|(index, field)| {
        let is_same = inputs.iter().all(|input| input.fields.get(index) == Some(field));
        if is_same { field.clone() } else { Field::any(&field.name) }
    });
    common.collect()
}

pub fn have_same_names(inputs: &[Input]) -> bool {
    inputs.windows(2).all(|pair| names(&pair[0].fields).eq(names(&pair[1].fields)))
}

pub fn names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| &*field.name)
}

/// Lists the fields for a state shape, since the rows in state are read by these fields.
pub fn describe_fields(fields: &[Field]) -> String {
    let all: Vec<String> = fields.iter().map(|it| format!("{}: {}", it.name, it.holds)).collect();
    format!("[{}]", all.join(", "))
}

/// Finds a mistake that would keep the tuples of one key from meeting in one task.
pub fn check_keys(kind: &str, declared: &Declaration<'_>) -> Option<Problem> {
    let (refuse, groupings) =
        (|message: String, help| Some(Problem::at(&["inputs"], message, help)), declared.groupings);
    if groupings.iter().any(|it| it.grouping == "partial-key") {
        let message = "`partial-key` would divide a key between two tasks";
        return refuse(message.into(), "write `grouping: fields`");
    }
    if declared.tasks > 1 && groupings.iter().any(|it| !matches!(it.grouping, "fields" | "global"))
    {
        let help = "remove `parallelism`, or read with `grouping: fields` and `by`";
        return Some(Problem::at(
            &["parallelism"],
            format!("`{kind}` with no key has one task"),
            help,
        ));
    }
    let keys = declared.inputs.iter().zip(groupings);
    let keys: Vec<Vec<&Field>> =
        keys.map(|(input, it)| it.by.iter().map(|&by| &input.fields[by]).collect()).collect();
    if keys.iter().any(|key| key.len() != keys[0].len()) {
        let message = "its inputs have keys of different lengths";
        return refuse(message.into(), "give each as many fields under `by`");
    }
    let mut pairs = keys.iter().flat_map(|a| keys.iter().flat_map(move |b| a.iter().zip(b)));
    let (a, b) = pairs.find(|(a, b)| !key::can_be_equal(a.holds, b.holds))?;
    let message = format!(
        "the keys `{}` and `{}` are of the types {} and {}, so they are never equal",
        a.name, b.name, a.holds, b.holds
    );
    refuse(message, "give them one type, under `emits` or with a `select`")
}

/// Every field that any of a bolt's inputs has, matched by name.
#[derive(Clone, Debug)]
pub struct UnionSchema {
    pub fields: Vec<Field>,
    /// For each input whose fields differ from `fields`, the index at which that input has each of
    /// them.
    indexes: Vec<Option<Vec<Option<usize>>>>,
}

impl UnionSchema {
    pub fn of(inputs: &[Input]) -> Self {
        let fields = all_fields(inputs);
        let indexes = inputs.iter().map(|input| {
            let index_of = |name| names(&input.fields).position(|other| other == name);
            names(&fields).ne(names(&input.fields)).then(|| names(&fields).map(index_of).collect())
        });
        Self { indexes: indexes.collect(), fields }
    }

    /// Appends the row with all the fields of the union. A field that the row lacks is null.
    pub fn widen(&self, input: usize, row: &[u8], out: &mut Vec<u8>) {
        let Some(Some(indexes)) = self.indexes.get(input) else {
            return out.extend_from_slice(row);
        };
        write::list(out, indexes.len());
        indexes.iter().for_each(|index| copy_field(row, *index, out));
    }
}

/// Appends the field with this index, or null.
pub fn copy_field(row: &[u8], index: Option<usize>, out: &mut Vec<u8>) {
    match index.and_then(|index| Row(row).seek(index).ok()?.skip().ok()) {
        Some(value) => write::raw(out, value),
        None => write::null(out),
    }
}

/// A tuple as an encoded map.
pub fn as_map(row: &[u8], fields: &[Field]) -> Vec<u8> {
    let (mut map, mut reader) = (Vec::new(), Row(row).seek(0).ok());
    write::map(&mut map, fields.len());
    for field in fields {
        write::str(&mut map, &field.name);
        map.extend_from_slice(reader.as_mut().and_then(|it| it.skip().ok()).unwrap_or(&[0xc0]));
    }
    map
}

/// A tuple as a map.
pub fn as_value(row: &[u8], fields: &[Field]) -> Value {
    Reader::new(&as_map(row, fields)).read().unwrap_or_default()
}

/// The kind of the output of a bolt that has no state, and treats all its inputs alike.
pub fn kind_through(
    inputs: &[StreamKind],
    place_of: impl Fn(usize) -> Option<usize>,
) -> StreamKind {
    inputs
        .iter()
        .find(|it| **it != StreamKind::Append)
        .map_or(StreamKind::Append, |it| it.through(place_of))
}

/// Whether the inputs of such a bolt have deletes, which all or none of them must.
pub fn all_have_deletes(options: &mut gale_operator::Options<'_>, kinds: &[StreamKind]) -> bool {
    let count = kinds.iter().filter(|it| it.has_deletes()).count();
    if (1..kinds.len()).contains(&count) {
        let message = "the rows of some of its inputs change, and those of others do not";
        options.add(Problem::at(&["inputs"], message, "use one bolt for each kind of input"));
    }
    count > 0
}

/// As in SQL, such a key is equal to none.
#[inline]
pub fn has_null(key: &[u8]) -> bool {
    key.contains(&0xc0) && Row(key).values().is_ok_and(|it| it.contains(&Value::Null))
}
