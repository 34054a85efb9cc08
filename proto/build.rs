//! Compiles the .proto files with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = ["topology.proto", "status.proto", "nimbus.proto", "exchange.proto"];
    tonic_prost_build::configure().bytes(".").compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
