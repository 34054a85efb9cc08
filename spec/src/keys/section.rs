//! Reads one map of a topology file by its declared keys.

use super::ConfigKey;
use super::types::{Nested, Scalar, Text, Texts};
use crate::diagnostic::Problems;
use crate::mapping::{Mapping, Name};
use crate::yaml::Node;

/// A [`Mapping`] that can be asked only for declared keys, so that the schema has every key.
///
/// Ask for each key that the map may have, and then call `finish`, which refuses the rest. Its
/// message lists the keys in the order in which they were asked for.
pub struct Section<'a> {
    pub node: &'a Node,
    pub problems: &'a Problems,
    map: Mapping<'a>,
}

impl<'a> Section<'a> {
    /// `what` is how diagnostics name the map. Returns `None`, and reports, if `node` is no map.
    pub fn new(node: &'a Node, what: &'a str, problems: &'a Problems) -> Option<Self> {
        Some(Self { node, problems, map: Mapping::new(node, what, problems)? })
    }

    /// The key's value, unchecked. A null counts as absent.
    pub fn get<T>(&mut self, key: ConfigKey<T>) -> Option<&'a Node> {
        self.map.get(key.name)
    }

    pub fn section(&mut self, key: ConfigKey<Nested>, what: &'a str) -> Option<Self> {
        Self::new(self.get(key)?, what, self.problems)
    }

    pub fn name(&mut self, key: ConfigKey<Text>) -> Option<Name<'a>> {
        self.map.name(key.name)
    }

    pub fn names(&mut self, key: ConfigKey<Texts>) -> Vec<Name<'a>> {
        self.map.names(key.name)
    }

    /// Returns `None` if the key is absent, or if its value is wrong, which is then reported.
    pub fn read<T: Scalar>(&mut self, key: ConfigKey<T>) -> Option<T::Value> {
        key.value_type.read(&mut self.map, key.name)
    }

    /// Like [`Self::read`], for a key that is declared with a default.
    pub fn read_or_default<T: Scalar>(&mut self, key: ConfigKey<T>) -> T::Value {
        let default = key.default_value();
        self.read(key).unwrap_or(default)
    }

    /// Reports the key if it is present, because it makes no sense in this map.
    pub fn forbid<T>(&mut self, key: ConfigKey<T>, message: &str, help: &str) {
        self.map.forbid(key.name, message, help);
    }

    /// See [`Mapping::is_misspelt`].
    pub fn is_misspelt<T>(&self, key: ConfigKey<T>) -> bool {
        self.map.is_misspelt(key.name)
    }

    /// See [`Mapping::lacks`].
    pub fn lacks<T>(&self, key: ConfigKey<T>) -> bool {
        self.map.lacks(key.name)
    }

    pub fn finish(self) {
        self.map.finish();
    }
}

impl<T: Scalar> ConfigKey<T> {
    /// The declared default, parsed as if a user had written it.
    pub fn default_value(&self) -> T::Value {
        let (span, problems) = (0..0, Problems::default());
        let entry = self.default.map(|text| Node::text(text, &span).under(self.name));
        let node = Node::map(Vec::from_iter(entry), &span);
        Mapping::new(&node, "a default", &problems)
            .and_then(|mut map| self.value_type.read(&mut map, self.name))
            .expect("the key is declared with a valid default")
    }
}
