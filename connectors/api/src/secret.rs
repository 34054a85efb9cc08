//! Keeps secrets out of topology files, whose options are stored.

use gale_operator::template::{Piece, pieces};
use gale_operator::{Options, Problem};

/// Replaces each `${env:..}` in a template, so that the rest of the text can be examined.
const FROM_ENV: char = '\0';

/// The template's text, or `None` if the template names an environment variable.
pub fn without_env(template: &str) -> Option<String> {
    Some(masked(template)).filter(|text| !text.contains(FROM_ENV))
}

/// Whether a header or a parameter of this name is taken to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let anywhere = ["authorization", "password", "passwd", "secret", "token", "apikey", "cookie"];
    let words = ["auth", "key", "pass", "pwd", "sig", "signature", "credential", "credentials"];
    let is_plain = name.contains("idempotency") || name.contains("partition");
    anywhere.iter().any(|part| name.contains(part))
        || (!is_plain && name.split(['-', '_', '.']).any(|word| words.contains(&word)))
}

/// Refuses an option whose whole value is a secret, unless the value comes from the environment.
pub fn refuse_written(options: &mut Options<'_>, name: &str, template: Option<&str>) {
    if template.and_then(without_env).is_some() {
        options.add(Problem::secret(
            &["with", name],
            format!("`{name}` is a secret, written out in the topology"),
        ));
    }
}

pub fn refuse_in_header(options: &mut Options<'_>, header: &str, template: &str) {
    if is_secret_name(header) && without_env(template).is_some() {
        let message = format!("the header `{header}` is a secret, written out in the topology");
        options.add(Problem::secret(&["with", "headers", header], message));
    }
}

pub fn refuse_in_url(options: &mut Options<'_>, name: &str, template: Option<&str>) {
    if let Some(what) = template.and_then(written_in_url) {
        options.add(Problem::secret(
            &["with", name],
            format!("`{name}` has {what} written out in it"),
        ));
    }
}

/// Many HTTP services take a key as the user's name, with no password.
pub fn refuse_key_as_user(options: &mut Options<'_>, name: &str, template: Option<&str>) {
    if template.is_some_and(has_key_as_user) {
        let message = format!("`{name}` has a key written out before its `@`");
        options.add(Problem::secret(&["with", name], message));
    }
}

fn has_key_as_user(template: &str) -> bool {
    let url = masked(template);
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split(['/', '?', '#']).next());
    let Some((login, _)) = authority.and_then(|it| it.rsplit_once('@')) else { return false };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    password.is_empty() && !user.is_empty() && !user.contains(FROM_ENV)
}

fn written_in_url(template: &str) -> Option<String> {
    let url = masked(template);
    let is_written = |value: &str| !value.is_empty() && !value.contains(FROM_ENV);
    let rest = url.split_once("://").map_or(&*url, |(_, rest)| rest);
    let login = rest.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
    // In `host:80/a@b` the `@` is the path's.
    let is_port =
        |text: &str| text.split_once(['/', '?']).is_some_and(|it| it.0.parse::<u16>().is_ok());
    if login.is_some_and(|(user, rest)| {
        !user.contains(['/', '?']) && !is_port(rest) && is_written(rest)
    }) {
        return Some("a password".into());
    }
    let mut pairs = url.split_once('?')?.1.split('&').filter_map(|pair| pair.split_once('='));
    let (name, _) = pairs.find(|(name, value)| is_secret_name(name) && is_written(value))?;
    Some(format!("the secret `{name}`"))
}

fn masked(template: &str) -> String {
    let text =
        |piece| if let Piece::Text(text) = piece { text.into() } else { FROM_ENV.to_string() };
    pieces(template).into_iter().flatten().map(text).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_secret_that_is_written_out_is_found() {
        for url in ["x://a:b@h", "x://a:b/c@${env:H}", "x://h?a=1&api_key=2", "x://h?password=1"] {
            assert!(written_in_url(url).is_some(), "{url}");
        }
        let fine = ["${env:U}", "x://a:${env:P}@h:1/d?sslkey=k", "x://a@h:1", "x://h:80/a@b"];
        for url in fine.into_iter().chain(["x://h/?token=${env:T}&monkey=1", "x://h/a:b@c"]) {
            assert_eq!(written_in_url(url), None, "{url}");
        }
        assert!(["x://k@h", "x://k:@h:1/a"].into_iter().all(has_key_as_user));
        let fine = ["x://${env:K}:@h", "x://a:${env:P}@h", "x://h/a@b", "x://h?to=a@b"];
        assert!(!fine.into_iter().any(has_key_as_user));
    }
}
