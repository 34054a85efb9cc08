//! Removes secrets from a server's response, even if the server has escaped or shortened them.

use std::collections::HashSet;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, Url};

/// A word is masked if it shares this many consecutive letters and digits with a secret.
const RUN: usize = 4;

const MASK: &str = "***";

/// Whatever in a request could be a secret, since a server may quote the request.
pub struct Secrets {
    path: String,
    parts: Vec<String>,
}

impl Secrets {
    pub fn of(url: &Url, request: RequestBuilder) -> Self {
        // The request is built as for sending, to get the header that a password in the URL
        // becomes.
        let sent = request.build();
        let values = sent
            .iter()
            .flat_map(|sent| sent.headers())
            .filter(|it| it.0 != CONTENT_TYPE && it.0 != ACCEPT);
        let mut parts: Vec<String> =
            values.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into()).collect();
        parts.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        parts.extend([url.password(), url.query()].into_iter().flatten().map(String::from));
        parts.extend(url.path().split('/').filter(|part| part.len() >= 8).map(String::from));
        parts.push(url.username().into());
        Self { path: url.path().into(), parts }
    }

    pub fn redact(&self, text: &str) -> String {
        redact(text.trim(), &self.path, &self.parts)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

fn runs(word: &str) -> impl Iterator<Item = Vec<u8>> {
    word.as_bytes().windows(RUN).map(<[u8]>::to_ascii_lowercase)
}

/// Masks `secrets` in `text`. The request's `path` is masked only where it appears whole, since
/// most paths are plain words.
fn redact(text: &str, path: &str, secrets: &[String]) -> String {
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
