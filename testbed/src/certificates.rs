//! Certificates for servers on loopback.

use std::path::Path;
use std::process::Command;

use crate::Process;

/// Makes `ca.pem` in the folder, and `server.pem` with `server.key`, which it signs for this address.
pub fn certify(folder: &Path, address: &str) {
    let make = |name: &str, more: &[&str]| {
        let mut openssl = Command::new("openssl");
        openssl.current_dir(folder).args(["req", "-x509", "-days", "2", "-nodes", "-newkey", "ec"]);
        openssl.args(["-pkeyopt", "ec_paramgen_curve:P-256", "-subj", &format!("/CN={name}")]);
        openssl.args(["-keyout", &format!("{name}.key"), "-out", &format!("{name}.pem")]);
        Process::start(openssl.args(more)).wait().ok();
    };
    make("ca", &[]);
    let (name, leaf) = (format!("subjectAltName=IP:{address}"), "basicConstraints=CA:FALSE");
    make("server", &["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", &name, "-addext", leaf]);
}
