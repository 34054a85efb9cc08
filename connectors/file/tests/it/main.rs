//! Tests of the file connector, through the interfaces that the engine uses.

mod compressed;
mod csv;
mod file_bolt;
mod file_spout;
mod folders;
mod json;
mod lookup;
mod rolling;
mod spreadsheets;

use std::sync::Arc;

use gale_operator::{Catalogue, Kind, Role};
use gale_tuple::{Field, Type};

fn kind(role: Role, name: &str) -> Arc<dyn Kind> {
    let mut catalogue = Catalogue::default();
    gale_file::register(&mut catalogue);
    catalogue.built_in(role, name).unwrap().clone()
}

fn fields(all: &[(&str, Type)]) -> Vec<Field> {
    all.iter().map(|&(name, holds)| Field::new(name, holds)).collect()
}
