//! The `postgres` bolt.

use gale_operator::Catalogue;

pub fn register(_catalogue: &mut Catalogue) {}
