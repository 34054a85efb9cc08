//! What `pick` can take from a message beside its payload.

use gale_formats::Extras;
use gale_tuple::{Time, Type, write};

use super::batch::Message;
use crate::headers::by_name;

pub const ALL: [(&str, Type); 7] = [
    ("key", Type::String),
    ("headers", Type::Map),
    ("topic", Type::String),
    ("partition", Type::Int),
    ("offset", Type::Int),
    ("time", Type::Time),
    ("op", Type::String),
];

/// The same under `key_format`, where a key may be any value.
pub const WITH_TYPED_KEY: [(&str, Type); 7] = {
    let mut all = ALL;
    all[0].1 = Type::Any;
    all
};

/// A message, and the value that its key has been decoded to.
pub struct WithKey<'a>(pub Message<'a>, pub Result<&'a [u8], String>);

impl Extras for WithKey<'_> {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match ALL[index].0 {
            "key" => gale_formats::write_as(self.1.clone()?, wanted, out),
            _ => self.0.write(index, wanted, out),
        }
    }
}

impl Extras for Message<'_> {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match ALL[index].0 {
            "key" => return text(self.key(), wanted, out),
            "headers" => return headers(*self, out),
            "topic" => return text(self.topic().map(str::as_bytes), wanted, out),
            "partition" => write::int(out, self.partition().into()),
            "offset" => write::int(out, self.offset()),
            "op" => write::str(out, self.payload().map_or("delete", |_| "insert")),
            _ => match self.time() {
                Some(millis) => write::time(out, Time(millis.saturating_mul(1000))),
                None => write::null(out),
            },
        }
        Ok(())
    }
}

fn text(bytes: Option<&[u8]>, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
    match bytes.map(|bytes| (bytes, std::str::from_utf8(bytes))) {
        None => write::null(out),
        Some((_, Ok(text))) if wanted != Type::Bytes => write::str(out, text),
        Some(_) if wanted == Type::String => {
            return Err("its key is not UTF-8; declare the field as `bytes`".into());
        }
        Some((bytes, _)) => write::bytes(out, bytes),
    }
    Ok(())
}

/// Writes the headers as a map. A name that occurs several times gets the list of its values.
fn headers(message: Message<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    let all = message.headers().map_err(|code| format!("its headers are damaged: {code}"))?;
    let entries = by_name(all);
    write::map(out, entries.len());
    for (name, values) in entries {
        write::str(out, std::str::from_utf8(name).map_err(|_| "a header's name is not UTF-8")?);
        if values.len() > 1 {
            write::list(out, values.len());
        }
        values.into_iter().try_for_each(|value| text(value, Type::Any, out))?;
    }
    Ok(())
}
