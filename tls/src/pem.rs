//! Reads certificates and private keys from PEM files.

use std::io;
use std::path::Path;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

/// A way to open PEM files. A daemon opens any file, and a connector only what its gate allows.
/// Every method blocks.
pub trait PemSource: Send + Sync + 'static {
    /// What the error for a file without a usable key says, after the file's name.
    const NO_KEY: &str;

    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// The file's contents, without the byte order mark that an editor may have added.
    fn pem(&self, path: &Path) -> Result<Vec<u8>, String> {
        let bytes =
            self.read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
    }

    fn certificates(&self, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.pem(path)?).collect();
        all.ok()
            .filter(|all| !all.is_empty())
            .ok_or(format!("{} holds no certificate in PEM", path.display()))
    }

    fn private_key(&self, path: &Path) -> Result<PrivateKeyDer<'static>, String> {
        PrivateKeyDer::from_pem_slice(&self.pem(path)?)
            .map_err(|_| format!("{} {}", path.display(), Self::NO_KEY))
    }

    /// Reads a certificate chain and its key, and checks that the two belong together.
    fn certified_key(&self, certificate: &Path, key: &Path) -> Result<CertifiedKey, String> {
        let (chain, secret) = (self.certificates(certificate)?, self.private_key(key)?);
        CertifiedKey::from_der(chain, secret, &crate::provider()).map_err(|error| {
            format!("{} is not a usable key for {}: {error}", key.display(), certificate.display())
        })
    }
}

/// Opens any file that the process may read.
pub struct LocalFiles;

impl PemSource for LocalFiles {
    const NO_KEY: &str = "holds no private key in PEM, or one with a passphrase";

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        std::fs::read(path)
    }
}
