//! Java's `.properties` files, which Flux takes with `--filter`.

use std::collections::BTreeMap;

/// A file that is not UTF-8 is read as Latin-1, as Java does.
pub fn read_properties(bytes: &[u8]) -> BTreeMap<String, String> {
    let latin = |_| bytes.iter().map(|&byte| char::from(byte)).collect();
    let text: String = str::from_utf8(bytes).map_or_else(latin, String::from);
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_ascii_start);
    let mut properties = BTreeMap::new();
    while let Some(first) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            line.pop();
            line += lines.next().unwrap_or_default();
        }
        let (key, value) = split(&line);
        properties.insert(unescape(key), unescape(value));
    }
    properties
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|c: char| {
        let ends_key = !is_escaped && (matches!(c, '=' | ':') || c.is_ascii_whitespace());
        is_escaped = c == '\\' && !is_escaped;
        ends_key
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_ascii_start();
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_ascii_start())
}

fn unescape(text: &str) -> String {
    let (mut units, mut chars) = (Vec::new(), text.chars());
    while let Some(next) = chars.next() {
        let escaped = if next == '\\' { chars.next() } else { None };
        let code = chars.as_str().get(..4).and_then(|hex| u16::from_str_radix(hex, 16).ok());
        let plain = match (escaped, code) {
            (Some('u'), Some(code)) => {
                units.push(code);
                chars.nth(3);
                continue;
            }
            (Some('n'), _) => '\n',
            (Some('r'), _) => '\r',
            (Some('t'), _) => '\t',
            (Some('f'), _) => '\x0c',
            (escaped, _) => escaped.unwrap_or(next),
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_escapes_and_continued_lines_are_read_as_java_reads_them() {
        let text =
            b"# note\n a=1\nb : x=y \nc\\:d e\\\n   f\n!no\ng=\\ud83d\\ude00\\t\\\\\nh\ni=\xe9\r\n";
        let expected =
            [("a", "1"), ("b", "x=y "), ("c:d", "ef"), ("g", "😀\t\\"), ("h", ""), ("i", "é")];
        assert_eq!(read_properties(text), expected.map(|(k, v)| (k.into(), v.into())).into());
    }
}
