//! Compiles the .proto files with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = ["coordination.proto", "exchange.proto", "record.proto"];
    let compiled = protox::compile(files, ["proto"])?;
    tonic_prost_build::configure().bytes(".").btree_map(".").compile_fds(compiled)?;
    Ok(())
}
