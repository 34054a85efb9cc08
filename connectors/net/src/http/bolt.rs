//! The `http` bolt: reads its options, and sets up its HTTP client.

use std::time::Duration;

use gale_connector::http::{self, URL_FORM};
use gale_connector::{secret, settings};
use gale_formats::{Encoding, Format};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, OpenContext, Operator, Options,
    async_trait,
};
use gale_tuple::Value;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::client::{BodyLayout, HttpTransport, Request};
use crate::sink;

const BATCH_SIZE: usize = 500;
const TIMEOUT: Duration = Duration::from_secs(30);

/// These headers follow from the URL and the body. A custom `Host` could reach a site that the gate
/// never checked.
const RESERVED_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

pub struct HttpBoltKind;

struct Settings<'a> {
    url: Option<&'a str>,
    method: Method,
    headers: Vec<(&'a str, String)>,
    format: Format,
    encoding: Encoding,
    batch_size: usize,
    timeout: Duration,
    ca_file: Option<&'a str>,
}

fn read(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("http", with);
    let methods = [("POST", &Method::POST), ("PUT", &Method::PUT), ("PATCH", &Method::PATCH)];
    let format = Format::of_messages(&mut options, Format::JsonLines);
    let settings = Settings {
        url: options.required_text("url"),
        method: options.choice("method", &methods).cloned().unwrap_or(Method::POST),
        headers: options.typed("headers", "a map of names to text", pairs).unwrap_or_default(),
        format,
        encoding: Encoding::read(&mut options, format).for_network(),
        batch_size: settings::number(&mut options, "batch_size").unwrap_or(BATCH_SIZE),
        timeout: settings::duration(&mut options, "timeout").unwrap_or(TIMEOUT),
        ca_file: options.text("ca_file"),
    };
    for (name, value) in &settings.headers {
        if let Err((cause, help)) = header(name, value) {
            options.refuse("headers", cause, help);
        }
    }
    (settings, options)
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

#[async_trait]
impl Kind for HttpBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { url, headers, encoding, .. }, mut options) = read(declared.options);
        secret::refuse_in_url(&mut options, "url", url);
        secret::refuse_key_as_user(&mut options, "url", url);
        for (name, value) in &headers {
            secret::refuse_in_header(&mut options, name, value);
        }
        if let Some(Err(cause)) =
            url.and_then(secret::without_env).map(|url| http::parse_url("url", &url))
        {
            options.refuse("url", cause, URL_FORM);
        }
        let mut problems = options.finish();
        problems.extend(encoding.check(declared.inputs));
        let why = "a request that gets no answer, or is under way at a crash, is sent again";
        let best_guarantee = Some(BestGuarantee::AtLeastOnce(why));
        Description {
            problems,
            commits_once: Some(false),
            best_guarantee,
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (found, options) = read(&setup.options);
        options.finish_opening()?;
        let Settings { method, format, encoding, batch_size, timeout, .. } = found;
        let (url, host) = http::parse_url("url", found.url.unwrap_or_default())
            .map_err(|cause| Fault::Fatal(format!("{cause}: {URL_FORM}")))?;
        gate.net(&host).map_err(|why| Fault::Fatal(format!("cannot reach {host}: {why}")))?;

        let mut headers: HeaderMap =
            found.headers.iter().filter_map(|(name, value)| header(name, value).ok()).collect();
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type(format)));
        let layout = match format {
            Format::Json if batch_size > 1 => BodyLayout::Array,
            _ => {
                BodyLayout::Lines { header: encoding.header(&setup.inputs).map_err(Fault::Fatal)? }
            }
        };
        let (gate, ca_file) = (gate.clone(), found.ca_file.map(String::from));
        let target = url.clone();
        let client = settings::off_thread(move || {
            http::client(&target, (&gate, ca_file.as_deref()), timeout)
        });
        let request = Request { method, url, headers, layout, batch_size, timeout };
        let transport = HttpTransport::new(client.await?, host, request);
        let writer = encoding.writer(&setup.inputs);
        Ok(sink::bolt(writer, transport, *stages))
    }
}

fn media_type(format: Format) -> &'static str {
    match format {
        Format::Json => "application/json",
        Format::JsonLines => "application/x-ndjson",
        Format::Csv => "text/csv; charset=utf-8",
        Format::Tsv => "text/tab-separated-values; charset=utf-8",
        _ => "text/plain; charset=utf-8",
    }
}
