//! A server's certificate, which can be renewed on disk without a restart.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use crate::PemSource;

/// When a [`ServerCertificate`] reads its files again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reload {
    /// At the first handshake after either file's modification time has changed.
    AtHandshake,
    /// Only when the owner calls [`ServerCertificate::reload`], so that no handshake blocks on a
    /// file. A spout needs this, because its handshakes run on the threads that tasks share.
    OnRequest,
}

type ModifiedTimes = [Option<SystemTime>; 2];

/// The certificate and key that a server presents.
///
/// A renewal replaces two files, one after the other. So while the files are unreadable or do not
/// match, the server goes on with the last good pair and logs a warning.
pub struct ServerCertificate<S> {
    source: S,
    /// The certificate's file, and the key's.
    files: [PathBuf; 2],
    current: Mutex<Arc<CertifiedKey>>,
    /// Under [`Reload::AtHandshake`], the times that the files had when they were last read.
    modified: Option<Mutex<ModifiedTimes>>,
    /// Why the last reload failed, so that repeated reloads log a lasting error only once.
    last_error: Mutex<Option<String>>,
}

impl<S: PemSource> ServerCertificate<S> {
    /// Reads both files, which blocks.
    pub fn load(
        source: S,
        certificate: &Path,
        key: &Path,
        reload: Reload,
    ) -> Result<Arc<Self>, String> {
        let files = [certificate, key].map(Path::to_owned);
        // The times are taken first, so that a change during the read causes another read.
        let modified = (reload == Reload::AtHandshake).then(|| Mutex::new(modified_times(&files)));
        let current = Mutex::new(source.certified_key(certificate, key)?.into());
        Ok(Arc::new(Self { source, files, current, modified, last_error: Mutex::default() }))
    }

    /// A configuration that presents the current certificate, and asks clients for none.
    pub fn server_config(self: &Arc<Self>) -> Result<ServerConfig, String> {
        let builder = ServerConfig::builder_with_provider(crate::provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        Ok(builder.with_no_client_auth().with_cert_resolver(self.clone()))
    }

    /// Reads both files again, which blocks.
    pub fn reload(&self) {
        let [certificate, key] = &self.files;
        let loaded = self.source.certified_key(certificate, key);
        let error = loaded.map(|renewed| *lock(&self.current) = renewed.into()).err();
        let earlier = std::mem::replace(&mut *lock(&self.last_error), error.clone());
        if let Some(error) = error.filter(|error| Some(error) != earlier.as_ref()) {
            tracing::warn!("{error}; going on with the certificate from before");
        }
    }

    fn reload_if_modified(&self) {
        // The lock is held through the reload, so that no other handshake gets the old certificate.
        let Some(mut modified) = self.modified.as_ref().map(lock) else { return };
        let now = modified_times(&self.files);
        if std::mem::replace(&mut *modified, now) != now {
            // Each failed attempt at a renewal gets a warning of its own.
            *lock(&self.last_error) = None;
            self.reload();
        }
    }
}

impl<S: PemSource> ResolvesServerCert for ServerCertificate<S> {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.reload_if_modified();
        Some(lock(&self.current).clone())
    }
}

impl<S> fmt::Debug for ServerCertificate<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerCertificate").field("files", &self.files).finish_non_exhaustive()
    }
}

fn modified_times(files: &[PathBuf; 2]) -> ModifiedTimes {
    files.each_ref().map(|path| path.metadata().and_then(|it| it.modified()).ok())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
