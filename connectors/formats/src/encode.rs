//! Encodes rows as records, in any text format.

use gale_operator::{Options, Problem, suggest};
use gale_tuple::abi::Input;
use gale_tuple::{Row, Token};

use crate::csv::cells::Dialect;
use crate::csv::write::CsvWriter;
use crate::{Format, Framer, JsonLines, Writer, json_write, refuse_options};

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
}

impl Encoding {
    pub fn read(options: &mut Options<'_>, format: Format) -> Self {
        let mut encoding =
            Self { format, whole: None, csv: None, is_raw: None, allows_line_breaks: false };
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
        let input =
            inputs.iter().find(|input| self.is_one_field() && self.field_of(input).is_none())?;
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
