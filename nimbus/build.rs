//! Rebuilds the crate when a file is added to `page`, which `include_dir` cannot tell Cargo.

fn main() {
    println!("cargo::rerun-if-changed=page");
}
