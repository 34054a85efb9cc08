//! The option `s3`, and the client that it and the environment call for.
//!
//! Credentials come only from the topology's own `${env:}` or from variables that the gate allows.
//! The client never asks a cloud's metadata address, which would give every topology the rights of
//! the machine.

use std::time::Duration;

use gale_connector::{http, secret, settings};
use gale_operator::{Fault, Gate, Options};
use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, RetryConfig};

use super::Bucket;

const SCHEME: &str = "s3://";
const TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_secs(5);

const SECRETS: [&str; 3] = ["access_key", "secret_key", "session_token"];

pub fn is_bucket(path: &str) -> bool {
    path.starts_with(SCHEME)
}

/// The type is not `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct S3Options {
    endpoint: Option<String>,
    region: Option<String>,
    /// The values of [`SECRETS`].
    keys: [Option<String>; 3],
    is_anonymous: bool,
    ca_file: Option<String>,
    timeout: Option<Duration>,
    poll_interval: Option<Duration>,
}

#[derive(Debug)]
struct OwnClient(reqwest::Client);

impl HttpConnector for OwnClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl S3Options {
    pub fn read(options: &mut Options<'_>) -> Self {
        let found = options.nested("s3", |options| Self {
            endpoint: options.text("endpoint").map(Into::into),
            region: options.text("region").map(Into::into),
            keys: SECRETS.map(|name| options.text(name).map(Into::into)),
            is_anonymous: options.flag("anonymous").unwrap_or(false),
            ca_file: options.text("ca_file").map(Into::into),
            timeout: settings::duration(options, "timeout"),
            poll_interval: settings::duration(options, "poll_interval"),
        });
        found.unwrap_or_default()
    }

    /// Checks the option as the topology has it, before the environment is put in.
    pub fn check_declared(options: &mut Options<'_>) {
        let Some(s3) = options.written().get("s3") else { return };
        let written = |name| secret::without_env(s3.get(name)?.as_str()?);
        for name in SECRETS.into_iter().skip(1).filter(|name| written(name).is_some()) {
            let message = format!("`{name}` is a secret, written out in the topology");
            options.add(gale_operator::Problem::secret(&["with", "s3", name], message));
        }
        if let Some(Err(cause)) = written("endpoint").map(|url| http::parse_url("endpoint", &url)) {
            options.add(gale_operator::Problem::at(
                &["with", "s3", "endpoint"],
                cause,
                http::URL_FORM,
            ));
        }
    }

    /// How often a bucket is asked what has changed.
    pub fn poll_interval(&self) -> Duration {
        self.poll_interval.unwrap_or(POLL_INTERVAL)
    }

    /// Makes a client for the objects under `root`. This blocks, since it reads certificates.
    pub fn connect(&self, root: &str, gate: &Gate) -> Result<Bucket, Fault> {
        self.try_connect(root, gate)
            .map_err(|why| Fault::Fatal(format!("cannot use {root}: {why}")))
    }

    fn try_connect(&self, root: &str, gate: &Gate) -> Result<Bucket, String> {
        let place = root.trim_start_matches(SCHEME);
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let variable = |names: &[&str]| {
            names.iter().find_map(|name| gate.env(name).ok()?.filter(|it| !it.is_empty()))
        };
        let region = self
            .region
            .clone()
            .or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .unwrap_or("us-east-1".into());
        let endpoint = self
            .endpoint
            .clone()
            .or_else(|| variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]));
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let (url, host) = http::parse_url("endpoint", &endpoint)?;
        gate.net(&host)?;
        let keys = match &self.keys {
            [None, None, None] => {
                ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"]
                    .map(|it| variable(&[it]))
            }
            keys => keys.clone(),
        };
        let builder = match keys {
            // With keys of its own the library looks for no others.
            _ if self.is_anonymous => AmazonS3Builder::new()
                .with_access_key_id("none")
                .with_secret_access_key("none")
                .with_skip_signature(true),
            [Some(access), Some(secret), token] => {
                if [&access, &region]
                    .into_iter()
                    .chain(&token)
                    .any(|it| !it.bytes().all(|it| it.is_ascii_graphic()))
                {
                    return Err("its keys or its region have a space, a line break or a character outside ASCII".into());
                }
                let builder = AmazonS3Builder::new()
                    .with_access_key_id(access)
                    .with_secret_access_key(secret);
                token.into_iter().fold(builder, AmazonS3Builder::with_token)
            }
            _ => {
                let flags = if gate.is_open() {
                    ""
                } else {
                    ", which the supervisor must allow with `--allow-env`"
                };
                return Err(format!(
                    "it has no keys\n  help: give `access_key` and `secret_key` under `s3`, or set AWS_ACCESS_KEY_ID and \
                     AWS_SECRET_ACCESS_KEY{flags}; `anonymous: true` reads a public bucket"
                ));
            }
        };
        let client = http::client_with(&url, (gate, self.ca_file.as_deref()), |builder| {
            builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(self.timeout.unwrap_or(TIMEOUT))
        })?;
        // The client retries little, because callers retry for themselves and meanwhile can say what
        // is wrong.
        let retry = RetryConfig {
            max_retries: 1,
            retry_timeout: CONNECT_TIMEOUT,
            ..RetryConfig::default()
        };
        let builder = builder
            .with_bucket_name(bucket)
            .with_region(region)
            .with_endpoint(endpoint.trim_end_matches('/'));
        let builder =
            builder.with_allow_http(true).with_disable_bulk_delete(true).with_retry(retry);
        let client = builder
            .with_http_connector(OwnClient(client))
            .build()
            .map_err(|error| error.to_string())?;
        Ok(Bucket::new(client, root, prefix, host))
    }
}
