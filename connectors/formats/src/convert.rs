//! Picks a part of a value that has a type of its own, and converts it to the type of a field.

use gale_operator::Options;
use gale_tuple::{DecodeError, Reader, Token, Type, Value, write};

use crate::numeral;
use crate::pick::{OutputField, Source, Step};
use crate::text::TextDecoder;

/// Appends an encoded value as the wanted type.
pub fn write_as(value: &[u8], holds: Type, out: &mut Vec<u8>) -> Result<(), String> {
    if Reader::new(value).token().is_ok_and(|it| it.type_of() == Some(holds)) {
        write::raw(out, value);
        return Ok(());
    }
    let field = OutputField {
        name: String::new(),
        holds,
        source: Source::WHOLE,
        times: Default::default(),
    };
    convert(value, &field, &TextDecoder::read(&mut Options::new("", &Value::Null)), out)
}

#[inline]
pub fn follow<'a>(value: &'a [u8], steps: &[Step]) -> Result<Option<&'a [u8]>, DecodeError> {
    let Some((step, rest)) = steps.split_first() else { return Ok(Some(value)) };
    let mut reader = Reader::new(value);
    let (Token::Map(count) | Token::List(count), is_map) =
        (reader.token()?, matches!(Reader::new(value).token()?, Token::Map(_)))
    else {
        return Ok(None);
    };
    for index in 0..count {
        let key = if is_map { Some(reader.read::<&str>()?) } else { None };
        let item = reader.skip()?;
        match step {
            Step::Key(name) if key == Some(name) => return follow(item, rest),
            Step::Index(wanted) if !is_map && *wanted == index => return follow(item, rest),
            _ => {}
        }
    }
    Ok(None)
}

#[inline]
pub fn convert(
    value: &[u8],
    field: &OutputField,
    text: &TextDecoder,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let token = Reader::new(value).token().map_err(|error| error.to_string())?;
    let wanted = field.holds;
    match (token, wanted) {
        (Token::Decimal(digits), Type::Decimal) => numeral::write(digits, wanted, out)?,
        _ if wanted == Type::Any || token.type_of().is_none_or(|found| found == wanted) => {
            if matches!(token, Token::List(_) | Token::Map(_)) {
                Reader::new(value).checked().map_err(|error| error.to_string())?;
            }
            write::raw(out, value);
        }
        (Token::Int(int), Type::Float) if int.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => {
            write::float(out, int as f64)
        }
        // Tools that lack a null int keep ints as floats.
        (Token::Float(float), Type::Int) if float.fract() == 0.0 && float.abs() < 2f64.powi(63) => {
            write::int(out, float as i64)
        }
        // Old writers did not mark text as such.
        (Token::Bytes(bytes), Type::String) => write::str(out, &text.utf8(bytes)?),
        (Token::Str(bytes), Type::Bytes) => write::bytes(out, bytes),
        (Token::Str(bytes) | Token::Bytes(bytes), Type::Time) => {
            write::time(out, field.times.parse(&text.utf8(bytes)?)?)
        }
        (Token::Str(bytes), Type::Int | Type::Float | Type::Decimal) => {
            numeral::write(text.utf8(bytes)?.trim_ascii(), wanted, out)?
        }
        (Token::Int(int), _) => convert_number(&int.to_string(), field, out)?,
        (Token::Float(float), _) => convert_number(&float.to_string(), field, out)?,
        (Token::Decimal(digits), _) => convert_number(digits, field, out)?,
        _ => return Err(token.mismatch(wanted).to_string()),
    }
    Ok(())
}

fn convert_number(digits: &str, field: &OutputField, out: &mut Vec<u8>) -> Result<(), String> {
    match field.holds {
        Type::String => write::str(out, digits),
        Type::Time => write::time(out, field.times.parse(digits)?),
        other => numeral::write(digits, other, out)?,
    }
    Ok(())
}
