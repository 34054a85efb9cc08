//! Built-in bolts that do no I/O.

mod aggregate;
mod window;

use gale_operator::{Catalogue, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Bolt, "window", window::WindowKind);
}
