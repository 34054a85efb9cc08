//! Gives `\d`, `\s`, `\w` and `\b` the ASCII meanings that they have in RE2, and so in CEL.
//!
//! The `regex` crate takes them in Unicode's sense. Its flag for ASCII cannot be set for the whole
//! pattern, because `.` and `\p{L}` must still match any character.

use std::ops::Range;

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{
    AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem, Error, Span, Visitor, visit,
};

/// Returns the pattern with those classes written out as ASCII.
pub fn rewrite(pattern: &str) -> Result<String, Box<Error>> {
    let changes = visit(&Parser::new().parse(pattern)?, Changes { pattern, found: Vec::new() })?;
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (place, text) in changes {
        rewritten.extend([&pattern[copied..place.start], &text]);
        copied = place.end;
    }
    Ok(rewritten + &pattern[copied..])
}

struct Changes<'a> {
    pattern: &'a str,
    /// Bytes of the pattern and what takes their place, from left to right.
    found: Vec<(Range<usize>, String)>,
}

impl Changes<'_> {
    /// A class in brackets may be nested in another class, so the same text works inside brackets
    /// and outside.
    fn replace_class(&mut self, class: &ClassPerl) {
        let members = match class.kind {
            ClassPerlKind::Digit => "0-9",
            ClassPerlKind::Space => r"\t\n\f\r\x20",
            ClassPerlKind::Word => "0-9A-Za-z_",
        };
        let negation = if class.negated { "^" } else { "" };
        self.found.push((bytes(&class.span), format!("[{negation}{members}]")));
    }
}

impl Visitor for Changes<'_> {
    type Output = Vec<(Range<usize>, String)>;
    type Err = Box<Error>;

    fn finish(self) -> Result<Self::Output, Self::Err> {
        Ok(self.found)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Self::Err> {
        use AssertionKind::{EndLine, EndText, StartLine, StartText};
        match ast {
            Ast::ClassPerl(class) => self.replace_class(class),
            Ast::Assertion(it) if !matches!(it.kind, StartLine | EndLine | StartText | EndText) => {
                let boundary = &self.pattern[bytes(&it.span)];
                self.found.push((bytes(&it.span), format!("(?-u:{boundary})")));
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        if let ClassSetItem::Perl(class) = item {
            self.replace_class(class);
        }
        Ok(())
    }
}

fn bytes(span: &Span) -> Range<usize> {
    span.start.offset..span.end.offset
}
