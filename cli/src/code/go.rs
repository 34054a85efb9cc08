//! Refuses code in Go.

use super::language::{BuildError, Language};
use crate::sdk::Sdk;

pub static GO: Language = Language {
    name: "go",
    sdk: Sdk { files: &[], folders: &[] },
    build: |_| Err(BuildError::new("Go is not supported yet", "use Rust").into()),
};
