//! Certificates and keys, from files of PEM.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
pub use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// Trusts the certificates in `ca`, or else the system's.
pub fn client(ca: Option<&Path>) -> Result<ClientTlsConfig, String> {
    // It fails only if there is one already.
    provider().install_default().ok();
    let Some(ca) = ca else { return Ok(ClientTlsConfig::new().with_native_roots()) };
    certificates(ca)?;
    Ok(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca)?)))
}

/// What a client shows of itself.
pub fn identity(certificate: &Path, key: &Path) -> Result<Identity, String> {
    certified(certificate, key)?;
    Ok(Identity::from_pem(read(certificate)?, read(key)?))
}

/// It takes up the files anew when they change, so a certificate is renewed with no restart.
pub fn server(certificate: &Path, key: &Path) -> Result<TlsAcceptor, String> {
    let files = [certificate, key].map(Path::to_owned);
    let present = Mutex::new((modified(&files), certified(certificate, key)?));
    let builder = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?.with_no_client_auth();
    let mut config = builder.with_cert_resolver(Arc::new(Renewing { files, present }));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into(), b"http/1.0".into()];
    Ok(Arc::new(config).into())
}

type Times = [Option<SystemTime>; 2];

#[derive(Debug)]
struct Renewing {
    files: [PathBuf; 2],
    present: Mutex<(Times, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let ([certificate, key], times) = (&self.files, modified(&self.files));
        let mut present = self.present.lock().unwrap_or_else(PoisonError::into_inner);
        if std::mem::replace(&mut present.0, times) != times {
            match certified(certificate, key) {
                Ok(renewed) => present.1 = renewed,
                Err(error) => tracing::warn!("{error}; going on with the certificate from before"),
            }
        }
        Some(present.1.clone())
    }
}

#[allow(deprecated, reason = "it lacks post-quantum key exchange, but aws-lc builds for minutes")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn modified(files: &[PathBuf; 2]) -> Times {
    files.each_ref().map(|path| path.metadata().and_then(|it| it.modified()).ok())
}

fn certified(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>, String> {
    let (chain, shown) = (certificates(certificate)?, key.display());
    let secret = PrivateKeyDer::from_pem_slice(&read(key)?);
    let secret = secret
        .map_err(|_| format!("{shown} holds no private key in PEM, or one with a passphrase"))?;
    let misfit =
        |error| format!("{shown} is not a usable key for {}: {error}", certificate.display());
    CertifiedKey::from_der(chain, secret, &provider()).map(Arc::new).map_err(misfit)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    all.ok()
        .filter(|all| !all.is_empty())
        .ok_or(format!("{} holds no certificate in PEM", path.display()))
}

/// Without the byte order mark that an editor may have added.
fn read(path: &Path) -> Result<Vec<u8>, String> {
    let bytes =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
}
