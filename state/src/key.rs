//! Key → key group → task. State is filed by key group, so this hash can never change.

use std::borrow::Cow;

use gale_tuple::{Decimal, Encode, Field, Reader, Row, Token, Type, Value, decimal, write};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Hashes the fields `by` of a checked row by value, however they happen to be encoded.
#[inline(always)]
pub fn hash(row: &[u8], by: &[usize]) -> u64 {
    let mut hash = 0;
    for &field in by {
        if let Ok(mut reader) = Row(row).seek(field) {
            hash = hash_value(&mut reader, hash);
        }
    }
    hash
}

/// Like [`hash`], for a key that [`write`] has made a row of.
#[inline]
pub fn hash_all(key: &[u8]) -> u64 {
    let mut reader = Reader::new(key);
    (0..reader.list().unwrap_or(0)).fold(0, |hash, _| hash_value(&mut reader, hash))
}

/// Appends the fields `by` of a checked row as a row that is the same for any two equal keys.
#[inline(always)]
pub fn write(row: &[u8], by: &[usize], out: &mut Vec<u8>) {
    write::list(out, by.len());
    for &field in by {
        let mut reader = Row(row).seek(field).unwrap_or(Reader::new(&[]));
        let start = reader.rest();
        match reader.short_str() {
            Some(text) => write::raw(out, &start[..=text.len()]),
            None => {
                reader.slowly(|reader| canonical(reader.read().unwrap_or_default()).encode(out))
            }
        }
    }
}

/// Converts the numbers in a key from [`write`] back to the types of these fields. A key holds a
/// decimal as a float wherever that loses nothing, so a key must be restored before it goes into a
/// tuple.
pub fn restore<'a>(key: &'a [u8], fields: &[Field]) -> Cow<'a, [u8]> {
    const FLOAT_TAG: u8 = 0xcb;
    if !key.contains(&FLOAT_TAG) {
        return key.into();
    }
    let Ok(values) = Row(key).values() else { return key.into() };
    let types = fields.iter().map(|field| field.holds).chain(std::iter::repeat(Type::Any));
    let mut restored = Vec::with_capacity(key.len());
    Vec::from_iter(values.into_iter().zip(types).map(|(value, holds)| restore_one(value, holds)))
        .encode(&mut restored);
    restored.into()
}

/// Like [`restore`], for one value of a key. In a field with no type, a whole number keeps its
/// digits as an int does, since it may be an id past 64 bits.
pub fn restore_one(value: Value, holds: Type) -> Value {
    let untyped = |item| restore_one(item, Type::Any);
    match value {
        Value::Float(float) => {
            let is_id = holds == Type::Any && (i64::MAX as f64..1e80).contains(&float.abs());
            let decimal = (is_id || holds == Type::Decimal).then(|| Decimal::from_f64(float));
            decimal.flatten().map_or(value, |decimal| canonical_text(&decimal).into())
        }
        Value::List(items) => Value::List(items.into_iter().map(untyped).collect()),
        Value::Map(entries) => {
            Value::map(entries.into_iter().map(|(name, it)| (name, untyped(it))))
        }
        other => other,
    }
}

/// Whether keys of these two types can ever be equal. Equal numbers are one key, whatever their
/// types.
pub fn can_be_equal(a: Type, b: Type) -> bool {
    let is_number = |holds| matches!(holds, Type::Int | Type::Float | Type::Decimal);
    a.admits(b) || b.admits(a) || (is_number(a) && is_number(b))
}

/// The hash of one encoded value, for counting distinct ones. Unlike a key's hash, it tells apart
/// two decimals that have the same nearest float.
#[inline]
pub fn hash_one(value: &[u8]) -> u64 {
    if let Ok(Token::Decimal(text)) = Reader::new(value).token()
        && as_number(text).is_none()
    {
        return hash_digits(text, 0);
    }
    hash_value(&mut Reader::new(value), 0)
}

/// Appends one encoded value as [`write`] would.
pub fn write_one(value: &[u8], out: &mut Vec<u8>) {
    canonical(Reader::new(value).read().unwrap_or_default()).encode(out)
}

fn canonical(value: Value) -> Value {
    match value {
        Value::Float(float) if float.is_nan() => Value::Float(f64::NAN),
        Value::Float(float) => as_int(float).map_or(value, Value::Int),
        Value::Decimal(decimal) => {
            as_number(decimal.as_str()).map_or_else(|| canonical_text(&decimal).into(), canonical)
        }
        Value::List(items) => Value::List(items.into_iter().map(canonical).collect()),
        Value::Map(mut entries) => {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            Value::map(entries.into_iter().map(|(name, item)| (name, canonical(item))))
        }
        other => other,
    }
}

