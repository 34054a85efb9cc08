//! Parses a connection URL in libpq's form. No message here quotes the URL, since it may hold a
//! password.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use gale_operator::{Gate, Hosts};
use reqwest::Url;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};

use crate::server::{self, Server};
use crate::tls::{Checks, Tls};

pub const FORM: &str = "write `postgres://user:${env:PASSWORD}@host:5432/database`";

const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct ConnectionUrl {
    config: Config,
    tls: Tls,
}

impl ConnectionUrl {
    pub fn parse(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("`url` must begin with `postgres://`".into());
        }
        // With a second `@`, the end of a password would be taken for the host, and messages show
        // the host.
        if url.matches('@').count() > 1 {
            return Err("`url` has more than one `@`; all but the last must be `%40`".into());
        }
        let host_start = url.find('@').unwrap_or(0);
        let query_start = url[host_start..].find('?').map_or(url.len(), |at| host_start + at);
        let (base, query) = url.split_at(query_start);

        // The TLS parameters are taken out first, because the driver knows neither the modes that
        // verify nor the files.
        let (mut tls, mut mode, mut others) = (Tls::default(), "prefer".to_owned(), Vec::new());
        for pair in query.trim_start_matches('?').split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = decode(value),
                Some(("sslrootcert", value)) => tls.roots = Some(decode(value)),
                Some(("sslcert", value)) => tls.certificate = Some(decode(value)),
                Some(("sslkey", value)) => tls.key = Some(decode(value)),
                // Only a host that takes writes is ever used.
                Some(("target_session_attrs", "any" | "read-write" | "primary")) => {}
                Some(("target_session_attrs", _)) => {
                    let values = "`read-write`, `primary` or `any`";
                    return Err(format!(
                        "`target_session_attrs` must be {values}, since it writes"
                    ));
                }
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(
            |error: tokio_postgres::Error| {
                let cause = error.source().map_or(error.to_string(), ToString::to_string);
                format!("`url` cannot be read ({cause})")
            },
        )?;
        let has_own_roots = tls.roots.as_ref().is_some_and(|roots| roots != Tls::SYSTEM);
        let (mode, checks) = match &*mode {
            "disable" => (SslMode::Disable, Checks::Nothing),
            "verify-full" => (SslMode::Require, Checks::ChainAndName),
            // Anyone can get a certificate that the system trusts, so the host name must be checked
            // too.
            "allow" | "prefer" | "require" | "verify-ca"
                if tls.roots.is_some() && !has_own_roots =>
            {
                (SslMode::Require, Checks::ChainAndName)
            }
            "allow" | "prefer" => (SslMode::Prefer, Checks::Nothing),
            "require" | "verify-ca" if has_own_roots => (SslMode::Require, Checks::Chain),
            "require" => (SslMode::Require, Checks::Nothing),
            "verify-ca" => return Err("`sslmode=verify-ca` needs `sslrootcert`".into()),
            _ => {
                let modes = "`disable`, `allow`, `prefer`, `require`, `verify-ca` or `verify-full`";
                return Err(format!("`sslmode` must be {modes}"));
            }
        };
        if tls.certificate.is_some() != tls.key.is_some() {
            return Err("`sslcert` and `sslkey` go together".into());
        }
        if config.get_hosts().is_empty() {
            return Err("`url` names no host".into());
        }
        config.ssl_mode(mode);
        Ok(Self { config, tls: Tls { checks, ..tls } })
    }

    /// Checks every host and socket of the URL with the gate, and reads the TLS files.
    pub fn admit(
        self,
        gate: &Gate,
        password: Option<String>,
        timeout: Duration,
    ) -> Result<Server, String> {
        let Self { mut config, tls } = self;
        if let Some(password) = password {
            config.password(password);
        }
        let mut hosts = Vec::new();
        for (index, host) in config.get_hosts().iter().enumerate() {
            let ports = config.get_ports();
            let port = ports.get(index).or(ports.first()).copied().unwrap_or(DEFAULT_PORT);
            let alone = only_host(&config, index, port);
            let host = match (config.get_hostaddrs().get(index), host) {
                (Some(IpAddr::V6(address)), _) => format!("[{address}]"),
                (Some(address), _) => address.to_string(),
                (None, Host::Tcp(name)) if name.contains(':') => format!("[{name}]"),
                (None, Host::Tcp(name)) => name.clone(),
                (None, Host::Unix(folder)) => {
                    let socket = folder.join(format!(".s.PGSQL.{port}"));
                    gate.file(&socket).map_err(|why| format!("cannot reach PostgreSQL: {why}"))?;
                    hosts.push(server::Host { name: socket.display().to_string(), config: alone });
                    continue;
                }
            };
            let host = Hosts::exactly(&host, port);
            gate.net(&host).map_err(|why| format!("cannot reach {host}: {why}"))?;
            hosts.push(server::Host { name: host.to_string(), config: alone });
        }
        if config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut hosts);
        }
        let connect_timeout =
            config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT.min(timeout));
        Ok(Server { hosts, tls: tls.connector(gate)?, connect_timeout, timeout })
    }
}

/// Copies the settings for a single host, because the driver has no way to remove hosts from a
/// `Config`.
fn only_host(all: &Config, index: usize, port: u16) -> Config {
    let mut one = Config::new();
    match &all.get_hosts()[index] {
        Host::Tcp(name) => one.host(name),
        Host::Unix(folder) => one.host_path(folder),
    };
    one.port(port)
        .application_name(all.get_application_name().unwrap_or("gale"))
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle());
    all.get_hostaddrs().get(index).map(|it| one.hostaddr(*it));
    all.get_user().map(|it| one.user(it));
    all.get_password().map(|it| one.password(it));
    all.get_dbname().map(|it| one.dbname(it));
    all.get_options().map(|it| one.options(it));
    all.get_tcp_user_timeout().map(|it| one.tcp_user_timeout(*it));
    all.get_keepalives_interval().map(|it| one.keepalives_interval(it));
    all.get_keepalives_retries().map(|it| one.keepalives_retries(it));
    one
}

/// Undoes `%2F` and the like. A plus stays a plus, as in libpq.
fn decode(value: &str) -> String {
    let url = Url::parse(&format!("x:?v={}", value.replace('+', "%2B").replace('#', "%23")));
    url.ok().and_then(|url| Some(url.query_pairs().next()?.1.into_owned())).unwrap_or_default()
}
