//! `include_dir` cannot tell Cargo of a file that is new.

fn main() {
    println!("cargo::rerun-if-changed=page");
}
