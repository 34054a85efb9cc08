//! Finds what may be a secret, so that no diagnostic shows it: passwords, all of a URL but its
//! host, and the values of headers. It searches plain text, since the file may not be valid YAML.

use crate::diagnostic::Span;

pub fn find_secrets(text: &str) -> Vec<Span> {
    let lower = text.to_ascii_lowercase();
    let ends_of =
        |word: &'static str| lower.match_indices(word).map(move |(at, _)| at + word.len());
    let named = ["password", "passwd", "passphrase", "secret", "key.pem", "oauthbearer.config"]
        .into_iter()
        .flat_map(ends_of)
        .filter_map(|at| value_after(text, at));
    let logins = ends_of("://").filter_map(|at| login_of_url(text, at));
    let paths =
        ["http://", "https://", "postgres://", "postgresql://"].into_iter().flat_map(ends_of);
    let headers = ends_of("headers:").flat_map(|at| values_of_headers(text, at));
    let all =
        named.chain(logins).chain(paths.filter_map(|at| path_of_url(text, at))).chain(headers);
    all.flat_map(|span| outside_variables(text, span)).filter(|span| !span.is_empty()).collect()
}

/// The parts of the span outside any `${..}`. A variable's name is no secret.
fn outside_variables(text: &str, mut span: Span) -> Vec<Span> {
    let mut parts = Vec::new();
    while let Some(start) = text[span.clone()].find("${").map(|at| span.start + at) {
        parts.push(span.start..start);
        span.start = text[start..span.end].find('}').map_or(span.end, |at| start + at + 1);
    }
    parts.push(span);
    parts
}

/// The rest of a URL whose host is at `start`, without the brackets or comma of YAML's flow style.
fn rest_of_url(text: &str, start: usize) -> &str {
    let word = text[start..].split(|it: char| it.is_whitespace() || it == '"').next();
    word.unwrap_or_default().trim_end_matches([',', '\'', ']', '}'])
}

fn path_of_url(text: &str, start: usize) -> Option<Span> {
    let rest = rest_of_url(text, start);
    Some(start + rest.find(['/', '?'])? + 1..start + rest.len())
}

/// `start` is just after `headers:`. The map is in braces, or is the lines that are indented more.
fn values_of_headers(text: &str, start: usize) -> Vec<Span> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let own_indent = indent(&text[text[..start].rfind('\n').map_or(0, |at| at + 1)..]);
    let is_flow = text[start..].trim_start().starts_with('{');
    let (mut values, mut value, mut quote, mut depth) = (Vec::new(), None, None, 0);
    for (at, next) in text[start..].char_indices().map(|(at, it)| (start + at, it)) {
        let is_plain = quote.is_none() && is_flow;
        let ends_map = is_plain && next == '}' && depth == 1;
        if ends_map || next == '\n' || (is_plain && next == ',' && depth == 1) {
            values.extend(value.take().map(|from| from..text[..at].trim_end().len()));
        }
        match next {
            _ if ends_map => return values,
            '\n' if !is_flow && indent(&text[at + 1..]) <= own_indent => return values,
            '\n' => quote = None,
            '"' | '\'' if quote.is_none_or(|open| open == next) => quote = quote.xor(Some(next)),
            '{' if is_plain => depth += 1,
            '}' if is_plain => depth -= 1,
            ':' if quote.is_none() && value.is_none() => {
                value = Some(at + 1 + usize::from(text[at + 1..].starts_with(' ')));
            }
            _ => {}
        }
    }
    values.extend(value.map(|from| from..text.len()));
    values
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

/// The password in a URL or, if it has none, the user name, which may then be an API key.
fn login_of_url(text: &str, start: usize) -> Option<Span> {
    let login = text[start..].split(char::is_whitespace).next()?.rsplit_once('@')?.0;
    let password = login.find(':').map(|at| at + 1).filter(|at| *at < login.len());
    Some(start + password.unwrap_or(0)..start + login.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let mut shown = text.to_owned();
        for span in find_secrets(text) {
            shown.replace_range(span.clone(), &"*".repeat(span.len()));
        }
        shown
    }

    #[test]
    fn an_excerpt_shows_no_path_query_key_or_value_of_a_header() {
        let cases = [
            ("{ url: \"http://h:1/a/b?c=d\", x: 1 }", "{ url: \"http://h:1/*******\", x: 1 }"),
            ("url: https://key:@h?a=${env:A}&b", "url: https://****@h?**${env:A}**"),
            ("{ headers: { A: b, C: 'd, e' }, x: 1 }", "{ headers: { A: *, C: ****** }, x: 1 }"),
            (
                "  headers:\n    A: b c\n    D: ${e}\n  x: 1",
                "  headers:\n    A: ***\n    D: ${e}\n  x: 1",
            ),
            ("  headers: field\n  x: 1", "  headers: field\n  x: 1"),
        ];
        for (text, expected) in cases {
            assert_eq!(shown(text), expected);
        }
    }
}
