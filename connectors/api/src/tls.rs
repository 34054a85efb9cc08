//! Reads a connector's certificates and keys through its gate. Every function blocks.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use gale_operator::Gate;
use gale_tls::PemSource;
pub use gale_tls::provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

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

/// The settings of a client that trusts `ca_file`, or else the system's certificates. `identity`
/// names the files of the client's own certificate and key.
pub fn client_config(
    gate: &Gate,
    ca_file: Option<&str>,
    identity: Option<(&str, &str)>,
) -> Result<ClientConfig, String> {
    let broken = |error: rustls::Error| format!("cannot set up TLS: {error}");
    let builder = ClientConfig::builder_with_provider(provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(broken)?;
    let builder = match ca_file {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(gate, path)?);
            builder.with_root_certificates(roots)
        }
        None => builder.with_platform_verifier().map_err(broken)?,
    };
    let Some((certificate, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = (certificates(gate, certificate)?, private_key(gate, key)?);
    builder.with_client_auth_cert(chain, key).map_err(broken)
}
