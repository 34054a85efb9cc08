use gale_tuple::Reader;

use crate::{Decode, Encode, Error, Result, Value};

/// How far a spout has come in each of its splits.
///
/// A split is a part of the input that one task reads at a time, such as a partition. Its name must
/// not depend on the task, since another may take it over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Positions(pub(crate) Vec<(String, Value)>);

impl Positions {
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a split, or moves one.
    #[must_use]
    pub fn with(mut self, split: impl Into<String>, position: impl Into<Value>) -> Self {
        let split = split.into();
        self.0.retain(|(name, _)| *name != split);
        self.0.push((split, position.into()));
        self
    }

    /// `None` if the split has no position.
    pub fn get<T: for<'a> Decode<'a>>(&self, split: &str) -> Result<Option<T>> {
        let mut encoded = Vec::new();
        self.0.iter().find(|(name, _)| name == split).map(|(_, at)| at).encode(&mut encoded);
        let position = Reader::new(&encoded).read();
        position.map_err(|cause| Error::fail(format_args!("the position of `{split}`: {cause}")))
    }

    pub fn splits(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    pub(crate) fn from_value(map: Value) -> Self {
        Self(if let Value::Map(entries) = map { entries } else { Vec::new() })
    }
}
