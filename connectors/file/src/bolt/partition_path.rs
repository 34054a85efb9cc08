//! A `path` with fields in it, and the file that it names for each tuple.

use std::fmt::Write;

use gale_connector::field_template::{FORM, FieldTemplate, Filling};
use gale_operator::Options;
use gale_tuple::{Field, Row};
use jiff::tz::TimeZone;

use crate::spout::listing::is_hidden;

/// File systems allow 255 bytes in a name and S3 1,024 in a key, and the piece's name is added.
const NAME_BYTES: usize = 190;
const PATH_BYTES: usize = 900;

pub struct PartitionPath {
    /// The folder before the first field. It is empty or ends in a slash.
    pub root: String,
    /// The rest, without the extensions.
    pub stem: FieldTemplate,
    pub extensions: String,
    zone: TimeZone,
}

impl PartitionPath {
    pub fn read(options: &mut Options<'_>, path: &str, zone: TimeZone) -> Self {
        let plain = crate::uncompressed(path);
        let dot = plain.rfind('.').filter(|dot| !plain[*dot..].contains(['/', '}']));
        let (stem, extensions) = path.split_at(dot.unwrap_or(plain.len()));
        let first_field =
            crate::path::braced(stem).next().and_then(|it| stem.find(it)).unwrap_or(stem.len());
        let (root, rest) =
            stem.split_at(stem[..first_field].rfind('/').map_or(0, |slash| slash + 1));
        if rest.is_empty()
            || rest.split('/').any(|it| ["", ".", ".."].contains(&it))
            || root == "s3://"
        {
            let help =
                "end it with a name such as `part.jsonl`, and use no `..` or `//` after a field";
            options.refuse("path", "`path` does not name a file in each partition", help);
        }
        let stem = FieldTemplate::parse(rest)
            .map_err(|cause| options.refuse("path", format!("in `path`, {cause}"), FORM));
        Self {
            root: root.into(),
            stem: stem.unwrap_or_default(),
            extensions: extensions.into(),
            zone,
        }
    }

    /// Appends the tuple's path below the root, without the extensions.
    pub fn render(&self, tuple: (Row<'_>, &[Field]), out: &mut String) -> Result<(), String> {
        self.stem.render(tuple, &self.zone, out, |filling, out| {
            match filling {
                // Hive, Spark and DuckDB read this name as null.
                Filling::Null if out.ends_with('=') => out.push_str("__HIVE_DEFAULT_PARTITION__"),
                Filling::Null => out.push_str("null"),
                Filling::Value("") if !out.ends_with('=') => out.push_str("empty"),
                Filling::Value(text) => escape(text, out),
                Filling::Formatted(text) => out.push_str(&text.replace(':', "%3A")),
            }
            Ok(())
        })?;
        if out.split('/').any(|it| it.len() > NAME_BYTES)
            || self.root.len() + out.len() > PATH_BYTES
        {
            return Err(format!("its path would be too long: {out:.100}…"));
        }
        Ok(())
    }
}

/// Escapes a value as Hive does, so that it can neither leave its folder nor hide it.
fn escape(text: &str, out: &mut String) {
    let plain = if is_hidden(text) { "-" } else { "-_." };
    for character in text.chars() {
        if character.is_alphanumeric() || plain.contains(character) {
            out.push(character);
        } else {
            character
                .encode_utf8(&mut [0; 4])
                .bytes()
                .for_each(|byte| _ = write!(out, "%{byte:02X}"));
        }
    }
}
