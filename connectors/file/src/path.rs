//! Refuses a path that would be taken for a local file but was meant as something else, such as a
//! URL.

use gale_operator::{Options, listed};

/// `placeholders` are the `{name}`s that the component fills in. At `gale validate` the path is still
/// a template, and what the environment puts in is checked when the task opens.
pub fn check(options: &mut Options<'_>, option: &str, path: &str, placeholders: &[&str]) {
    if check_url(options, option, path)
        && let Some(unknown) = braced(path).find(|it| !placeholders.contains(it))
    {
        let help = match placeholders.is_empty() {
            true => "nothing is filled in here, and a variable is written `${name}`".into(),
            false => format!(
                "only {} are filled in, and a variable is written `${{name}}`",
                listed(placeholders, "and")
            ),
        };
        options.refuse(option, format!("Gale does not know `{unknown:.100}` in `{option}`"), help);
    }
}

/// Refuses any URL but that of a bucket, and returns whether the path passed.
pub fn check_url(options: &mut Options<'_>, option: &str, path: &str) -> bool {
    // A URL may hold a password, so no message has more than its scheme.
    let (message, help) = match (path.strip_prefix("s3://"), scheme_of(path)) {
        (Some(place), _) => {
            let is_plain = |it: char| it.is_ascii_alphanumeric() || ".-_".contains(it);
            let bucket = place.split('/').next().unwrap_or(place);
            if bucket.contains("${") || (!bucket.is_empty() && bucket.chars().all(is_plain)) {
                return true;
            }
            (
                format!("`{option}` names no bucket"),
                "write `s3://bucket/folder/name`, and give keys and an endpoint under `s3`",
            )
        }
        (None, Some(scheme)) => (
            format!(
                "`{option}` is a URL (`{scheme:.40}://`), and only local files and `s3://` can be used"
            ),
            "give the path of a file on the machine where the task runs, or `s3://bucket/name`",
        ),
        (None, None) => return true,
    };
    options.refuse(option, message, help);
    false
}

/// The scheme of a URL, even if the URL has lost a slash, as `s3:/bucket` has, or was joined to a
/// folder.
fn scheme_of(path: &str) -> Option<&str> {
    let before = match path.split_once("://") {
        Some((before, _)) => before,
        None => path.split_once('/')?.0.strip_suffix(':')?,
    };
    before.rsplit('/').next()
}

/// Each `{..}` in the path, except those of a template and the pattern `[{]`, which stands for a
/// brace.
pub fn braced(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('{').filter_map(move |(start, _)| {
        let (before, rest) = path.split_at(start);
        let is_template =
            before.ends_with('$') && (rest.starts_with("{env:") || rest.starts_with("{$}"));
        let is_escaped = before.ends_with('[') && rest.starts_with("{]");
        rest.find('}').filter(|_| !is_template && !is_escaped).map(|end| &rest[..=end])
    })
}
