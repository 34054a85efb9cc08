//! Holds computed values to the types that a bolt declares for its fields under `emits`.

use gale_tuple::{Encode, Field, Reader, Type, convert_number};

/// Gives each untyped field the type that `emits` declares for it. The caller must then check the
/// values of those fields, with [`coerce`] or [`type_error`].
pub fn with_declared_types(mut fields: Vec<Field>, emits: Option<&[Field]>) -> Vec<Field> {
    for (field, declared) in fields.iter_mut().zip(emits.unwrap_or_default()) {
        if field.name == declared.name && field.holds == Type::Any {
            field.holds = declared.holds;
        }
    }
    fields
}

/// Converts the encoded value in `out[at..]` to the field's type, or says why it cannot.
#[inline]
pub fn coerce(out: &mut Vec<u8>, at: usize, field: &Field) -> Result<(), String> {
    let Some(error) = type_error(&out[at..], field) else { return Ok(()) };
    let converted = convert_number(&out[at..], field.holds).ok_or(error)?;
    out.truncate(at);
    converted.encode(out);
    Ok(())
}

/// Returns an error message if the encoded value is not of the field's type.
#[inline]
pub fn type_error(value: &[u8], Field { name, holds }: &Field) -> Option<String> {
    if *holds == Type::Any {
        return None;
    }
    let found = Reader::new(value).token().ok()?.type_of().filter(|found| !holds.admits(*found))?;
    Some(format!("`{name}` is declared `{holds}`, and its value is of the type {found}"))
}
