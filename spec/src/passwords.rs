//! Finds what looks like a password in a file that may not even be YAML, so that no excerpt shows it.

use crate::diagnostic::Span;

pub fn written_in(text: &str) -> Vec<Span> {
    let lower = text.to_ascii_lowercase();
    let ends_of =
        |word: &'static str| lower.match_indices(word).map(move |(at, _)| at + word.len());
    let named = ["password", "passwd", "secret"]
        .into_iter()
        .flat_map(ends_of)
        .filter_map(|at| value_after(text, at));
    let all = named.chain(ends_of("://").filter_map(|at| password_of_url(text, at)));
    all.filter(|span| !span.is_empty() && !text[span.start..].starts_with("${")).collect()
}

fn value_after(text: &str, name_end: usize) -> Option<Span> {
    let rest = text[name_end..].trim_start_matches(['"', '\'', ' ']).strip_prefix([':', '='])?;
    let rest = rest.trim_start_matches(' ');
    let (rest, ends) = match rest.strip_prefix(['"', '\'']) {
        Some(quoted) => (quoted, "\"'\r\n"),
        None => (rest, "\"',}\r\n"),
    };
    let start = text.len() - rest.len();
    Some(start..start + rest.find(|next| ends.contains(next)).unwrap_or(rest.len()))
}

fn password_of_url(text: &str, start: usize) -> Option<Span> {
    let login = text[start..].split(char::is_whitespace).next()?.rsplit_once('@')?.0;
    Some(start + login.find(':')? + 1..start + login.len())
}
