//! What TLS needs. Reading its files blocks.

use std::fs::File;
use std::io::{self, Read};

use gale_operator::Gate;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Several times a system's whole bundle.
const MAX_BYTES: u64 = 4 << 20;

#[expect(deprecated, reason = "it lacks post-quantum key exchange, but aws-lc builds for minutes")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Without the byte order mark that an editor may have added.
fn read(gate: &Gate, path: &str) -> Result<Vec<u8>, String> {
    let read = || -> io::Result<_> {
        let (file, mut bytes) = (File::open(gate.file(path)?)?, Vec::new());
        gate.confirm(&file)?;
        file.take(MAX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}

pub fn certificates(gate: &Gate, path: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(gate, path)?).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or(format!("{path} holds no certificate in PEM"))
}

pub fn private_key(gate: &Gate, path: &str) -> Result<PrivateKeyDer<'static>, String> {
    PrivateKeyDer::from_pem_slice(&read(gate, path)?)
        .map_err(|_| format!("{path} holds no unencrypted private key in PEM"))
}
