//! Public data sets, which are not in the checkout.
//!
//! A test that reads them is marked `#[ignore]`, so that a run without them reports it as skipped.
//! `make test` includes those tests when `PUBLIC_DATA` names the folder that has the files.

use std::path::PathBuf;

pub fn folder() -> PathBuf {
    std::env::var_os("PUBLIC_DATA").expect("set PUBLIC_DATA to the folder of public files").into()
}

pub fn file(name: &str) -> String {
    folder().join(name).to_str().unwrap().into()
}
