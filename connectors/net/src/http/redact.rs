//! Removes secrets from a server's response, even if the server has escaped or shortened them.

use std::collections::HashSet;

/// A word is masked if it shares this many consecutive letters and digits with a secret.
const RUN: usize = 4;

const MASK: &str = "***";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

fn runs(word: &str) -> impl Iterator<Item = Vec<u8>> {
    word.as_bytes().windows(RUN).map(<[u8]>::to_ascii_lowercase)
}

/// Masks `secrets` in `text`. The request's `path` is masked only where it appears whole, since
/// most paths are plain words.
pub fn redact(text: &str, path: &str, secrets: &[String]) -> String {
    let parts = secrets.iter().flat_map(|it| it.split([' ', '&', ';', '=']).chain([&**it]));
    let mut parts = Vec::from_iter(parts.chain([path]).filter(|part| part.len() >= RUN));
    parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
    let text = parts.into_iter().fold(text.to_owned(), |text, part| text.replace(part, MASK));
    let known: HashSet<_> = secrets.iter().flat_map(|it| words(it)).flat_map(runs).collect();
    let masked = text.split_inclusive(|c: char| !c.is_alphanumeric()).flat_map(|token| {
        let word = words(token).next().unwrap_or(token);
        [if runs(word).any(|it| known.contains(&it)) { MASK } else { word }, &token[word.len()..]]
    });
    masked.collect()
}

#[cfg(test)]
mod tests {
    use super::redact;

    #[test]
    fn a_secret_is_taken_out_however_the_server_spells_it() {
        let secrets = ["Bearer SEKRET/tok+en0123456789==".into(), "B%20Hidden42".into()];
        for (quoted, expected) in [
            ("SEKRET/tok+en0123456789==", "***=="),
            (r"SEKRET\/tok+en0123456789==", r"***\/tok+***=="),
            ("SEKRET%2Ftok%2Ben0123456789%3D%3D", "***%2Ftok%***%3D%3D"),
            ("sekret&#x2F;tok+en0123456789", "***&#x2F;tok+***"),
            ("SEKRE...", "***..."),
            ("/in/B Hidden42", "/in/B ***"),
        ] {
            let reply = redact(&format!("/orders: no orders for {quoted}"), "/orders", &secrets);
            assert_eq!(reply, format!("***: no orders for {expected}"));
        }
    }
}
