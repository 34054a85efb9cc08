//! The options that say how records are decoded, and the fields and types that follow from them.

use gale_operator::{Options, Problem, suggest};
use gale_tuple::{Field, Type};

use super::{Decoder, Parser};
use crate::confluent::ConfluentFraming;
use crate::csv::read::CsvReader;
use crate::json::pick::JsonPicker;
use crate::pick::{self, OutputField, Source};
use crate::text::TextDecoder;
use crate::times::TimeOptions;
use crate::{Format, Schema, refuse_options};

/// The options of a spout that say how to decode its records.
#[derive(Clone, Debug)]
pub struct Decoding {
    pub format: Format,
    picks: Vec<(String, Source)>,
    extras: &'static [(&'static str, Type)],
    csv: Option<CsvReader>,
    text: TextDecoder,
    times: TimeOptions,
    framing: ConfluentFraming,
    schema: Option<Schema>,
    /// Whether the option `schema` has been refused, which leaves the fields unknown.
    has_bad_schema: bool,
}

impl Decoding {
    /// Reads the options. `extras` are what `pick` can take as `$name`, each with the type of a
    /// field that declares none.
    pub fn read(
        options: &mut Options<'_>,
        format: Format,
        extras: &'static [(&'static str, Type)],
    ) -> Self {
        let csv = format.is_csv().then(|| CsvReader::read(options, format));
        if csv.is_none() {
            refuse_options(
                options,
                &["columns", "delimiter", "quote", "decimal", "totals"],
                "`csv` and `tsv`",
            );
        }
        let times = if format == Format::Lines {
            refuse_options(options, &["time_format", "timezone"], "formats that have fields");
            TimeOptions::default()
        } else {
            TimeOptions::read(options)
        };
        let picks = pick::read(options, csv.is_none(), extras);
        Self {
            format,
            picks,
            extras,
            csv,
            text: TextDecoder::read(options),
            times,
            framing: ConfluentFraming::Unknown,
            schema: None,
            has_bad_schema: false,
        }
    }

    /// Reads the options `schema` and `message`, without which no binary message can be read
    /// unless there is a registry.
    pub fn with_schema(self, options: &mut Options<'_>) -> Self {
        if self.format.is_binary() && !options.has("registry") {
            options.require("schema");
        }
        self.with_optional_schema(options)
    }

    /// Like `with_schema`, for a file, which holds the schema that it was written with.
    pub fn with_optional_schema(self, options: &mut Options<'_>) -> Self {
        let schema = Schema::read(options, self.format, ["schema", "message"]);
        let has_bad_schema = schema.is_none() && options.has("schema");
        Self { has_bad_schema, schema: schema.filter(|_| self.format.is_binary()), ..self }
    }

    /// A decoder whose one field is a whole key, if the option `key_format` is given.
    pub fn of_keys(&self, options: &mut Options<'_>) -> Option<Decoder> {
        let format = Format::of_keys(options);
        let schema =
            Schema::read(options, format.unwrap_or(Format::Lines), ["key_schema", "key_message"]);
        if format?.is_binary() && !options.has("registry") {
            options.require("key_schema");
        }
        let picks = vec![("key".into(), Source::WHOLE)];
        Some(
            Self { format: format?, picks, csv: None, schema, ..self.clone() }
                .decoder(&[Field::any("key")]),
        )
    }

    /// Reads the options of a connector whose records are always JSON.
    pub fn of_json(options: &mut Options<'_>) -> Self {
        let (times, picks) = (TimeOptions::read(options), pick::read(options, true, &[]));
        let (text, framing) = (TextDecoder::read(options), ConfluentFraming::Unknown);
        Self {
            format: Format::Json,
            picks,
            extras: &[],
            csv: None,
            text,
            times,
            framing,
            schema: None,
            has_bad_schema: false,
        }
    }

    /// Reads the option `framing`, which only a message from Kafka can have.
    pub fn with_framing(self, options: &mut Options<'_>) -> Self {
        Self { framing: ConfluentFraming::read(options), ..self }
    }

    /// Reads the option `header`, which only a file can have.
    pub fn with_header(mut self, options: &mut Options<'_>) -> Self {
        match &mut self.csv {
            Some(csv) => csv.has_header = options.flag("header").unwrap_or(csv.given.is_none()),
            None => refuse_options(options, &["header"], "`csv` and `tsv`"),
        }
        self
    }

    pub fn has_header(&self) -> bool {
        self.csv.as_ref().is_some_and(|csv| csv.has_header)
    }

    /// The byte order of a file that begins with `start`, if the file is UTF-16.
    pub fn utf16_of(&self, start: &[u8]) -> Option<&'static encoding_rs::Encoding> {
        self.text.utf16_of(start)
    }

    /// The fields that the decoder emits, given the component's `emits`.
    pub fn fields(&self, declared: Option<&[Field]>) -> Result<Vec<Field>, Problem> {
        let mut fields = match declared.filter(|fields| !fields.is_empty()) {
            Some(declared) => declared.to_vec(),
            None => self.usual_fields()?,
        };
        let names: Vec<&str> = fields.iter().map(|field| &*field.name).collect();
        if let Some((name, _)) = self.picks.iter().find(|(name, _)| !names.contains(&&**name)) {
            let message = format!("`{name}` is picked, but is not under `emits`");
            return Err(
                Problem::at(&["with", "pick", name], message, suggest(name, &names)).in_key()
            );
        }
        if let Some(name) = self.times.named().find(|name| !names.contains(name)) {
            let message = format!("`{name}` has a `time_format`, but is not under `emits`");
            let help = suggest(name, &names);
            return Err(Problem::at(&["with", "time_format", name], message, help).in_key());
        }
        let is_line = |field: &&Field| !matches!(self.source_of(&field.name), Source::Extra(_));
        if self.format == Format::Lines && fields.iter().filter(is_line).count() > 1 {
            let help = "set `format`, as to `jsonl` or `csv`, or write `emits: [line]`";
            return Err(Problem::at(&["emits"], "the format `lines` gives one field", help));
        }
        for field in &mut fields {
            field.holds = self
                .type_of(field)
                .map_err(|(message, help)| Problem::at(&["emits"], message, help))?;
        }
        Ok(fields)
    }

    fn usual_fields(&self) -> Result<Vec<Field>, Problem> {
        let picks_record = self.picks.iter().any(|(_, it)| matches!(it, Source::Record(_)));
        let mut names = match self.csv.as_ref().and_then(|csv| csv.given.clone()) {
            _ if picks_record || self.has_bad_schema => Vec::new(),
            Some(given) => given,
            None if self.format == Format::Lines => vec!["line".into()],
            None if let Some(schema) = &self.schema => schema.field_names(),
            None if !self.picks.is_empty() => Vec::new(),
            None => {
                let help = "list the fields to pick, as in `emits: { at: time, name: string }`, or \
                            take each record whole with the option `pick: { doc: $ }`";
                let message = match self.format {
                    Format::Avro | Format::Protobuf => {
                        "without `schema`, the fields must be under `emits`".into()
                    }
                    format => format!("the format `{}` needs `emits`", format.name()),
                };
                return Err(Problem::at(&["emits"], message, help));
            }
        };
        names.retain(|name| self.picks.iter().all(|(picked, _)| picked != name));
        names.extend(self.picks.iter().map(|(name, _)| name.clone()));
        Ok(names.iter().map(Field::any).collect())
    }

    /// The type that the field will have, or else a message and its help.
    fn type_of(&self, Field { name, holds }: &Field) -> Result<Type, (String, String)> {
        let (source, given) =
            (self.source_of(name), self.csv.as_ref().and_then(|it| it.given.as_ref()));
        if let Some((column, given)) = source.column().zip(given)
            && !given.iter().any(|it| it == column)
        {
            return Err((format!("`{column}` is not among the `columns`"), suggest(column, given)));
        }
        let has_time_format = self.times.named().any(|it| it == name);
        let is_extra = matches!(source, Source::Extra(_));
        let (what, own) = match source {
            Source::Record(_) if has_time_format && matches!(holds, Type::Any | Type::Time) => {
                return Ok(Type::Time);
            }
            Source::Record(_) if has_time_format => {
                let message = format!("`{name}` has a `time_format`, but is of the type `{holds}`");
                return Err((message, format!("write `{name}: time`")));
            }
            Source::Extra(index) => (format!("`${}`", self.extras[index].0), self.extras[index].1),
            Source::Record(steps) if self.format == Format::Lines => match steps.is_empty() {
                true => ("a line".into(), Type::String),
                false => {
                    return Err((
                        format!("a line has no parts to pick for `{name}`"),
                        "set `format`".into(),
                    ));
                }
            },
            // An untyped cell is text, since `007` need not be a number.
            Source::Record(steps) if self.csv.is_some() && *holds == Type::Any => {
                return Ok(if steps.is_empty() { Type::Map } else { Type::String });
            }
            Source::Record(steps) if let Some(schema) = &self.schema => {
                return checked_type(name, schema.type_at(&steps)?, *holds, steps.is_empty());
            }
            Source::Record(_) => return Ok(*holds),
        };
        match (own, *holds) {
            (_, Type::Any) => Ok(own),
            (Type::Any, _) | (Type::String, Type::Bytes) => Ok(*holds),
            _ if own == *holds => Ok(own),
            (Type::String, _) => Err((
                format!("{what} is a `string` or `bytes`"),
                match is_extra {
                    true => format!("write `{name}: string`, and convert it in a `select`"),
                    false => "parse it in a bolt, or set `format`".into(),
                },
            )),
            _ => Err((format!("{what} is of the type `{own}`"), format!("write `{name}: {own}`"))),
        }
    }

    fn source_of(&self, field: &str) -> Source {
        match self.picks.iter().find(|(name, _)| name == field) {
            Some((_, source)) => source.clone(),
            None if self.format == Format::Lines => Source::WHOLE,
            None => Source::named(field),
        }
    }

    pub fn decoder(&self, fields: &[Field]) -> Decoder {
        let wanted = |Field { name, holds }: &Field| OutputField {
            name: name.clone(),
            holds: *holds,
            source: self.source_of(name),
            times: self.times.of_field(name),
        };
        let wanted: Vec<OutputField> = fields.iter().map(wanted).collect();
        let parser = match self.csv.clone() {
            Some(mut csv) => {
                csv.lay_out(&wanted);
                Parser::Csv(csv.into())
            }
            None if matches!(self.format, Format::Lines | Format::Avro | Format::Protobuf) => {
                Parser::None
            }
            None => Parser::Json(JsonPicker::new(&wanted)),
        };
        let needs_text = wanted.iter().any(|it| {
            matches!(it.source, Source::Record(_))
                && (it.source != Source::WHOLE || it.holds != Type::Bytes)
        });
        let (format, text, framing) = (self.format, self.text.clone(), self.framing);
        let (schema, schemas) = (self.schema.clone(), Default::default());
        Decoder {
            format,
            wanted,
            needs_text,
            parser,
            text,
            framing,
            is_message: false,
            schema,
            schemas,
        }
    }
}

/// The type of a field that the schema has as `own`, if its values can be read as `declared`.
fn checked_type(
    name: &str,
    own: Type,
    declared: Type,
    is_whole: bool,
) -> Result<Type, (String, String)> {
    match (own, declared) {
        (_, Type::Any) => Ok(own),
        (_, Type::Bytes) if is_whole => Ok(declared),
        (Type::Any, _)
        | (Type::Int, Type::Float | Type::Decimal | Type::String | Type::Time)
        | (Type::Float, Type::Decimal | Type::Time)
        | (Type::Decimal, Type::Float | Type::String)
        | (Type::String, Type::Bytes | Type::Decimal | Type::Time)
        | (Type::Bytes, Type::String) => Ok(declared),
        _ if own == declared => Ok(own),
        _ => Err((
            format!("`{name}` is of the type `{own}` in the schema"),
            format!("write `{name}: {own}`"),
        )),
    }
}
