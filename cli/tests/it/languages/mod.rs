//! Making, building and running projects in each language.

mod go;
mod js;
mod python;
mod rust;
