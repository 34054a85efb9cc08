//! The `http-lookup` bolt, which adds to each tuple the fields of a server's answer.
//!
//! A `template` turns a tuple into a request. The `service` repeats the request until it has an
//! answer, which the `cache` may keep. The `bolt` emits its tuples in the order in which they came.

mod bolt;
mod cache;
mod service;
mod template;

use std::sync::Arc;
use std::time::Duration;

use gale_connector::lookup::{self, Missing};
use gale_connector::settings;
use gale_formats::Decoding;
use gale_operator::{
    Declaration, Description, Fault, Kind, OpenContext, Operator, Options, Takes, async_trait,
};
use gale_tuple::abi::Input;
use gale_tuple::{Field, MAX_ROW_BYTES, Value};
use reqwest::Method;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue};

use self::bolt::HttpLookupBolt;
use self::cache::Cache;
use self::service::{Limits, Service};
use self::template::RequestTemplate;
use super::endpoint::Endpoint;

const CONCURRENCY: usize = 64;
const MAX_CONCURRENCY: usize = 4096;
const CACHE_BYTES: usize = 32 << 20;
const RESPONSE_BYTES: usize = 1 << 20;
const ATTEMPTS: usize = 6;

pub struct HttpLookupKind;

struct Settings<'a> {
    endpoint: Endpoint<'a>,
    template: Option<RequestTemplate>,
    method: Method,
    decoding: Decoding,
    /// The fields of the inputs, and those that are added to them.
    fields: Option<(Vec<Field>, Vec<Field>)>,
    missing: Missing,
    concurrency: usize,
    cache: Option<Duration>,
    cache_bytes: usize,
    limits: Limits,
}

fn read<'a>(with: &'a Value, inputs: &[Input]) -> (Settings<'a>, Options<'a>) {
    let mut options = Options::new("http-lookup", with);
    let endpoint = Endpoint::read(&mut options);
    let template = RequestTemplate::read(&mut options, endpoint.url, inputs);
    let usual = if options.has("body") { Method::POST } else { Method::GET };
    let methods = [("GET", &Method::GET), ("POST", &Method::POST), ("PUT", &Method::PUT)];
    let method = options.choice("method", &methods).cloned().unwrap_or(usual);
    let decoding = Decoding::of_json(&mut options);
    options.require("fields");
    let added = lookup::wanted(&mut options).and_then(|wanted| {
        decoding.fields(Some(&wanted)).map_err(|it| lookup::refuse_fields(&mut options, &it)).ok()
    });
    let concurrency = settings::number(&mut options, "concurrency").unwrap_or(CONCURRENCY);
    if concurrency > MAX_CONCURRENCY {
        let message = format!("a task has at most {MAX_CONCURRENCY} requests under way");
        options.refuse("concurrency", message, "raise `parallelism` for more");
    }
    if options.has("cache_size") && !options.has("cache") {
        options.refuse(
            "cache_size",
            "there is no cache",
            "say how long answers last, as in `cache: 5m`",
        );
    }
    let response_bytes = settings::size(&mut options, "max_response", MAX_ROW_BYTES as u64);
    let limits = Limits {
        timeout: endpoint.timeout,
        response_bytes: response_bytes.unwrap_or(RESPONSE_BYTES),
        attempts: settings::number(&mut options, "attempts").unwrap_or(ATTEMPTS),
    };
    let settings = Settings {
        endpoint,
        template,
        method,
        decoding,
        fields: lookup::input_fields(&mut options, inputs).zip(added),
        missing: Missing::read(&mut options),
        concurrency,
        cache: settings::duration(&mut options, "cache"),
        cache_bytes: settings::size(&mut options, "cache_size", 64 << 30).unwrap_or(CACHE_BYTES),
        limits,
    };
    (settings, options)
}

#[async_trait]
impl Kind for HttpLookupKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { endpoint, template, fields, .. }, mut options) =
            read(declared.options, declared.inputs);
        endpoint.check(template.map(|it| it.fixed_url()).as_deref(), &mut options);
        let emits = fields.map(|(mut emits, added)| {
            added.iter().for_each(|field| lookup::add_field(&mut options, &mut emits, field));
            emits
        });
        let mut problems = options.finish();
        problems.extend(emits.as_ref().and_then(|emits| declared.disagreement(emits)));
        let help = "a delete could get another answer than its insert did, so look the fields up \
                    before the rows change";
        let takes = vec![Takes::Appends(Some(help.into()))];
        Description { emits, depends_on_inputs: true, takes, problems, ..Description::default() }
    }

    async fn open(&self, OpenContext { setup, gate, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (found, options) = read(&setup.options, &setup.inputs);
        options.finish_opening()?;
        let (Some(template), Some((fields, added))) = (found.template, found.fields) else {
            return Err(Fault::Fatal("it has no input".into()));
        };
        let server = found.endpoint.open(&template.fixed_url(), gate, found.concurrency).await?;
        let (mut headers, json) =
            (found.endpoint.headers(), HeaderValue::from_static("application/json"));
        if template.has_body() {
            headers.entry(CONTENT_TYPE).or_insert(json.clone());
        }
        headers.entry(ACCEPT).or_insert(json);
        let decoder = found.decoding.decoder(&added);
        let service = Service::new(server, (found.method, headers), decoder, found.limits);
        Ok(Operator::Bolt(Box::new(HttpLookupBolt::new(
            (template, fields, added.len()),
            (Arc::new(service), found.concurrency),
            found.cache.map(|lifetime| Cache::new(lifetime, found.cache_bytes)),
            found.missing,
        ))))
    }
}
