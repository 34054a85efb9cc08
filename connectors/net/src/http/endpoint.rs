//! The options with which `http` and `http-lookup` reach a server, and the header `Retry-After`.

use std::time::{Duration, SystemTime};

use gale_connector::http::{self, URL_FORM};
use gale_connector::{secret, settings};
use gale_operator::{Fault, Gate, Hosts, Options};
use gale_tuple::Value;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Url};

const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// These headers follow from the URL and the body. A custom `Host` could reach a site that the gate
/// never checked.
const RESERVED_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

/// The 4xx statuses that clear by themselves: a timeout, a wrong server, a lock, too early, too
/// many.
pub const TRANSIENT_STATUSES: [u16; 5] = [408, 421, 423, 425, 429];

/// How much of a response a dead letter quotes.
pub const QUOTED_CHARS: usize = 300;

pub struct Endpoint<'a> {
    pub url: Option<&'a str>,
    headers: Vec<(&'a str, String)>,
    pub timeout: Duration,
    ca_file: Option<&'a str>,
}

impl<'a> Endpoint<'a> {
    pub fn read(options: &mut Options<'a>) -> Self {
        let endpoint = Self {
            url: options.required_text("url"),
            headers: options.typed("headers", "a map of names to text", pairs).unwrap_or_default(),
            timeout: settings::duration(options, "timeout").unwrap_or(TIMEOUT),
            ca_file: options.text("ca_file"),
        };
        for (name, value) in &endpoint.headers {
            if let Err((cause, help)) = header(name, value) {
                options.refuse("headers", cause, help);
            }
        }
        endpoint
    }

    /// Refuses secrets that are written out. `url` is the option, with any fields left out.
    pub fn check(&self, url: Option<&str>, options: &mut Options<'_>) {
        secret::refuse_in_url(options, "url", url);
        secret::refuse_key_as_user(options, "url", url);
        for (name, value) in &self.headers {
            secret::refuse_in_header(options, name, value);
        }
        if let Some(Err(cause)) =
            url.and_then(secret::without_env).map(|url| http::parse_url("url", &url))
        {
            options.refuse("url", cause, URL_FORM);
        }
    }

    pub fn headers(&self) -> HeaderMap {
        self.headers.iter().filter_map(|(name, value)| header(name, value).ok()).collect()
    }

    /// Passes `url` through the gate, and makes a client that keeps up to `connections` open to it.
    pub async fn open(
        &self,
        url: &str,
        gate: &Gate,
        connections: usize,
    ) -> Result<(Client, Url, Hosts), Fault> {
        let (url, host) = http::parse_url("url", url)
            .map_err(|cause| Fault::Fatal(format!("{cause}: {URL_FORM}")))?;
        gate.net(&host).map_err(|why| Fault::Fatal(format!("cannot reach {host}: {why}")))?;
        let (gate, ca_file, timeout) = (gate.clone(), self.ca_file.map(String::from), self.timeout);
        settings::off_thread(move || {
            let client = http::client_with(&url, (&gate, ca_file.as_deref()), |builder| {
                builder.timeout(timeout).pool_max_idle_per_host(connections)
            });
            Ok((client?, url, host))
        })
        .await
    }
}

fn pairs(map: &Value) -> Option<Vec<(&str, String)>> {
    let Value::Map(entries) = map else { return None };
    let text = |value: &Value| match value {
        Value::Int(number) => Some(number.to_string()),
        Value::Bool(flag) => Some(flag.to_string()),
        other => other.as_str().map(String::from),
    };
    entries.iter().map(|(name, value)| Some((&**name, text(value)?))).collect()
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), (String, &'static str)> {
    let parsed = HeaderName::try_from(name)
        .map_err(|_| (format!("`{name}` cannot name a header"), "use letters, digits and `-`"))?;
    if RESERVED_HEADERS.contains(&parsed.as_str()) {
        return Err((format!("Gale sets the header `{name}` itself"), "remove it"));
    }
    let mut value = HeaderValue::try_from(value).map_err(|_| {
        (format!("the header `{name}` has a character that is not printable ASCII"), "remove that")
    })?;
    value.set_sensitive(true);
    Ok((parsed, value))
}

pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_capped() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let seconds = |text: &str| {
            let headers = [(RETRY_AFTER, text.parse().unwrap())].into_iter().collect();
            retry_after(&headers, now).map(|wait| wait.as_secs())
        };
        assert_eq!([seconds("7"), seconds("Sun, 06 Nov 1994 08:50:00 GMT")], [Some(7), Some(23)]);
        assert_eq!(seconds("18446744073709551615"), Some(300));
        assert_eq!([seconds("soon"), seconds("Sun, 06 Nov 1994 08:00:00 GMT")], [None, None]);
    }
}
