//! Refuses code in JavaScript or TypeScript.

use super::language::{BuildError, Language};
use crate::sdk::Sdk;

pub static JS: Language = Language {
    name: "js",
    sdk: Sdk { files: &[], folders: &[] },
    build: |_| {
        Err(BuildError::new("JavaScript or TypeScript is not supported yet", "use Rust").into())
    },
};
