//! Rewrites the loose JSON that Storm's parser takes as strict JSON.
//!
//! That parser allows single quotes, keys and words without quotes, spare commas, zeros before a
//! number, and tabs and line ends within strings. Shell scripts that `echo` their messages rely on it.

use std::fmt::Write;

use gale_tuple::{MAX_DEPTH, decimal};

/// Deep enough for any value, inside its tuple and its message.
const MAX_NESTING: usize = MAX_DEPTH + 2;

/// The value that `text` starts with, if it starts with one, and how many bytes were read.
/// Bare `NaN` and `Infinity` stay as they are.
pub fn rewrite(text: &str) -> (Option<String>, usize) {
    let mut rewriter = Rewriter { rest: text, out: String::new() };
    let found = rewriter.value(MAX_NESTING);
    (found.map(|()| rewriter.out), text.len() - rewriter.rest.len())
}

struct Rewriter<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Rewriter<'a> {
    fn value(&mut self, depth: usize) -> Option<()> {
        self.rest = self.rest.trim_ascii_start();
        match self.rest.chars().next()? {
            '{' => self.items(['{', '}'], depth.checked_sub(1)?),
            '[' => self.items(['[', ']'], depth.checked_sub(1)?),
            '"' | '\'' => self.string(),
            _ => {
                let word = self.word(&[])?;
                self.out += &scalar(word);
                Some(())
            }
        }
    }

    fn items(&mut self, [open, close]: [char; 2], depth: usize) -> Option<()> {
        self.rest = &self.rest[1..];
        self.out.push(open);
        for index in 0.. {
            self.rest =
                self.rest.trim_start_matches(|it: char| it == ',' || it.is_ascii_whitespace());
            if let Some(rest) = self.rest.strip_prefix(close) {
                self.rest = rest;
                break;
            }
            self.out.extend((index > 0).then_some(','));
            if open == '{' {
                self.key()?;
            }
            self.value(depth)?;
            self.rest.trim_ascii_start().starts_with([',', close]).then_some(())?;
        }
        self.out.push(close);
        Some(())
    }

    fn key(&mut self) -> Option<()> {
        if self.rest.starts_with(['"', '\'']) {
            self.string()?;
        } else {
            let word = self.word(&[':'])?;
            self.out += &quoted(word);
        }
        self.rest = self.rest.trim_ascii_start().strip_prefix(':')?;
        self.out.push(':');
        Some(())
    }

    /// Text without quotes, up to a comma, a bracket or one of `stops`.
    fn word(&mut self, stops: &[char]) -> Option<&'a str> {
        let end = self.rest.find(|it| ",{}[]".contains(it) || stops.contains(&it));
        let word;
        (word, self.rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        Some(word.trim_ascii()).filter(|word| !word.is_empty())
    }

    fn string(&mut self) -> Option<()> {
        let quote = self.next()?;
        self.out.push('"');
        loop {
            match self.next()? {
                next if next == quote => break,
                '\\' => match self.next()? {
                    '\'' => self.out.push('\''),
                    'x' => self.out += "\\u00",
                    escaped => self.out.extend(['\\', escaped]),
                },
                '"' => self.out += "\\\"",
                control @ ..' ' => write!(self.out, "\\u{:04x}", u32::from(control)).ok()?,
                next => self.out.push(next),
            }
        }
        self.out.push('"');
        Some(())
    }

    fn next(&mut self) -> Option<char> {
        let mut rest = self.rest.chars();
        rest.next().inspect(|_| self.rest = rest.as_str())
    }
}

/// Converts a bare word. A word that is neither a number nor a JSON keyword is a string.
fn scalar(word: &str) -> String {
    let (sign, unsigned) = word.split_at(word.starts_with('-').into());
    let number = format!("{sign}{}", unsigned.trim_start_matches('0'));
    let below_one = format!("{sign}0{}", unsigned.trim_start_matches('0'));
    match word {
        "true" | "false" | "null" | "NaN" | "Infinity" | "-Infinity" => word.into(),
        _ if decimal::is_valid(&number) => number,
        _ if unsigned.starts_with('0') && decimal::is_valid(&below_one) => below_one,
        _ => quoted(word),
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loose_json_becomes_strict_and_the_text_after_it_is_left() {
        let loose = "{'a': 'it\\'s \"x\"\\x41', b : [007, -00.50, 0, two words,, \"\t\",],} after";
        let strict = r#"{"a":"it's \"x\"\u0041","b":[7,-0.50,0,"two words","\u0009"]}"#;
        assert_eq!(rewrite(loose), (Some(strict.into()), loose.len() - " after".len()));
        for broken in ["{", "{a}", "{'a: 1}", "{a: [1}", "{a: 'b' c}", &"[".repeat(100_000)] {
            assert_eq!(rewrite(broken).0, None, "{broken:.20}");
        }
    }
}
