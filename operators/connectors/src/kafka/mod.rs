//! The `kafka` spout and bolt.

use gale_operator::Catalogue;

pub fn register(_catalogue: &mut Catalogue) {}
