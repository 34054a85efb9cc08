//! Making, building and running projects in each language.

mod go;
mod js;
mod local_dependencies;
mod python;
mod rust;
