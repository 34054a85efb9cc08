//! Python packages for the tests, each set installed once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use gale_testbed::Process;

const PYSTORM: [&str; 3] = ["pystorm==3.1.4", "simplejson==4.3.0", "six==1.17.0"];

pub fn pystorm() -> PathBuf {
    install(&PYSTORM)
}

pub fn pystorm_and_numpy() -> PathBuf {
    install(&[&PYSTORM[..], &["numpy==2.3.4"]].concat())
}

pub fn duckdb() -> PathBuf {
    install(&["duckdb==2.0.1"])
}

pub fn deltalake() -> PathBuf {
    install(&[
        "deltalake==1.7.0",
        "arro3-core==0.9.1",
        "deprecated==1.3.1",
        "wrapt==2.5.2",
        "typing_extensions==4.16.0",
    ])
}

pub fn avro_and_protobuf() -> PathBuf {
    let avro = ["fastavro==1.15.0", "cramjam==2.11.0"];
    install(
        &[&avro[..], &["protobuf==7.37.1", "grpcio-tools==1.86.1", "confluent-kafka==2.16.2"]]
            .concat(),
    )
}

/// Gives the folder to put on `PYTHONPATH`.
fn install(packages: &[&str]) -> PathBuf {
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python").join(packages.join("+"));
    fs::create_dir_all(&root).unwrap();
    let lock = File::create(root.join("lock")).unwrap();
    lock.lock().unwrap();
    let folder = root.join("packages");
    if !folder.exists() {
        let unfinished = tempfile::tempdir_in(&root).unwrap();
        let mut pip = Command::new("python3");
        pip.args(["-m", "pip", "install", "--no-deps", "--target"]).arg(unfinished.path());
        Process::start(pip.args(packages)).end_input().ok();
        fs::rename(unfinished.keep(), &folder).unwrap();
    }
    folder
}
