//! Encodes rows as records, in any format but Parquet.

use gale_operator::{Options, Problem, all_fields, suggest};
use gale_tuple::abi::Input;
use gale_tuple::{Row, Token};
use jiff::tz::TimeZone;

use crate::csv::cells::Dialect;
use crate::csv::write::CsvWriter;
use crate::record_writer::RecordWriter;
use crate::{Format, Framer, JsonLines, Schema, Writer, json_write, refuse_options};

/// The options of a bolt that say how to encode its records.
#[derive(Clone, Debug)]
pub struct Encoding {
    format: Format,
    whole: Option<String>,
    csv: Option<Dialect>,
    /// The option `raw`: whether CSV text is written unguarded even where a spreadsheet would run
    /// it. `None` leaves the choice to the connector.
    is_raw: Option<bool>,
    allows_line_breaks: bool,
    schema: Option<Schema>,
    /// The option that gives `schema`.
    schema_option: &'static str,
    /// The fields that the connector uses in other ways, which a schema need not have.
    spare: Vec<String>,
    zone: Option<TimeZone>,
}

impl Encoding {
    pub fn read(options: &mut Options<'_>, format: Format) -> Self {
        let mut encoding = Self::plain(format);
        if format.is_csv() {
            encoding.csv = Some(Dialect::read(options, format));
            encoding.is_raw = options.flag("raw");
        } else {
            refuse_options(options, &["delimiter", "quote", "raw"], "`csv` and `tsv`");
        }
        if format.is_csv() || format == Format::Parquet {
            refuse_options(options, &["whole"], "`lines` and JSON");
        } else {
            encoding.whole = options.text("whole").map(Into::into);
        }
        encoding
    }

    fn plain(format: Format) -> Self {
        let (whole, csv, is_raw, allows_line_breaks, schema, spare) = Default::default();
        Self {
            format,
            whole,
            csv,
            is_raw,
            allows_line_breaks,
            schema,
            schema_option: "schema",
            spare,
            zone: None,
        }
    }

    /// Reads the options `schema`, `message` and `timezone`.
    pub fn with_schema(self, options: &mut Options<'_>) -> Self {
        if self.format == Format::Protobuf {
            options.require("schema");
        }
        let schema = Schema::read(options, self.format, ["schema", "message"]);
        Self { schema, zone: options.timezone("timezone"), ..self }
    }

    /// The zone of times that are written with none.
    pub fn zone(&self) -> TimeZone {
        self.zone.clone().unwrap_or(TimeZone::UTC)
    }

    /// The encoding of a key with these fields, if the option `key_format` is given. Its inputs
    /// must have only those fields.
    pub fn of_keys(&self, options: &mut Options<'_>, fields: &[String]) -> Option<Self> {
        let (format, schema_option) = (Format::of_keys(options), "key_schema");
        let schema =
            Schema::read(options, format.unwrap_or(Format::Lines), [schema_option, "key_message"]);
        if format? == Format::Protobuf {
            options.require(schema_option);
        }
        let members = schema.as_ref().and_then(|it| it.members(it.root())).unwrap_or_default();
        let whole = match fields {
            [only] if members.iter().all(|it| it.name != *only) => Some(only.clone()),
            _ => None,
        };
        Some(Self {
            whole,
            schema,
            schema_option,
            zone: self.zone.clone(),
            ..Self::plain(format?).for_messages()
        })
    }

