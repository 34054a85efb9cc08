//! The options by which the spout and the bolt find their database.

use std::time::Duration;

use gale_connector::{secret, settings};
use gale_operator::{Fault, Gate, Options};

use crate::server::Server;
use crate::url::{self, ConnectionUrl};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct ConnectionOptions<'a> {
    url: Option<&'a str>,
    password: Option<&'a str>,
    timeout: Duration,
}

impl<'a> ConnectionOptions<'a> {
    pub fn read(options: &mut Options<'a>) -> Self {
        let (url, password) = (options.required_text("url"), options.text("password"));
        Self { url, password, timeout: settings::duration(options, "timeout").unwrap_or(TIMEOUT) }
    }

    /// Checks the options as they are written, before the environment is put in.
    pub fn check(&self, options: &mut Options<'_>) {
        secret::refuse_in_url(options, "url", self.url);
        secret::refuse_written(options, "password", self.password);
        if let Some(Err(cause)) =
            self.url.and_then(secret::without_env).map(|it| ConnectionUrl::parse(&it))
        {
            options.refuse("url", cause, url::FORM);
        }
    }

    pub async fn admit(&self, gate: &Gate) -> Result<Server, Fault> {
        let address = ConnectionUrl::parse(self.url.unwrap_or_default());
        let address = address.map_err(|cause| Fault::Fatal(format!("{cause}: {}", url::FORM)))?;
        let (gate, password, timeout) =
            (gate.clone(), self.password.map(String::from), self.timeout);
        settings::off_thread(move || address.admit(&gate, password, timeout)).await
    }
}
