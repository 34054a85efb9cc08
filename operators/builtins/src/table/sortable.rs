//! Writes values as bytes that sort as the values do. State is filed under them, so they are a stored
//! format.
//!
//! Types sort as in `min`: booleans, numbers, times, text and then the rest. Equal numbers have the same
//! bytes whatever their types, and null is last in either direction. No value's bytes begin with another's.

use std::io::Write;

use gale_operator::key;
use gale_tuple::{Reader, Row, Token, decimal};

const FALSE: u8 = 0x10;
const LEAST_NUMBER: u8 = 0x20;
const ZERO: u8 = 0x22;
const GREATEST_NUMBER: u8 = 0x24;
const NAN: u8 = 0x25;
const TIME: u8 = 0x30;
const TEXT: u8 = 0x40;
const OTHER: u8 = 0x50;
const NULL: u8 = 0xff;

/// Appends a field of a row.
pub fn write_field(row: &[u8], field: usize, is_descending: bool, out: &mut Vec<u8>) {
    write(Row(row).seek(field).map_or(&[], |it| it.rest()), is_descending, out);
}

/// Appends the encoded value at the start of `value`.
pub fn write(value: &[u8], is_descending: bool, out: &mut Vec<u8>) {
    let start = out.len();
    match Reader::new(value).token().unwrap_or(Token::Null) {
        Token::Null => return out.push(NULL),
        Token::Bool(value) => out.push(FALSE + u8::from(value)),
        Token::Int(int) => write_formatted(format_args!("{int}"), out),
        Token::Float(float) if float.is_nan() => out.push(NAN),
        Token::Float(f64::INFINITY) => out.push(GREATEST_NUMBER),
        Token::Float(f64::NEG_INFINITY) => out.push(LEAST_NUMBER),
        // A large whole float has more digits than its shortest text.
        Token::Float(float) if float.fract() == 0.0 && float.abs() < 1e19 => {
            write_formatted(format_args!("{float:.0}"), out)
        }
        Token::Float(float) => write_formatted(format_args!("{float:e}"), out),
        Token::Decimal(text) => write_number(text, out),
        Token::Time(time) => {
            out.push(TIME);
            write_int(time.0, out);
        }
        Token::Str(bytes) => write_bytes(TEXT, bytes, out),
        Token::Bytes(bytes) => write_bytes(TEXT + 1, bytes, out),
        Token::List(_) | Token::Map(_) => {
            let mut bytes = Vec::new();
            key::write_one(value, &mut bytes);
            write_bytes(OTHER, &bytes, out);
        }
    }
    if is_descending {
        invert(&mut out[start..]);
    }
}

pub fn write_int(int: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(&(int ^ i64::MIN).to_be_bytes());
}

pub fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

fn write_formatted(number: std::fmt::Arguments<'_>, out: &mut Vec<u8>) {
    let mut text = std::io::Cursor::new([0; 32]);
    text.write_fmt(number).unwrap_or(());
    write_number(str::from_utf8(&text.get_ref()[..text.position() as usize]).unwrap_or("0"), out);
}

fn write_number(text: &str, out: &mut Vec<u8>) {
    let (sign, point, digits) = decimal::significant(text);
    out.push(ZERO.wrapping_add_signed(sign));
    let start = out.len();
    if sign != 0 {
        match i8::try_from(point) {
            Ok(near @ -127..=126) => out.push(near as u8 ^ 0x80),
            _ => {
                out.push(if point < 0 { 0 } else { 0xff });
                write_int(point, out);
            }
        }
        out.extend(digits.chain([0]));
    }
    if sign < 0 {
        invert(&mut out[start..]);
    }
}

fn write_bytes(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(tag);
    for piece in bytes.split_inclusive(|byte| *byte == 0) {
        out.extend_from_slice(piece);
        out.extend(piece.ends_with(&[0]).then_some(0xff));
    }
    out.extend_from_slice(&[0, 0]);
}

#[cfg(test)]
mod tests {
    use gale_tuple::{Encode, Time, Value};

    use super::*;

    #[test]
    fn bytes_sort_as_values_do_with_null_last() {
        let decimal = |text: &str| Value::Decimal(text.parse().unwrap());
        let ascending: Vec<Vec<Value>> = vec![
            vec![false.into()],
            vec![true.into()],
            vec![f64::NEG_INFINITY.into()],
            vec![decimal("-1e400")],
            vec![i64::MIN.into(), (i64::MIN as f64).into()],
            vec![(-10).into(), decimal("-10.0")],
            vec![(-1.25).into()],
            vec![(-1.2).into()],
            vec![(-5e-324).into()],
            vec![0.into(), (-0.0).into(), decimal("0.00")],
            vec![1e-200.into()],
            vec![0.1.into(), decimal("0.10")],
            vec![decimal("0.10000000000000001")],
            vec![9.into()],
            vec![10.into(), 10.0.into()],
            vec![(1_i64 << 62).into(), ((1_i64 << 62) as f64).into()],
            vec![((1_i64 << 62) + 1).into()],
            vec![f64::MAX.into()],
            vec![f64::INFINITY.into()],
            vec![f64::NAN.into()],
            vec![Time(-1).into()],
            vec![Time(1).into()],
            vec!["".into()],
            vec!["a".into()],
            vec!["a\0".into()],
            vec!["a\0b".into()],
            vec!["ab".into()],
            vec!["é".into()],
        ];
        for is_descending in [false, true] {
            let bytes = |value: &Value| {
                let (mut encoded, mut out) = (Vec::new(), Vec::new());
                value.encode(&mut encoded);
                write(&encoded, is_descending, &mut out);
                out
            };
            for pair in ascending.windows(2) {
                let (less, more) = (bytes(&pair[0][0]), bytes(&pair[1][0]));
                assert!((less < more) != is_descending && !more.starts_with(&less), "{pair:?}");
                assert!(
                    pair[1].iter().all(|it| bytes(it) == more) && more < bytes(&Value::Null),
                    "{pair:?}"
                );
            }
        }
    }
}