    pub fn with_spare_fields<'a>(self, names: impl Iterator<Item = &'a str>) -> Self {
        Self { spare: names.map(Into::into).collect(), ..self }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// The schema that the topology gives, or else one that is made of the inputs' fields.
    pub fn schema(&self, inputs: &[Input]) -> Result<Schema, String> {
        if let Some(schema) = &self.schema {
            return Ok(schema.clone());
        }
        let mut fields = all_fields(inputs);
        fields.retain(|it| self.whole().is_none_or(|whole| it.name == whole));
        let name = if self.schema_option == "schema" { "Value" } else { "Key" };
        Schema::of_fields(self.format, name, &fields, self.whole.is_some())
    }

    fn check_schema(&self, inputs: &[Input]) -> Option<Problem> {
        let (option, spare) =
            (self.schema_option, Vec::from_iter(self.spare.iter().map(|it| &**it)));
        match self.schema(inputs) {
            Ok(schema) => inputs
                .iter()
                .find_map(|it| RecordWriter::check(&schema, it, self.whole(), &spare, option)),
            Err(why) if self.format == Format::Avro => {
                let help = format!(
                    "give it a plain name and type in a `select`, or name a schema file under `{option}`"
                );
                Some(Problem::at(&["with"], why, help))
            }
            Err(_) => None,
        }
    }

    /// Turns off the guard against spreadsheet formulas by default, because to a program the guard
    /// is changed text.
    pub fn for_network(self) -> Self {
        Self { is_raw: self.is_raw.or(Some(true)), ..self }
    }

    /// Like `for_network`, and also allows line breaks, which cannot split a record that travels as
    /// its own message.
    pub fn for_messages(self) -> Self {
        Self { allows_line_breaks: true, ..self.for_network() }
    }

    /// The option `whole`: the one field that is written as the record, in place of all the fields.
    pub fn whole(&self) -> Option<&str> {
        self.whole.as_deref()
    }

    pub fn check(&self, inputs: &[Input]) -> Option<Problem> {
        let Some(input) =
            inputs.iter().find(|input| self.is_one_field() && self.field_of(input).is_none())
        else {
            return self.has_schema().then(|| self.check_schema(inputs))?;
        };
        let names: Vec<&str> = input.fields.iter().map(|field| &*field.name).collect();
        Some(match self.whole() {
            Some(name) => {
                let message = format!("`{}` has no field `{name}`", input.source);
                Problem::at(&["with", "whole"], message, suggest(name, &names))
            }
            None => {
                let message =
                    format!("a line is one field, but `{}` has {}", input.source, names.len());
                Problem::at(&["with", "format"], message, "name the one to write under `whole`")
            }
        })
    }

    pub fn writer(&self, inputs: &[Input]) -> Box<dyn Writer> {
        match self.csv {
            Some(dialect) => Box::new(self.csv_writer(inputs, dialect)),
            None if self.has_schema()
                && let Ok(schema) = self.schema(inputs) =>
            {
                Box::new(RecordWriter::new(schema, inputs, self.whole(), self.zone()))
            }
            None if self.is_one_field() => Box::new(OneField {
                fields: inputs.iter().map(|input| self.field_of(input)).collect(),
                encoding: self.clone(),
            }),
            None => Box::new(JsonLines::new(inputs)),
        }
    }

    /// The header line with its line end, or nothing for a format that has no header.
    pub fn header(&self, inputs: &[Input]) -> Result<Vec<u8>, String> {
        self.csv.map_or(Ok(Vec::new()), |dialect| self.csv_writer(inputs, dialect).header())
    }

    /// Finds the records in what was written.
    pub fn framer(&self) -> Framer {
        let newline = b'\n';
        self.csv.map_or(Framer::Lines { newline }, |dialect| Framer::Csv { newline, dialect })
    }

    fn has_schema(&self) -> bool {
        matches!(self.format, Format::Avro | Format::Protobuf)
    }

    fn csv_writer(&self, inputs: &[Input], dialect: Dialect) -> CsvWriter {
        CsvWriter::new(inputs, dialect, self.is_raw.unwrap_or(false))
    }

    /// Whether a record is the value of one field, and not the whole row.
    pub fn is_one_field(&self) -> bool {
        self.whole.is_some() || self.format == Format::Lines
    }

    fn field_of(&self, input: &Input) -> Option<usize> {
        match self.whole() {
            Some(name) => input.fields.iter().position(|field| field.name == name),
            None => (input.fields.len() == 1).then_some(0),
        }
    }
}

struct OneField {
    /// The field's index in each input.
    fields: Vec<Option<usize>>,
    encoding: Encoding,
}

impl Writer for OneField {
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let field = self.fields[input].ok_or("it lacks the field to write")?;
        let mut reader = row.seek(field).map_err(|error| error.to_string())?;
        match { reader }.token() {
            Ok(Token::Str(text) | Token::Bytes(text)) if self.encoding.format == Format::Lines => {
                if !self.encoding.allows_line_breaks && text.contains(&b'\n') {
                    return Err(
                        "it has a line break, so it is not one line; use `format: jsonl`".into()
                    );
                }
                out.extend_from_slice(text);
            }
            _ => json_write::value(&mut reader, out)?,
        }
        out.push(b'\n');
        Ok(())
    }
}