/// The int or the float that is the same key as this decimal, if there is one.
fn as_number(text: &str) -> Option<Value> {
    decimal::as_int(text).map(Value::Int).or_else(|| {
        // The float that prints as -9223372036854776000 is the least int, which is another number.
        decimal::as_float(text).filter(|float| as_int(*float).is_none()).map(Value::Float)
    })
}

fn canonical_text(decimal: &Decimal) -> Decimal {
    decimal::canonical(decimal.as_str()).parse().unwrap_or_else(|_| decimal.clone())
}

/// Spreads a hash over `0..count` by its high bits.
#[inline]
pub fn scale(hash: u64, count: u32) -> usize {
    ((u128::from(hash) * u128::from(count)) >> 64) as usize
}

/// Each task owns a contiguous range of key groups.
pub fn owner_of(group: u32, groups: u32, tasks: u32) -> u32 {
    (u64::from(group) * u64::from(tasks) / u64::from(groups)) as u32
}

/// The task that owns the key of a row.
pub fn owner_of_row(row: &[u8], by: &[usize], groups: u32, tasks: u32) -> u32 {
    owner_of(scale(hash(row, by), groups) as u32, groups, tasks)
}

#[inline(always)]
fn hash_value(reader: &mut Reader<'_>, seed: u64) -> u64 {
    match reader.short_str() {
        Some(bytes) => xxh3_64_with_seed(bytes, seed),
        None => reader.slowly(|reader| hash_any(reader, seed)),
    }
}

/// Each type has a number that is mixed into the seed; a string's is 0.
fn hash_any(reader: &mut Reader<'_>, seed: u64) -> u64 {
    let number = |kind: u64, bits: u64| xxh3_64_with_seed(&bits.to_le_bytes(), seed ^ kind);
    let float = |value: f64| match as_int(value) {
        Some(int) => number(4, int as u64),
        None if value.is_nan() => number(5, u64::MAX),
        None => number(5, value.to_bits()),
    };
    match reader.token().unwrap_or(Token::Null) {
        Token::Str(bytes) => xxh3_64_with_seed(bytes, seed),
        Token::Bytes(bytes) => xxh3_64_with_seed(bytes, seed ^ 1),
        Token::Null => number(2, 0),
        Token::Bool(value) => number(3, value.into()),
        Token::Int(value) => number(4, value as u64),
        Token::Float(value) => float(value),
        // A module that knows no decimals has its state under the nearest float, in that key group.
        Token::Decimal(text) if !decimal::is_whole(text) => float(decimal::to_float(text)),
        Token::Decimal(text) => match as_number(text) {
            Some(Value::Int(int)) => number(4, int as u64),
            Some(Value::Float(value)) => float(value),
            _ => hash_digits(text, seed),
        },
        Token::Time(time) => number(6, time.0 as u64),
        Token::List(len) => {
            (0..len).fold(number(7, len as u64), |seed, _| hash_value(reader, seed))
        }
        Token::Map(len) => {
            // A sum, because the order of a map's entries is no part of its value.
            let entry = |_| {
                let key = hash_value(reader, 0);
                hash_value(reader, key)
            };
            number(8, (0..len).map(entry).fold(0, u64::wrapping_add))
        }
    }
}

fn hash_digits(text: &str, seed: u64) -> u64 {
    xxh3_64_with_seed(decimal::canonical(text).as_bytes(), seed ^ 9)
}

fn as_int(value: f64) -> Option<i64> {
    let in_range = (i64::MIN as f64..-(i64::MIN as f64)).contains(&value);
    (in_range && value.fract() == 0.0).then_some(value as i64)
}

#[cfg(test)]
mod tests {
    use gale_tuple::{EncodeRow, Time, Value};

    use super::*;

    fn key(row: impl EncodeRow) -> u64 {
        let mut bytes = Vec::new();
        row.encode_row(&mut bytes);
        hash(&bytes, &(0..row.field_count()).collect::<Vec<_>>())
    }

