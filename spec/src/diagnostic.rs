//! Collects the mistakes in a file, and renders each with an excerpt that shows where it is.

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::redaction;

/// A range of bytes in the topology file. Offsets past its end are in the [`Files`] that it
/// includes.
pub(crate) type Span = Range<usize>;

/// One mistake: where it is, what it is, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub file: String,
    pub message: String,
    pub help: String,
    /// The line and the column both count from 1, and the column counts characters.
    pub line: usize,
    pub column: usize,
    span: Span,
}

/// Every mistake in a file and in the files that it includes, in the order in which they appear.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    pub file: String,
    pub all: Vec<Diagnostic>,
    files: Files,
}

/// A file and the files that it includes, laid end to end so that one [`Span`] can point into any.
#[derive(Clone, Debug, Default)]
pub(crate) struct Files(Vec<File>);

#[derive(Clone, Debug, Default)]
struct File {
    name: String,
    text: String,
    base: usize,
}

impl Files {
    /// The name of the file that a span is in.
    pub fn name_at(&self, span: &Span) -> &str {
        self.at(span).map_or("", |file| &file.name)
    }

    fn at(&self, span: &Span) -> Option<&File> {
        self.0.iter().rfind(|file| file.base <= span.start)
    }

    /// Adds a file, and returns the offset at which its spans start.
    pub fn add(&mut self, name: &str, text: &str) -> usize {
        let base = self.0.last().map_or(0, |last| last.base + last.text.len() + 1);
        self.0.push(File { name: name.into(), text: text.into(), base });
        base
    }

    /// The start of the span, as `FILE:LINE`.
    pub fn place(&self, span: &Span) -> String {
        let Diagnostic { file, line, .. } = self.diagnose(span, String::new(), String::new());
        format!("{file}:{line}")
    }

    fn diagnose(&self, span: &Span, message: String, help: String) -> Diagnostic {
        let (none, found) = (File::default(), self.at(span));
        let File { name, text, base } = found.unwrap_or(&none);
        let start = text.floor_char_boundary(span.start - base);
        let (before, after) = text.split_at(start);
        let rest_of_line = after.lines().next().unwrap_or_default();
        let end = span.end.saturating_sub(*base).clamp(start, start + rest_of_line.len());
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let (line, span) = (before.matches('\n').count() + 1, start..text.floor_char_boundary(end));
        Diagnostic { file: name.clone(), message, help, line, column, span }
    }

    /// Replaces each byte of the span with `*`, so that all other spans stay valid.
    fn redact(&mut self, span: &Span) {
        let Some(File { text, base, .. }) = self.0.iter_mut().rfind(|it| it.base <= span.start)
        else {
            return;
        };
        let span = text.floor_char_boundary(span.start - *base)
            ..text.floor_char_boundary(span.end - *base);
        let stars: String =
            text[span.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' }).collect();
        text.replace_range(span, &stars);
    }

    fn text_of(&self, name: &str) -> &str {
        self.0.iter().find(|file| file.name == name).map_or("", |file| &file.text)
    }
}

impl Diagnostics {
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let render = |diagnostic: &Diagnostic| {
            let mark =
                AnnotationKind::Primary.span(diagnostic.span.clone()).label(&diagnostic.help);
            let snippet = Snippet::source(self.files.text_of(&diagnostic.file))
                .path(&diagnostic.file)
                .annotation(mark);
            renderer.render(&[Level::ERROR.primary_title(&diagnostic.message).element(snippet)])
        };
        self.all.iter().map(render).collect::<Vec<_>>().join("\n\n")
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}

/// Finds where some `bytes` of a scalar's `text` are written in the file. Quotes, escapes and
/// folding only add characters, so each character is looked for after the last. Returns `None` if a
/// variable may have changed the text.
pub(crate) fn part_of(files: &Files, scalar: &Span, text: &str, bytes: &Span) -> Option<Span> {
    let file = files.at(scalar)?;
    let written = file.text.get(scalar.start - file.base..scalar.end - file.base)?;
    let mut places = written.char_indices().skip(written.starts_with(['"', '\'']).into());
    let mut part: Option<Span> = None;
    let wanted = text.char_indices().filter(|(at, it)| *at < bytes.end && !it.is_whitespace());
    for (at, wanted) in wanted {
        let (place, _) = places.find(|(_, found)| *found == wanted)?;
        if at >= bytes.start {
            part.get_or_insert(place..place).end = place + wanted.len_utf8();
        }
    }
    let part = part.filter(|part| !written[..part.end].contains("${"))?;
    Some(scalar.start + part.start..scalar.start + part.end)
}

/// Collects the mistakes that each step of checking finds.
#[derive(Debug, Default)]
pub(crate) struct Problems {
    found: RefCell<Vec<(Span, String, String)>>,
    secrets: RefCell<Vec<Span>>,
}

impl Problems {
    pub fn add(&self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.found.borrow_mut().push((span.clone(), message.into(), help.into()));
    }

    /// Hides this part of the file in every excerpt.
    pub fn redact(&self, span: &Span) {
        self.secrets.borrow_mut().push(span.clone());
    }

    pub fn is_empty(&self) -> bool {
        self.found.borrow().is_empty()
    }

    pub fn into_diagnostics(self, file: &str, mut files: Files) -> Diagnostics {
        let mut problems = self.found.into_inner();
        problems.sort_by_key(|(span, ..)| span.start);
        // A YAML alias repeats the mistakes of its anchor.
        problems.dedup();
        let place = |(span, message, help)| files.diagnose(&span, message, help);
        let all = problems.into_iter().map(place).collect();
        let mut secrets = self.secrets.into_inner();
        for File { text, base, .. } in &files.0 {
            secrets.extend(
                redaction::find_secrets(text).into_iter().map(|it| base + it.start..base + it.end),
            );
        }
        secrets.iter().for_each(|span| files.redact(span));
        Diagnostics { file: file.into(), all, files }
    }
}
