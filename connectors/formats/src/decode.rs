//! Records as rows, in any format.

use gale_operator::dead_letter::too_large;
use gale_operator::{Options, Problem, suggest};
use gale_tuple::{Field, MAX_ROW_BYTES, Type, write};

use super::csv_head::Head;
use super::csv_read::CsvReader;
use super::framing::Framing;
use super::json_pick::JsonPicker;
use super::pick::{self, Source, Wanted};
use super::text::{Text, UTF8_MARK, with_advice};
use super::times::TimeOptions;
use super::{Format, Framer, json_read, refuse_options, without_returns};

/// What a connector knows of a record beside its bytes.
pub trait Extras {
    /// Appends the value of the extra with this index.
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String>;
}

impl Extras for () {
    fn write(&self, _: usize, _: Type, out: &mut Vec<u8>) -> Result<(), String> {
        write::null(out);
        Ok(())
    }
}

/// The options of a reader.
#[derive(Clone, Debug)]
pub struct Decoding {
    pub format: Format,
    picks: Vec<(String, Source)>,
    extras: &'static [(&'static str, Type)],
    csv: Option<CsvReader>,
    text: Text,
    times: TimeOptions,
    framing: Framing,
}

impl Decoding {
    /// `extras` are picked as `$name`. Each has the type of a field that declares none.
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
            text: Text::read(options),
            times,
            framing: Framing::Unknown,
        }
    }

    /// Reads the option `framing`, which only a message from Kafka can have.
    pub fn with_framing(self, options: &mut Options<'_>) -> Self {
        Self { framing: Framing::read(options), ..self }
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

    /// The byte order of a file that starts so, if it is UTF-16.
    pub fn utf16_of(&self, start: &[u8]) -> Option<&'static encoding_rs::Encoding> {
        self.text.utf16_of(start)
    }

    /// The fields that it emits, given the component's `emits`.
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
            _ if picks_record => Vec::new(),
            Some(given) => given,
            None if self.format == Format::Lines => vec!["line".into()],
            None if !self.picks.is_empty() => Vec::new(),
            None => {
                let help = "list the fields to pick, as in `emits: { at: time, name: string }`, or \
                            take each record whole with the option `pick: { doc: $ }`";
                let message = format!("the format `{}` needs `emits`", self.format.name());
                return Err(Problem::at(&["emits"], message, help));
            }
        };
        names.retain(|name| self.picks.iter().all(|(picked, _)| picked != name));
        names.extend(self.picks.iter().map(|(name, _)| name.clone()));
        Ok(names.iter().map(Field::any).collect())
    }

    /// Or else a message and its help.
    fn type_of(&self, Field { name, holds }: &Field) -> Result<Type, (String, String)> {
        let (source, given) =
            (self.source_of(name), self.csv.as_ref().and_then(|it| it.given.as_ref()));
        if let Some((column, given)) = source.column().zip(given)
            && !given.iter().any(|it| it == column)
        {
            return Err((format!("`{column}` is not among the `columns`"), suggest(column, given)));
        }
        let has_time_format = self.times.named().any(|it| it == name);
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
            // Text, since `007` need not be a number.
            Source::Record(steps) if self.csv.is_some() && *holds == Type::Any => {
                return Ok(if steps.is_empty() { Type::Map } else { Type::String });
            }
            Source::Record(_) => return Ok(*holds),
        };
        match (own, *holds) {
            (_, Type::Any) => Ok(own),
            (Type::Any, _) | (Type::String, Type::Bytes) => Ok(*holds),
            _ if own == *holds => Ok(own),
            (Type::String, _) => Err((
                format!("{what} is a `string` or `bytes`"),
                "parse it in a bolt, or set `format`".into(),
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
        let wanted = |Field { name, holds }: &Field| Wanted {
            name: name.clone(),
            holds: *holds,
            source: self.source_of(name),
            times: self.times.of_field(name),
        };
        let wanted: Vec<Wanted> = fields.iter().map(wanted).collect();
        let parser = match self.csv.clone() {
            Some(mut csv) => {
                csv.lay_out(&wanted);
                Parser::Csv(csv.into())
            }
            None if self.format == Format::Lines => Parser::None,
            None => Parser::Json(JsonPicker::new(&wanted)),
        };
        let needs_text = wanted.iter().any(|it| {
            matches!(it.source, Source::Record(_))
                && (it.source != Source::WHOLE || it.holds != Type::Bytes)
        });
        let (format, text, framing) = (self.format, self.text.clone(), self.framing);
        Decoder { format, wanted, needs_text, parser, text, framing, is_message: false }
    }
}

#[derive(Clone, Debug)]
enum Parser {
    None,
    Json(JsonPicker),
    Csv(Box<CsvReader>),
}

/// Where a file's records begin, and how to find them.
#[derive(Debug)]
pub struct Start {
    pub framer: Framer,
    pub offset: usize,
    /// How many lines come before that.
    pub line: i64,
    /// What its user should hear of.
    pub notes: Vec<String>,
}

impl Start {
    pub(super) fn at_once(framer: Framer) -> Self {
        Self { framer, offset: 0, line: 0, notes: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub struct Decoder {
    format: Format,
    pub(super) wanted: Vec<Wanted>,
    needs_text: bool,
    parser: Parser,
    pub(super) text: Text,
    framing: Framing,
    /// Whether the present record is a message, and not a part of a file.
    is_message: bool,
}

impl Decoder {
    /// Learns how a file is written from its first bytes. `None` if that takes more of them, which
    /// it does not once they are `enough`, unless they hold no record.
    pub fn learn(
        &mut self,
        head: &[u8],
        was_utf16: bool,
        [is_enough, is_last]: [bool; 2],
    ) -> Result<Option<Start>, String> {
        self.text.learn(head, was_utf16, self.format != Format::Lines);
        let bytes = head.strip_prefix(UTF8_MARK).unwrap_or(head);
        // As old Macs end their lines.
        let has_returns = !bytes.contains(&b'\n') && without_returns(bytes).contains(&b'\r');
        let newline = if has_returns { b'\r' } else { b'\n' };
        let start = match &mut self.parser {
            Parser::Csv(csv) => {
                let head = Head { bytes, is_last, is_enough, newline, text: &self.text };
                csv.learn(&head, &mut self.wanted)?
            }
            _ if self.format != Format::Json => Some(Start::at_once(Framer::Lines { newline })),
            _ if bytes.trim_ascii().is_empty() && !is_enough => None,
            _ => Some(Start::at_once(Framer::of_json(bytes))),
        };
        Ok(start.map(|start| Start { offset: start.offset + head.len() - bytes.len(), ..start }))
    }

    /// How many cells a row has, if it is CSV.
    pub fn width(&self) -> usize {
        match &self.parser {
            Parser::Csv(csv) => csv.layout.names.len() + csv.layout.padding,
            _ => 1,
        }
    }

    /// Appends the row of one message, or nothing on an error. With no payload, as of a tombstone,
    /// the fields that would come from it are null.
    pub fn message(
        &mut self,
        payload: Option<&[u8]>,
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        let written = match payload {
            None => row(&self.wanted, extras, out, |_, _, out| ().write(0, Type::Any, out))
                .map(|()| true),
            Some(bytes) => {
                let has_fields = self.format != Format::Lines && self.needs_text;
                let bytes = self.framing.payload(bytes, has_fields && !self.text.is_wide())?;
                self.is_message = true;
                self.parse(if has_fields { self.text.trim(bytes) } else { bytes }, extras, out)
            }
        };
        written
            .inspect_err(|_| out.truncate(start))?
            .then_some(())
            .ok_or_else(|| "it is empty".into())
    }

    /// The same for a record of a file, without its newline. Says whether it held a row.
    #[inline]
    pub fn record(
        &mut self,
        bytes: &[u8],
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let start = out.len();
        let bytes = if self.format.is_csv() { bytes } else { without_returns(bytes) };
        self.parse(bytes, extras, out).inspect_err(|_| out.truncate(start))
    }

    #[inline]
    fn parse(
        &mut self,
        bytes: &[u8],
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        if bytes.len() > MAX_ROW_BYTES {
            return Err(too_large(bytes.len() as u64));
        }
        let text = if self.needs_text { self.text.decode(bytes)? } else { "".into() };
        let json = match self.parser {
            Parser::Json(_) => self.text.mend_json(&text),
            _ => "".into(),
        };
        let has_row = match &mut self.parser {
            Parser::Json(_) if self.needs_text && text.trim_ascii_start().is_empty() => false,
            Parser::Json(picker) if self.needs_text => {
                let is_file_of_lines = self.format == Format::JsonLines && !self.is_message;
                picker.find(&json).map_err(|error| match json.trim_ascii_start() {
                    text if is_file_of_lines && text.starts_with('[') => {
                        format!("{error}; a file that is one JSON array needs `format: json`")
                    }
                    _ => with_advice(error),
                })?;
                if self.format == Format::Json && !self.is_message && picker.found_nothing() {
                    picker.refuse_wrapper(&json)?;
                }
                true
            }
            Parser::Csv(csv) if self.needs_text => csv.split(&text, self.is_message)?,
            _ => true,
        };
        if !has_row {
            return Ok(false);
        }
        row(&self.wanted, extras, out, |index, wanted, out| {
            let is_whole = matches!(&wanted.source, Source::Record(steps) if steps.is_empty());
            match (&self.parser, wanted.holds) {
                (_, Type::Bytes) if is_whole => write::bytes(out, bytes),
                (_, Type::String) if is_whole => write::str(out, &text),
                (Parser::None, _) => write::str(out, &text),
                (Parser::Json(picker), holds) => {
                    json_read::field(picker.get(&json, index), holds, &wanted.times, out)
                        .map_err(with_advice)?
                }
                (Parser::Csv(csv), _) => csv.field(&text, (index, wanted), &self.text, out)?,
            }
            Ok(())
        })?;
        Ok(true)
    }
}

/// `from_record` writes each field that is no extra.
#[inline]
pub(super) fn row(
    wanted: &[Wanted],
    extras: &impl Extras,
    out: &mut Vec<u8>,
    mut from_record: impl FnMut(usize, &Wanted, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    write::list(out, wanted.len());
    wanted.iter().enumerate().try_for_each(|(index, field)| {
        let written = match field.source {
            Source::Extra(extra) => extras.write(extra, field.holds, out),
            Source::Record(_) => from_record(index, field, out),
        };
        written.map_err(|error| format!("field `{}`: {error}", field.name))
    })
}