    #[test]
    fn equal_values_are_one_key() {
        assert_eq!(key((1,)), key((1.0,)));
        assert_eq!(key((0,)), key((-0.0,)));
        assert_eq!(key((f64::NAN,)), key((-f64::NAN,)));
        assert_eq!(key((vec![1u8, 2],)), key((&[1u8, 2][..],)));
        assert_eq!(key((vec![1, 2],)), key((vec![1.0, 2.0],)));
        let (a, b) = (("a", Value::Int(1)), ("b", Value::Null));
        assert_eq!(key((Value::map([a.clone(), b.clone()]),)), key((Value::map([b, a]),)));
        let wide_int_and_string = [0x92, 0xd3, 0, 0, 0, 0, 0, 0, 0, 7, 0xda, 0, 1, b'x'];
        assert_eq!(hash(&wide_int_and_string, &[0, 1]), key((7, "x")));
    }

    #[test]
    fn different_values_are_different_keys() {
        let mut keys = vec![
            key((1,)),
            key((1.5,)),
            key(("1",)),
            key((&b"1"[..],)),
            key((true,)),
            key((Time(1),)),
            key((Value::Null,)),
            key((vec![1],)),
            key(("ab", "c")),
            key(("a", "bc")),
            key((i64::MAX,)),
            key((i64::MAX as f64,)),
        ];
        keys.sort_unstable();
        keys.dedup();
        assert_eq!(keys.len(), 12);
    }

    fn decimal(text: &str) -> Value {
        Value::Decimal(text.parse().unwrap())
    }

    /// The key's bytes, after a check that they hash as the row does.
    fn written(value: Value) -> Vec<u8> {
        let (mut row, mut bytes) = (Vec::new(), Vec::new());
        (&value,).encode_row(&mut row);
        write(&row, &[0], &mut bytes);
        assert_eq!(hash_all(&bytes), hash(&row, &[0]), "{value:?}");
        bytes
    }

    #[test]
    fn equal_numbers_are_one_key_and_others_are_not_however_wide() {
        let groups = [
            vec![1.into(), 1.0.into(), decimal("1.0"), decimal("1.00"), decimal("0.1E+1")],
            vec![0.into(), decimal("-0.00"), decimal("0e999")],
            vec![0.1.into(), decimal("0.10"), decimal("1e-1")],
            vec![decimal("0.10000000000000001"), decimal("0.100000000000000010")],
            vec![i64::MAX.into(), decimal("9223372036854775807.0")],
            vec![i64::MIN.into(), decimal("-9223372036854775808")],
            vec![decimal("-9223372036854776000")],
            vec![1.7e19.into(), decimal("17000000000000000000")],
            vec![decimal("17000000000000000001"), decimal("1.7000000000000000001e19")],
            vec![decimal("17000000000000000002")],
            vec![decimal("1e400"), decimal("10e399")],
            vec![decimal("1e-400")],
            vec![Value::List(vec![2.5.into()]), Value::List(vec![decimal("2.50")])],
        ];
        let mut seen = std::collections::HashSet::new();
        for group in groups {
            let bytes = written(group[0].clone());
            assert!(group.iter().all(|it| written(it.clone()) == bytes), "{group:?}");
            assert!(seen.insert(bytes), "{group:?}");
        }
        assert_eq!(key((decimal("0.10000000000000001"),)), key((0.1,)));
        assert_ne!(
            key((decimal("17000000000000000001"),)),
            key((decimal("17000000000000000002"),))
        );
    }

    #[test]
    fn a_key_goes_back_into_a_tuple_in_the_type_of_its_field() {
        let restored = |value, holds| {
            Row(&restore(&written(value), &[Field::new("key", holds)])).get::<Value>(0).unwrap()
        };
        let id = decimal("17000000000000000000");
        assert_eq!(restored(decimal("7.50"), Type::Decimal), decimal("7.5"));
        assert_eq!(restored(id.clone(), Type::Any), id);
        assert_eq!(restored(7.5.into(), Type::Any), 7.5.into());
        assert_eq!(restored(1.7e19.into(), Type::Float), 1.7e19.into());
    }

    /// The numbers come from the reference xxHash library, by the rule in docs/topology.md.
    #[test]
    fn the_hash_is_fixed_for_good() {
        assert_eq!(key(("whale",)), 0x48dd_a83a_6fea_3143);
        assert_eq!(key((42,)), 0x5531_1192_977d_70cc);
        assert_eq!(key(("whale", 42)), 0x4706_42ba_46f7_e6cb);
        assert_eq!(scale(key(("whale",)), 128), 36);
        let id = xxh3_64_with_seed(b"17000000000000000001", 9);
        assert_eq!(key((decimal("17000000000000000001.00"),)), id);
    }
}
