//! TLS certificates and keys from PEM files, for Gale's daemons and for its connectors.

mod pem;
mod reload;

pub use pem::{LocalFiles, PemSource};
pub use reload::{Reload, ServerCertificate};

/// The cryptography that every TLS connection of Gale's uses.
#[allow(deprecated, reason = "it lacks post-quantum key exchange, but aws-lc builds for minutes")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
