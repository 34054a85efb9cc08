//! The flags that say how Nimbus connects to etcd.

use std::path::PathBuf;

use gale_nimbus::store::Store;

use crate::exit::Usage;

#[derive(clap::Args)]
#[cfg_attr(not(feature = "etcd"), allow(dead_code))]
pub struct EtcdArgs {
    /// Store topologies in this etcd cluster, and elect the leader through it
    #[arg(long, value_name = "URL,..", value_delimiter = ',')]
    pub etcd: Vec<String>,
    /// The prefix of all Gale's keys in etcd
    #[arg(long, value_name = "PREFIX", default_value = "/gale/")]
    etcd_prefix: String,
    /// Compact the whole of etcd, leaving this much history; `all` never compacts [default: 1m, while etcd has only Gale's keys]
    #[arg(long, value_name = "TIME")]
    etcd_history: Option<String>,
    /// The certificates to trust for an `https://` etcd [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// The client certificate to present to etcd
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// The private key of `--etcd-cert`
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// Sign in to etcd as this user, with GALE_ETCD_PASSWORD or `--etcd-password-file`
    #[arg(long, value_name = "NAME", requires = "etcd")]
    etcd_user: Option<String>,
    /// A file with the password of `--etcd-user`
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
}

#[cfg(not(feature = "etcd"))]
impl EtcdArgs {
    pub async fn connect(&self) -> anyhow::Result<Box<dyn Store>> {
        Err(Usage("this Gale was built without the feature `etcd`".into()).into())
    }
}

#[cfg(feature = "etcd")]
impl EtcdArgs {
    pub async fn connect(&self) -> anyhow::Result<Box<dyn Store>> {
        use gale_nimbus::store::{Compaction, EtcdSettings, EtcdStore};
        let compaction = match self.etcd_history.as_deref() {
            None => Compaction::IfUnshared(std::time::Duration::from_secs(60)),
            Some("all") => Compaction::Never,
            Some(time) => {
                let history = gale_operator::units::parse_duration(time).filter(|it| !it.is_zero());
                let wrong =
                    || Usage("`--etcd-history` takes a time, such as `5m`, or `all`".into());
                Compaction::Always(history.ok_or_else(wrong)?)
            }
        };
        if self.etcd.iter().any(|url| url.contains('@')) {
            return Err(
                Usage("give etcd's user with `--etcd-user`, and not in its URL".into()).into()
            );
        }
        let (endpoints, prefix) = (self.etcd.clone(), self.etcd_prefix.clone());
        let settings = EtcdSettings {
            endpoints,
            prefix,
            compaction,
            tls: self.tls().map_err(Usage)?,
            user: self.user()?,
        };
        Ok(Box::new(EtcdStore::connect(settings).await?))
    }

    fn tls(&self) -> Result<Option<tonic::transport::ClientTlsConfig>, String> {
        use gale_proto::tls;
        let secure = self.etcd.iter().filter(|url| url.starts_with("https://")).count();
        if secure == 0 && self.etcd_ca.is_none() && self.etcd_cert.is_none() {
            return Ok(None);
        }
        if secure < self.etcd.len() {
            return Err("for TLS, every URL of `--etcd` must begin with `https://`".into());
        }
        let config = tls::client(self.etcd_ca.as_deref())?;
        Ok(Some(match self.etcd_cert.as_ref().zip(self.etcd_key.as_ref()) {
            Some((certificate, key)) => config.identity(tls::identity(certificate, key)?),
            None => config,
        }))
    }

    fn user(&self) -> Result<Option<(String, String)>, Usage> {
        let Some(name) = self.etcd_user.clone() else { return Ok(None) };
        let missing =
            |_| Usage("`--etcd-user` needs GALE_ETCD_PASSWORD or `--etcd-password-file`".into());
        let password = match &self.etcd_password_file {
            Some(file) => crate::security::read_secret(file)?,
            None => std::env::var("GALE_ETCD_PASSWORD").map_err(missing)?,
        };
        Ok(Some((name, password)))
    }
}
