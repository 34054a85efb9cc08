//! Accepts two things that programs write in JSON and serde_json refuses: Python's `NaN` and
//! `Infinity`, and half of a surrogate pair, which JavaScript leaves when it cuts a string.

use std::borrow::Cow;

const WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// An empty list as long as each word. A list is valid just where a number is, and joins no digit.
const MASKS: [&str; 3] = ["[ ]", "[      ]", "[       ]"];

/// A number for each word that no program writes, since it is far too large for a float.
const STAND_INS: [&str; 3] = ["1e99990", "1e99991", "-1e99991"];

/// If `text` has a bare `NaN` or `Infinity`, returns valid JSON whose values are at the same
/// offsets.
pub fn mask_bare_floats(text: &str) -> Option<String> {
    Some(replace_outside_strings(text, WORDS, MASKS)).filter(|masked| masked != text)
}

/// Turns text with a bare `NaN` or `Infinity` into valid JSON, from which [`row`](super::read::row)
/// reads those floats back.
pub fn fix_bare_floats(text: &str) -> String {
    replace_outside_strings(text, WORDS, STAND_INS)
}

/// Undoes [`fix_bare_floats`].
pub fn restore_bare_floats(json: &str) -> Cow<'_, str> {
    match json.contains("1e9999") {
        true => replace_outside_strings(json, STAND_INS, WORDS).into(),
        false => json.into(),
    }
}

fn replace_outside_strings(text: &str, old: [&str; 3], new: [&str; 3]) -> String {
    let (mut replaced, mut copied, mut at) = (String::with_capacity(text.len()), 0, 0);
    let (bytes, mut in_string) = (text.as_bytes(), false);
    while let Some(&byte) = bytes.get(at) {
        let is_here = |word: &&str| bytes[at..].starts_with(word.as_bytes());
        if !in_string && let Some(index) = old.iter().position(is_here) {
            replaced.extend([&text[copied..at], new[index]]);
            at += old[index].len();
            copied = at;
            continue;
        }
        in_string ^= byte == b'"';
        at += if byte == b'\\' { 2 } else { 1 };
    }
    replaced + &text[copied..]
}

/// Puts the escape of U+FFFD in place of each surrogate that lacks its other half.
pub fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| {
        let hex = json.get(at..at + 6).and_then(|escape| escape.strip_prefix("\\u"))?;
        u16::from_str_radix(hex, 16).ok()
    };
    let (mut replaced, mut at) = (Cow::Borrowed(json), 0);
    while let Some(found) = json.as_bytes().get(at..).and_then(|it| memchr::memchr(b'\\', it)) {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
            (Some(0xd800..0xe000), _) => {
                replaced.to_mut().replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    replaced
}
