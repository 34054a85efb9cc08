//! Text with `{field}` and `{field:FORMAT}` in it, which each tuple fills in: a URL, a topic or a path.

use gale_operator::{Problem, json, suggest, time};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Row, Token, Type};
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

pub const FORM: &str =
    "write `{field}`, or `{field:%F}` for a time; `{{` and `}}` stand for braces";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldTemplate(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    Text(String),
    /// `format` is for a time, as `strftime` has it.
    Field {
        name: String,
        format: Option<String>,
    },
}

/// What a tuple puts in the place of a field.
pub enum Filling<'a> {
    Null,
    /// This is the tuple's own text, which can be anything.
    Value(&'a str),
    /// This is a time in the template's format, so its punctuation is the template's own.
    Formatted(&'a str),
}

impl FieldTemplate {
    /// The error never quotes the text, which may hold a secret.
    pub fn parse(mut rest: &str) -> Result<Self, String> {
        let (mut parts, mut text) = (Vec::new(), String::new());
        while let Some(at) = rest.find(['{', '}']) {
            text.push_str(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let end = rest.find('}').filter(|end| *end > 0).ok_or("a brace has no partner")?;
            if text.ends_with('$') {
                // This is `${env:..}`, which is filled in before a task opens.
                text.push_str(&rest[..=end]);
            } else {
                parts.extend((!text.is_empty()).then(|| Part::Text(std::mem::take(&mut text))));
                parts.push(field(&rest[1..end])?);
            }
            rest = &rest[end + 1..];
        }
        text.push_str(rest);
        parts.extend((!text.is_empty()).then_some(Part::Text(text)));
        Ok(Self(parts))
    }

    /// Each field's name, and whether it has a format.
    pub fn fields(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().filter_map(|part| match part {
            Part::Field { name, format } => Some((&**name, format.is_some())),
            Part::Text(_) => None,
        })
    }

    /// The text before the first field.
    pub fn prefix(&self) -> &str {
        if let Some(Part::Text(text)) = self.0.first() { text } else { "" }
    }

    /// Checks that every input has the fields. `option` is the option that holds this template.
    pub fn check(&self, option: &str, inputs: &[Input]) -> Option<Problem> {
        let mut pairs = inputs.iter().flat_map(|input| self.fields().map(move |it| (input, it)));
        let (message, help) =
            pairs.find_map(|(Input { source, fields, .. }, (name, is_time))| {
                match fields.iter().find(|it| it.name == name) {
                    None => Some((
                        format!("`{source}` emits no field `{name:.100}`"),
                        suggest(name, &Vec::from_iter(fields.iter().map(|it| &it.name))),
                    )),
                    Some(Field { holds, .. }) if is_time && !holds.admits(Type::Time) => Some((
                        format!("`{name}` has a format, but is of the type `{holds}`"),
                        format!("declare it as `{name}: time`, or write `{{{name}}}`"),
                    )),
                    Some(_) => None,
                }
            })?;
        Some(Problem::at(&["with", option], message, help))
    }

    /// Appends the text for a row of these fields. `put` appends each field's value, made harmless.
    pub fn render(
        &self,
        (row, fields): (Row<'_>, &[Field]),
        zone: &TimeZone,
        out: &mut String,
        mut put: impl FnMut(Filling<'_>, &mut String) -> Result<(), String>,
    ) -> Result<(), String> {
        for part in &self.0 {
            match part {
                Part::Text(text) => out.push_str(text),
                Part::Field { name, format } => {
                    let index = fields.iter().position(|it| it.name == *name).unwrap_or(usize::MAX);
                    fill(row, index, format.as_deref(), zone, |filling| put(filling, out))
                        .map_err(|error| format!("field `{name}`: {error}"))?;
                }
            }
        }
        Ok(())
    }
}

fn field(written: &str) -> Result<Part, String> {
    let (name, format) = written.split_once(':').map_or((written, None), |it| (it.0, Some(it.1)));
    if name.is_empty() || name.contains(['{', '"', '\'', '\n']) {
        return Err("braces hold something that is no field's name".into());
    }
    if format.is_some_and(|it| !it.contains('%') || strtime::format(it, DateTime::ZERO).is_err()) {
        return Err(format!("the format of `{name:.100}` is not one for a date and a clock"));
    }
    Ok(Part::Field { name: name.into(), format: format.map(Into::into) })
}

fn fill(
    row: Row<'_>,
    index: usize,
    format: Option<&str>,
    zone: &TimeZone,
    put: impl FnOnce(Filling<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let mut reader = row.seek(index).map_err(|error| error.to_string())?;
    match ({ reader }.token().map_err(|error| error.to_string())?, format) {
        (Token::Null, _) => put(Filling::Null),
        (Token::Time(at), Some(format)) => {
            let text = strtime::format(format, time::to_civil(at.0, zone).1);
            put(Filling::Formatted(&text.map_err(|error| error.to_string())?))
        }
        (other, Some(_)) => Err(other.mismatch(Type::Time).to_string()),
        (Token::Str(text), None) => put(Filling::Value(&String::from_utf8_lossy(text))),
        (_, None) => {
            let mut text = Vec::new();
            json::value(&mut reader, &mut text)?;
            put(Filling::Value(String::from_utf8_lossy(&text).trim_matches('"')))
        }
    }
}

#[cfg(test)]
mod tests {
    use gale_tuple::{EncodeRow, Time};

    use super::*;

    #[test]
    fn fields_are_filled_in_and_other_braces_are_kept() {
        let template = FieldTemplate::parse("${env:A}/{{{n}}}/{at:%Y/%m}/{at}/{none}").unwrap();
        let (mut row, mut text) = (Vec::new(), String::new());
        (7, Time(0), None::<i64>).encode_row(&mut row);
        let fields = ["n", "at", "none"].map(Field::any);
        let rendered =
            template.render((Row(&row), &fields), &TimeZone::UTC, &mut text, |it, out| {
                *out += &match it {
                    Filling::Null => "null".into(),
                    Filling::Value(text) => format!("<{text}>"),
                    Filling::Formatted(text) => text.into(),
                };
                Ok(())
            });
        assert_eq!(rendered, Ok(()));
        assert_eq!(text, "${env:A}/{<7>}/1970/01/<1970-01-01T00:00:00Z>/null");
    }

    #[test]
    fn mistakes_are_refused() {
        for text in ["{", "a}", "{}", "{a:F}", "{a:%z}", "{\"a\": 1}"] {
            assert!(FieldTemplate::parse(text).is_err(), "{text}");
        }
    }
}
