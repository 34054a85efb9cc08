//! Writes to Gale's log, with the component and task. `println!` and `eprintln!` go there too.

use std::fmt::Display;

#[cfg(target_arch = "wasm32")]
use crate::bindings::gale::guest::log::{Level, write};

pub fn debug(message: impl Display) {
    write(Level::Debug, &message.to_string());
}

pub fn info(message: impl Display) {
    write(Level::Info, &message.to_string());
}

pub fn warn(message: impl Display) {
    write(Level::Warn, &message.to_string());
}

pub fn error(message: impl Display) {
    write(Level::Error, &message.to_string());
}

#[cfg(not(target_arch = "wasm32"))]
#[derive(Debug)]
enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[cfg(not(target_arch = "wasm32"))]
fn write(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
}
