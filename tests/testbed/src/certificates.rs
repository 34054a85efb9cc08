//! Certificates for servers that tests start.

use std::path::Path;
use std::process::Command;

use crate::Process;

/// Makes a certificate authority, `ca.pem`, in the folder, and has it sign `server.pem` and
/// `server.key` for this address.
pub fn certify(folder: &Path, address: &str) {
    make_authority(folder);
    sign(folder, "server", &format!("IP:{address}"));
}

pub fn make_authority(folder: &Path) {
    make(folder, "ca", &[]);
}

/// Makes `NAME.pem` and `NAME.key` beside the authority, for subjects such as `IP:127.0.0.1`.
pub fn sign(folder: &Path, name: &str, subjects: &str) {
    let (names, leaf) = (format!("subjectAltName={subjects}"), "basicConstraints=CA:FALSE");
    make(folder, name, &["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", &names, "-addext", leaf]);
}

fn make(folder: &Path, name: &str, more: &[&str]) {
    let mut openssl = Command::new("openssl");
    openssl.current_dir(folder).args(["req", "-x509", "-days", "2", "-nodes", "-newkey", "ec"]);
    openssl.args(["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", &format!("/CN={name}")]);
    openssl.args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.pem")]);
    Process::start(openssl.args(more)).wait().ok();
}
