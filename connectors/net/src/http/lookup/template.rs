//! Turns a tuple into a request, in which the tuple's values can only ever be values.

use gale_connector::field_template::{FORM, FieldTemplate, Filling, Part};
use gale_operator::{Options, json};
use gale_tuple::abi::Input;
use gale_tuple::{Encode, Field, Reader, Row, Value, write};
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// All but the characters that RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Servers refuse far shorter URLs, and some do so by hanging up, which looks like an outage.
const URL_BYTES: usize = 32 << 10;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: String,
    pub body: Option<Vec<u8>>,
}

pub struct RequestTemplate {
    url: FieldTemplate,
    body: Option<Body>,
}

/// A part of the option `body`.
enum Body {
    Fixed(Value),
    /// A string that is one field and nothing else, and so has that field's type.
    Field(String),
    Text(FieldTemplate),
    List(Vec<Body>),
    Map(Vec<(String, Body)>),
}

impl RequestTemplate {
    pub fn read(options: &mut Options<'_>, url: Option<&str>, inputs: &[Input]) -> Option<Self> {
        let body = options.typed("body", "", Some).map(|it| Body::read(it, options, inputs));
        let url = parse(url?, "url", options, inputs)?;
        let (prefix, has_fields) = (url.prefix(), url.fields().next().is_some());
        let after_scheme = prefix.split_once("://").map_or(prefix, |(_, rest)| rest);
        if has_fields && !after_scheme.contains(['/', '?']) && !prefix.contains("${") {
            let help = "put fields in the path or the query, as in `https://host/users/{id}`";
            options.refuse("url", "a field cannot choose the server", help);
            return None;
        }
        Some(Self { url, body })
    }

    /// The URL with its fields left out.
    pub fn fixed_url(&self) -> String {
        self.url.0.iter().map(|part| if let Part::Text(text) = part { text } else { "" }).collect()
    }

    pub fn has_body(&self) -> bool {
        self.body.is_some()
    }

    /// The fields that the URL has, with their values, for a message.
    pub fn describe(&self, row: Row<'_>, fields: &[Field]) -> String {
        let shown = self.url.fields().filter_map(|(name, _)| {
            let value = value_of(name, (row, fields)).ok()?;
            Some(format!("{name}={}", json::glimpse_value(value, 100)))
        });
        Some(Vec::from_iter(shown).join(" ")).filter(|it| !it.is_empty()).unwrap_or("it".into())
    }

    /// Returns `None` if the URL lacks a value, since it would then name something else.
    pub fn render(&self, tuple: (Row<'_>, &[Field])) -> Result<Option<Request>, String> {
        let (mut url, mut lacks_value) = (String::new(), false);
        self.url.render(tuple, &TimeZone::UTC, &mut url, |filling, url| {
            match filling {
                Filling::Null => lacks_value = true,
                Filling::Value("") => lacks_value |= !url.contains('?'),
                Filling::Value(text) => url.extend(utf8_percent_encode(text, ESCAPED)),
                Filling::Formatted(text) => url.push_str(&text.replace('+', "%2B")),
            }
            Ok(())
        })?;
        if lacks_value {
            return Ok(None);
        }
        // No escape protects these, because `%2E` is resolved like a dot.
        let mut segments = url.split('?').take(1).flat_map(|path| path.split('/'));
        if segments.any(|it| it == "." || it == "..") {
            return Err("its URL would have `.` or `..` in its path, and so lead elsewhere".into());
        }
        if url.len() > URL_BYTES {
            return Err(format!("its URL would have {} bytes, and the limit is 32KiB", url.len()));
        }
        let body = self.body.as_ref().map(|body| {
            let (mut value, mut text) = (Vec::new(), Vec::new());
            body.render(tuple, &mut value)?;
            json::value(&mut Reader::new(&value), &mut text).map(|()| text)
        });
        Ok(Some(Request { url, body: body.transpose()? }))
    }
}

fn parse(
    text: &str,
    option: &str,
    options: &mut Options<'_>,
    inputs: &[Input],
) -> Option<FieldTemplate> {
    let template = FieldTemplate::parse(text)
        .map_err(|cause| options.refuse(option, format!("in `{option}`, {cause}"), FORM))
        .ok()?;
    template.check(option, inputs).into_iter().for_each(|problem| options.add(problem));
    Some(template)
}

fn value_of<'a>(name: &str, (row, fields): (Row<'a>, &[Field])) -> Result<&'a [u8], String> {
    let index = fields.iter().position(|it| it.name == name).unwrap_or(usize::MAX);
    row.seek(index).and_then(|mut it| it.skip()).map_err(|error| error.to_string())
}

impl Body {
    fn read(value: &Value, options: &mut Options<'_>, inputs: &[Input]) -> Self {
        match value {
            Value::String(text) => {
                let template = parse(text, "body", options, inputs).unwrap_or_default();
                match &template.0[..] {
                    [Part::Field { name, format: None }] => Self::Field(name.clone()),
                    _ => Self::Text(template),
                }
            }
            Value::List(items) => {
                Self::List(items.iter().map(|it| Self::read(it, options, inputs)).collect())
            }
            Value::Map(entries) => {
                if let [(name, Value::Null)] = &entries[..]
                    && inputs.iter().flat_map(|it| &it.fields).any(|it| it.name == *name)
                {
                    let message = format!("without quotes, YAML reads `{{{name}}}` as a map");
                    options.refuse("body", message, format!("write `\"{{{name}}}\"`"));
                }
                let entry =
                    |(name, it): &(String, _)| (name.clone(), Self::read(it, options, inputs));
                Self::Map(entries.iter().map(entry).collect())
            }
            other => Self::Fixed(other.clone()),
        }
    }

    fn render(&self, tuple: (Row<'_>, &[Field]), out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Fixed(value) => value.encode(out),
            Self::Field(name) => out.extend_from_slice(value_of(name, tuple)?),
            Self::Text(template) => {
                let mut text = String::new();
                template.render(tuple, &TimeZone::UTC, &mut text, |filling, text| {
                    if let Filling::Value(value) | Filling::Formatted(value) = filling {
                        text.push_str(value);
                    }
                    Ok(())
                })?;
                write::str(out, &text);
            }
            Self::List(items) => {
                write::list(out, items.len());
                items.iter().try_for_each(|item| item.render(tuple, out))?;
            }
            Self::Map(entries) => {
                write::map(out, entries.len());
                for (name, item) in entries {
                    write::str(out, name);
                    item.render(tuple, out)?;
                }
            }
        }
        Ok(())
    }
}
