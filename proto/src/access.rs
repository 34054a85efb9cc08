//! The client's side of authentication: the token that it sends, and the certificates that it
//! trusts.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use subtle::ConstantTimeEq;
use tonic::codegen::http::HeaderMap;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Error};

use crate::transport::NIMBUS_PING_TIMEOUT;
use crate::version;

const MAX_TOKEN_BYTES: usize = 1024;

/// A secret that is sent as `Authorization: Bearer`. It does not show in debugging output.
#[derive(Clone)]
pub struct Token(String);

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let is_valid = (1..=MAX_TOKEN_BYTES).contains(&text.len())
            && text.bytes().all(|it| it.is_ascii_graphic());
        is_valid
            .then(|| Self(text.into()))
            .ok_or("a token is 1 to 1,024 ASCII characters, with no spaces")
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

impl Token {
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Whether the headers carry this token. The comparison takes the same time however much of a
    /// guess is right.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let given =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && token.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Access {
    pub token: Option<Token>,
    /// Without this, a connection has no TLS.
    pub tls: Option<ClientTlsConfig>,
}

/// A connection whose calls carry the token and Gale's version.
pub type Link = InterceptedService<Channel, Access>;

impl Access {
    pub async fn connect(&self, address: &str, ping_timeout: Duration) -> Result<Link, Error> {
        Ok(self.over(self.channel(address, ping_timeout).await?))
    }

    pub fn over(&self, channel: Channel) -> Link {
        InterceptedService::new(channel, Self { token: self.token.clone(), tls: None })
    }

    /// Opens a plain channel, which adds neither the token nor the version to its requests.
    pub async fn channel(&self, address: &str, ping_timeout: Duration) -> Result<Channel, Error> {
        let endpoint = match &self.tls {
            Some(tls) => Endpoint::from_shared(format!("https://{address}"))?
                .tls_config(tls.clone().timeout(NIMBUS_PING_TIMEOUT))?,
            None => Endpoint::from_shared(format!("http://{address}"))?,
        };
        let endpoint = endpoint
            .connect_timeout(NIMBUS_PING_TIMEOUT)
            .http2_keep_alive_interval(ping_timeout / 3);
        endpoint.keep_alive_timeout(ping_timeout).connect().await
    }
}

impl Interceptor for Access {
    fn call(&mut self, mut request: tonic::Request<()>) -> tonic::Result<tonic::Request<()>> {
        let token = self.token.iter().map(|token| ("authorization", format!("Bearer {}", token.0)));
        for (name, value) in token.chain([(version::HEADER, version::own())]) {
            if let Ok(mut value) = AsciiMetadataValue::try_from(value) {
                value.set_sensitive(name == AUTHORIZATION);
                request.metadata_mut().insert(name, value);
            }
        }
        Ok(request)
    }
}
