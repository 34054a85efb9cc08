//! The HTTP client of connectors, which reaches only the origin that has passed the gate.

use std::error::Error;
use std::io;
use std::time::Duration;

use gale_operator::{Gate, Hosts};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Certificate, Client, StatusCode, Url};

use crate::tls;

const MAX_REDIRECTS: usize = 5;
pub const URL_FORM: &str = "write `https://host/path` or `http://host:port/path`";

/// An error has the setting's `name`, and never quotes the URL, which may hold a secret.
pub fn parse_url(name: &str, text: &str) -> Result<(Url, Hosts), String> {
    let url = Url::parse(text).map_err(|cause| format!("`{name}` cannot be read ({cause})"))?;
    let ("http" | "https", Some(host), Some(port)) =
        (url.scheme(), url.host_str(), url.port_or_known_default())
    else {
        return Err(format!("`{name}` must begin with `http://` or `https://`"));
    };
    let host = Hosts::exactly(host, port);
    Ok((url, host))
}

/// Builds a client for `url`. This blocks, since it reads `ca_file` or else the system's certificates.
pub fn client(
    url: &Url,
    trust: (&Gate, Option<&str>),
    timeout: Duration,
) -> Result<Client, String> {
    client_with(url, trust, |builder| builder.timeout(timeout).pool_max_idle_per_host(1))
}

/// Like [`client`], for a caller that sets the timeouts and the size of the pool itself.
pub fn client_with(
    url: &Url,
    (gate, ca_file): (&Gate, Option<&str>),
    adjust: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
) -> Result<Client, String> {
    let broken = |error| format!("cannot set up HTTP: {}", cause_of(&error));
    // Installing fails only if the process has a provider already.
    tls::provider().install_default().ok();
    // Other kinds of redirect would drop the body, and another origin has not passed the gate.
    let follow = |attempt: Attempt<'_>| {
        let keeps_body = [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT];
        let is_safe = keeps_body.contains(&attempt.status())
            && attempt.previous().len() <= MAX_REDIRECTS
            && attempt.previous().iter().all(|from| from.origin() == attempt.url().origin());
        if is_safe { attempt.follow() } else { attempt.stop() }
    };
    let mut builder = Client::builder().redirect(Policy::custom(follow)).referer(false).no_proxy();
    let roots = ca_file.map(|path| tls::certificates(gate, path)).transpose()?;
    if let Some(roots) = roots.or_else(|| (url.scheme() != "https").then(Vec::new)) {
        let roots: Result<Vec<_>, _> = roots.iter().map(|it| Certificate::from_der(it)).collect();
        builder = builder.tls_certs_only(roots.map_err(broken)?);
    }
    let agent = concat!("gale/", env!("CARGO_PKG_VERSION"));
    adjust(builder.user_agent(agent)).build().map_err(broken)
}

/// Reads a response's body, and stops as soon as it has more than `most` bytes.
pub async fn body_of(response: &mut reqwest::Response, most: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= most
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The innermost cause, since the error's own text quotes the URL.
pub fn cause_of(error: &reqwest::Error) -> String {
    causes(error).last().map_or("an unknown fault".into(), ToString::to_string)
}

pub fn is_untrusted(error: &reqwest::Error) -> bool {
    causes(error).any(|it| matches!(it.downcast_ref(), Some(rustls::Error::InvalidCertificate(_))))
}

/// The error's chain of causes. An I/O error is unwrapped explicitly, because its `source` skips
/// the error that it wraps.
fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}
