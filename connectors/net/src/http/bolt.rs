//! The `http` bolt: reads its options, and sets up its HTTP client.

use gale_connector::settings;
use gale_formats::{Encoding, Format};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, OpenContext, Operator, Options,
    async_trait,
};
use gale_tuple::Value;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderValue};

use super::client::{BodyLayout, HttpTransport, Request};
use super::endpoint::Endpoint;
use crate::sink;

const BATCH_SIZE: usize = 500;

pub struct HttpBoltKind;

struct Settings<'a> {
    endpoint: Endpoint<'a>,
    method: Method,
    format: Format,
    encoding: Encoding,
    batch_size: usize,
}

fn read(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("http", with);
    let methods = [("POST", &Method::POST), ("PUT", &Method::PUT), ("PATCH", &Method::PATCH)];
    let format = Format::of_messages(&mut options, Format::JsonLines);
    let settings = Settings {
        endpoint: Endpoint::read(&mut options),
        method: options.choice("method", &methods).cloned().unwrap_or(Method::POST),

        format,
        encoding: Encoding::read(&mut options, format).for_network(),
        batch_size: settings::number(&mut options, "batch_size").unwrap_or(BATCH_SIZE),
    };
    (settings, options)
}

#[async_trait]
impl Kind for HttpBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { endpoint, encoding, .. }, mut options) = read(declared.options);
        endpoint.check(endpoint.url, &mut options);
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
        let Settings { endpoint, method, format, encoding, batch_size } = found;
        let (client, url, host) = endpoint.open(endpoint.url.unwrap_or_default(), gate, 1).await?;
        let (mut headers, timeout) = (endpoint.headers(), endpoint.timeout);
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(media_type(format)));
        let layout = match format {
            Format::Json if batch_size > 1 => BodyLayout::Array,
            _ => {
                BodyLayout::Lines { header: encoding.header(&setup.inputs).map_err(Fault::Fatal)? }
            }
        };

        let request = Request { method, url, headers, layout, batch_size, timeout };
        let transport = HttpTransport::new(client, host, request);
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
