//! Reads a connector's certificates and keys through its gate. Every function blocks.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gale_operator::Gate;
use gale_tls::PemSource;
pub use gale_tls::provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The most that is read of a PEM file: several times a system's whole bundle of roots.
const MAX_BYTES: u64 = 4 << 20;

/// Opens only the files that the supervisor's `--allow-*` flags permit.
pub struct AllowedFiles(pub Gate);

impl PemSource for AllowedFiles {
    const NO_KEY: &str = "holds no unencrypted private key in PEM";

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let (file, mut bytes) = (File::open(self.0.file(path)?)?, Vec::new());
        self.0.confirm(&file)?;
        file.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    }
}

pub fn certificates(gate: &Gate, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    AllowedFiles(gate.clone()).certificates(path.as_ref())
}

pub fn private_key(gate: &Gate, path: &str) -> Result<PrivateKeyDer<'static>, String> {
    AllowedFiles(gate.clone()).private_key(path.as_ref())
}
