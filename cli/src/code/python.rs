//! Refuses code in Python.

use super::language::{BuildError, Language};
use crate::sdk::Sdk;

pub static PYTHON: Language = Language {
    name: "python",
    sdk: Sdk { files: &[], folders: &[] },
    build: |_| Err(BuildError::new("Python is not supported yet", "use Rust").into()),
};
