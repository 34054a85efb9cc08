//! `${..}` in a topology file's strings.
//!
//! Variables are put in when the file is checked. `${env:NAME}` is put in where a task runs, so
//! until then a string option remains a template, in which a literal `${` is written `$${`.

use gale_tuple::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
    Env(&'a str),
}

/// Splits a template; `None` if a `${` is never closed.
pub fn pieces(mut rest: &str) -> Option<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}')?;
        pieces.push(Piece::Text(before));
        pieces.push(match name.strip_prefix("env:") {
            Some(name) => Piece::Env(name),
            None if name == "$" => Piece::Text("$"),
            None => Piece::Variable(name),
        });
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Some(pieces)
}

/// The template that stands for exactly this text, even with `${` appended to it.
pub fn escape(text: &str) -> String {
    let stem = text.trim_end_matches('$');
    stem.replace("${", "$${") + &"${$}".repeat(text.len() - stem.len())
}

/// The environment variables that the strings of `options` name.
pub fn env_names(options: &Value) -> Vec<&str> {
    match options {
        Value::String(template) => {
            let pieces = pieces(template).into_iter().flatten();
            pieces
                .filter_map(|piece| if let Piece::Env(name) = piece { Some(name) } else { None })
                .collect()
        }
        Value::List(items) => items.iter().flat_map(env_names).collect(),
        Value::Map(entries) => entries.iter().flat_map(|(_, item)| env_names(item)).collect(),
        _ => Vec::new(),
    }
}

/// Fills in one template from the environment.
pub fn expand(
    template: &str,
    lookup: &impl Fn(&str) -> Result<Option<String>, String>,
) -> Result<String, String> {
    let piece = |piece| match piece {
        Piece::Text(text) => Ok(text.to_owned()),
        Piece::Env(name) => {
            lookup(name)?.ok_or_else(|| format!("the environment variable `{name}` is not set"))
        }
        Piece::Variable(name) => Err(format!("the variable `{name}` has no value")),
    };
    pieces(template).ok_or("an option has `${` with no `}`")?.into_iter().map(piece).collect()
}

/// Fills in every string of `options` from the environment.
pub fn expand_env(
    options: &mut Value,
    lookup: &impl Fn(&str) -> Result<Option<String>, String>,
) -> Result<(), String> {
    match options {
        Value::String(template) => expand(template, lookup).map(|text| *template = text),
        Value::List(items) => items.iter_mut().try_for_each(|item| expand_env(item, lookup)),
        Value::Map(entries) => {
            entries.iter_mut().try_for_each(|(_, item)| expand_env(item, lookup))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(template: &str) -> Result<Value, String> {
        let mut value = Value::from(template);
        expand_env(&mut value, &|name| Ok((name == "USER").then(|| "${env:USER}!".into())))?;
        Ok(value)
    }

    #[test]
    fn a_value_from_the_environment_is_not_expanded_again() {
        assert_eq!(expand("hi ${env:USER}"), Ok("hi ${env:USER}!".into()));
        assert!(expand("${env:OTHER}").unwrap_err().contains("`OTHER` is not set"));
    }

    #[test]
    fn escaped_text_comes_back_unchanged() {
        for text in ["${env:USER}", "$${x}", "$$${", "${", "$", "a}"] {
            assert_eq!(expand(&escape(text)), Ok(text.into()));
            let followed = expand(&(escape(text) + "${env:USER}"));
            assert_eq!(followed, Ok(format!("{text}${{env:USER}}!").into()));
        }
    }
}
