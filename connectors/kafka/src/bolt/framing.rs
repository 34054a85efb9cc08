//! The Schema Registry's framing of a bolt's values and keys.

use gale_formats::{Encoding, Format, Schema};
use gale_operator::Fault;
use gale_tuple::abi::Input;

use crate::registry::Registry;

/// The schemas of values and of keys, each with its subject, that have yet to be registered.
pub struct Registration {
    pub registry: Registry,
    pub subjects: [Option<(String, Schema)>; 2],
}

/// The schema to register for records of this encoding, if a registry knows their format.
pub fn schema_of(encoding: &Encoding, inputs: &[Input]) -> Result<Option<Schema>, Fault> {
    let is_known = matches!(encoding.format(), Format::Avro | Format::Protobuf | Format::Json);
    is_known.then(|| encoding.schema(inputs).map_err(Fault::Fatal)).transpose()
}

impl Registration {
    /// Returns the bytes that go before each value, and before each key.
    pub async fn run(&self) -> Result<[Vec<u8>; 2], Fault> {
        let mut framings = [Vec::new(), Vec::new()];
        for (framing, subject) in framings.iter_mut().zip(&self.subjects) {
            if let Some((subject, schema)) = subject {
                *framing = schema.framing(self.registry.register(subject, schema).await?);
            }
        }
        Ok(framings)
    }
}
