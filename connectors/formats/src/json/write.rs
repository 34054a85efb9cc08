//! Writes rows as JSON Lines.

pub use gale_operator::json::value;
use gale_tuple::Row;
use gale_tuple::abi::Input;

use crate::Writer;

/// Writes each row as a JSON object on a line of its own.
pub struct JsonLines {
    /// For each input, each field's `"name":`.
    keys: Vec<Vec<String>>,
}

impl JsonLines {
    pub fn new(inputs: &[Input]) -> Self {
        let keys = |input: &Input| {
            input.fields.iter().map(|field| format!("{}:", serde_json::json!(field.name))).collect()
        };
        Self { keys: inputs.iter().map(keys).collect() }
    }
}

impl Writer for JsonLines {
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let mut reader = row.seek(0).map_err(|error| error.to_string())?;
        out.push(b'{');
        for (index, key) in self.keys[input].iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.extend_from_slice(key.as_bytes());
            value(&mut reader, out).map_err(|error| format!("cannot write {key} {error}"))?;
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}
