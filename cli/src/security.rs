//! The flags for tokens and TLS.

use std::path::{Path, PathBuf};

use gale_proto::tls::{self, TlsAcceptor};
use gale_proto::{Access, Token};

use crate::exit::Usage;

/// The flags with which every command and daemon authenticates to the cluster.
#[derive(Clone, clap::Args)]
pub struct SecurityArgs {
    /// The cluster's token. Other users of the machine can read a command line, so prefer the variable or the file
    #[arg(long, env = "GALE_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// A file with the token. It may have further tokens, one on each line, which Nimbus accepts
    /// too
    #[arg(long, value_name = "FILE", env = "GALE_TOKEN_FILE", global = true)]
    pub token_file: Option<PathBuf>,
    /// Connect to the cluster with TLS, and trust the certificates in this file
    #[arg(long, value_name = "FILE", env = "GALE_TLS_CA", global = true)]
    pub tls_ca: Option<PathBuf>,
}

impl SecurityArgs {
    pub fn tokens(&self) -> Result<Vec<Token>, Usage> {
        tokens("--token", self.token.as_deref(), self.token_file.as_deref())
    }

    /// The token and TLS settings for a client. With `wants_tls` and no `--tls-ca`, the client
    /// trusts the system's certificates.
    pub fn access(&self, wants_tls: bool) -> Result<Access, Usage> {
        let tls = (wants_tls || self.tls_ca.is_some()).then(|| tls::client(self.tls_ca.as_deref()));
        Ok(Access {
            token: self.tokens()?.into_iter().next(),
            tls: tls.transpose().map_err(Usage)?,
        })
    }
}

/// A daemon's own certificate.
#[derive(Clone, clap::Args)]
pub struct CertificateArgs {
    /// Serve TLS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The private key of `--tls-cert`, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
}

impl CertificateArgs {
    pub fn acceptor(&self) -> Result<Option<TlsAcceptor>, Usage> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        files.map(|(certificate, key)| tls::server(certificate, key)).transpose().map_err(Usage)
    }
}

/// The token `given` with `flag`, and then the tokens in `file`. No error message quotes a token.
pub fn tokens(flag: &str, given: Option<&str>, file: Option<&Path>) -> Result<Vec<Token>, Usage> {
    let given = given.filter(|token| !token.is_empty()).map(str::parse).transpose();
    let mut all = Vec::from_iter(given.map_err(|why| Usage(format!("`{flag}` is wrong: {why}")))?);
    let Some(file) = file else { return Ok(all) };
    let text = read_secret(file)?;
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        all.push(line.parse().map_err(|why| Usage(format!("{}:{number}: {why}", file.display())))?);
    }
    Ok(all)
}

/// An empty file is an error, so that a secret that failed to arrive cannot leave a daemon open.
pub fn read_secret(file: &Path) -> Result<String, Usage> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| Usage(format!("cannot read {}: {error}", file.display())))?;
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    (!text.trim().is_empty())
        .then(|| text.into())
        .ok_or_else(|| Usage(format!("{} is empty", file.display())))
}
