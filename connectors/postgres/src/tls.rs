//! TLS to the server, with as much checked as `sslmode` asks for.

use std::sync::Arc;

use gale_connector::tls;
use gale_operator::Gate;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Checks {
    #[default]
    Nothing,
    Chain,
    ChainAndName,
}

/// The TLS settings of a URL. The paths name PEM files.
#[derive(Debug, Default)]
pub struct Tls {
    pub checks: Checks,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl Tls {
    /// The value of `sslrootcert` that stands for the system's certificates.
    pub const SYSTEM: &str = "system";

    pub fn connector(&self, gate: &Gate) -> Result<MakeRustlsConnect, String> {
        let broken = |error: Error| format!("cannot set up TLS: {error}");
        let provider = Arc::new(tls::provider());
        let own_roots = self.roots.as_deref().filter(|roots| *roots != Self::SYSTEM);
        let verifier: Arc<dyn ServerCertVerifier> = match (self.checks, own_roots) {
            (Checks::ChainAndName, None) => {
                Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(broken)?)
            }
            (checks, path) => {
                let trusted = path.filter(|_| checks != Checks::Nothing);
                let trusted = trusted.map_or(Ok(Vec::new()), |it| tls::certificates(gate, it))?;
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(trusted);
                let algorithms = provider.signature_verification_algorithms;
                Arc::new(Verifier { checks, roots, algorithms })
            }
        };
        let builder = ClientConfig::builder_with_provider(provider);
        let builder = builder.with_safe_default_protocol_versions().map_err(broken)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
        let mut config = match self.certificate.as_ref().zip(self.key.as_ref()) {
            Some((certificate, path)) => {
                let key = tls::private_key(gate, path)?;
                builder.with_client_auth_cert(tls::certificates(gate, certificate)?, key)
            }
            None => Ok(builder.with_no_client_auth()),
        }
        .map_err(broken)?;
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

#[derive(Debug)]
struct Verifier {
    checks: Checks,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.checks != Checks::Nothing {
            let (own, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&own, &self.roots, chain, now, all)?;
            if self.checks == Checks::ChainAndName {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
