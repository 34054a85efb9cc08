//! A guest's outbound HTTP, to the hosts of its `allow.http`.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use gale_operator::{Gate, Hosts};
use gale_tuple::{EncodeRow, Row, Value, write};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, Method, RequestBuilder, Response, Url};

use crate::under_way::{MAX_REQUESTS, UnderWay};

/// The codes of the messages that a guest may send in place of a request, and of their answers.
const START: i64 = 0;
const WAIT: i64 = 1;
const CANCEL: i64 = 2;
const STARTED: i64 = 3;
const ENDED: i64 = 4;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// The WIT promises this limit on a response's head, for guests that must allocate room ahead.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// Why there is no response.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unanswered(String),
}

pub struct Http {
    allowed: Arc<[Hosts]>,
    /// Created on first use, since creating a client reads the machine's certificates.
    client: Option<Client>,
    response: Option<Response>,
    unread: Bytes,
    under_way: UnderWay<Result<Response, Failure>>,
}

impl Http {
    pub fn new(allowed: &[Hosts], gate: &Gate) -> Result<Self, String> {
        for hosts in allowed {
            gate.net(hosts)
                .map_err(|why| format!("cannot reach {hosts}, from `allow.http`: {why}"))?;
        }
        Ok(Self {
            allowed: allowed.into(),
            client: None,
            response: None,
            unread: Bytes::new(),
            under_way: UnderWay::new(),
        })
    }

    /// Takes a message in MessagePack, and returns the answer as `encode` converts it.
    pub async fn send(
        &mut self,
        message: Result<Vec<u8>, String>,
        encode: impl Fn(Vec<u8>) -> Result<Vec<u8>, String>,
    ) -> Result<Vec<u8>, String> {
        let message = match &message {
            Ok(message) => Row(message),
            Err(why) => return self.conclude(None, Err(Failure::Refused(why.clone())), encode),
        };
        let (number, mut answer) = (|index| message.get::<i64>(index).ok(), Vec::new());
        match number(0) {
            Some(START) => {
                let request = self.exchange(Row(message
                    .seek(1)
                    .and_then(|mut it| it.skip())
                    .unwrap_or_default()));
                match self.under_way.start(request) {
                    Some(id) => (STARTED, id).encode_row(&mut answer),
                    None => (1, format!("a task may have {MAX_REQUESTS} requests under way"))
                        .encode_row(&mut answer),
                }
            }
            Some(WAIT) => {
                let most = number(1).map(|micros| Duration::from_micros(micros.max(0) as u64));
                match self.under_way.wait(number(2), most).await {
                    Some((id, result)) => return self.conclude(Some(id), result, encode),
                    None => (ENDED,).encode_row(&mut answer),
                }
            }
            Some(CANCEL) => {
                self.under_way.cancel(number(1).unwrap_or(0));
                (ENDED,).encode_row(&mut answer);
            }
            _ => {
                (self.response, self.unread) = (None, Bytes::new());
                let result = self.exchange(message).await;
                return self.conclude(None, result, encode);
            }
        }
        encode(answer)
    }

    /// Makes a response the one that `receive` reads, and returns its head. `id` is that of a
    /// request that was started earlier.
    fn conclude(
        &mut self,
        id: Option<i64>,
        result: Result<Response, Failure>,
        encode: impl Fn(Vec<u8>) -> Result<Vec<u8>, String>,
    ) -> Result<Vec<u8>, String> {
        (self.response, self.unread) = (None, Bytes::new());
        let mut head = Vec::new();
        if let Some(id) = id {
            write::list(&mut head, 3);
            [ENDED, id].into_iter().for_each(|number| write::int(&mut head, number));
        }
        let failure = match result {
            Ok(response) => {
                let head = encode([&head[..], &head_of(&response)].concat())?;
                if head.len() <= MAX_HEAD_BYTES {
                    self.response = Some(response);
                    return Ok(head);
                }
                Failure::Refused("the response's headers take more than 64 KiB".into())
            }
            Err(failure) => failure,
        };
        let code = if matches!(failure, Failure::Refused(_)) { 1 } else { 2 };
        (code, format!("{:.1000}", failure.to_string())).encode_row(&mut head);
        encode(head)
    }

    pub async fn receive(&mut self, max: usize) -> Result<Vec<u8>, String> {
        while let Some(response) = self.response.as_mut().filter(|_| self.unread.is_empty()) {
            match response.chunk().await {
                Ok(Some(chunk)) => self.unread = chunk,
                Ok(None) => self.response = None,
                Err(error) => return Err(format!("the response broke off: {}", cause_of(&error))),
            }
        }
        Ok(self.unread.split_to(max.min(self.unread.len())).into())
    }

    fn exchange(
        &mut self,
        request: Row<'_>,
    ) -> impl Future<Output = Result<Response, Failure>> + use<> {
        let prepared = self.prepare(request);
        async move {
            let (request, host, timeout) = prepared?;
            request.send().await.map_err(|error| match cause_of(&error) {
                cause if error.is_redirect() => {
                    Failure::Refused(format!("{host} redirected: {cause}"))
                }
                cause if error.is_builder() => {
                    Failure::Refused(format!("the request is malformed: {cause}"))
                }
                _ if error.is_timeout() => {
                    Failure::Unanswered(format!("{host} did not answer within {timeout:?}"))
                }
                cause => Failure::Unanswered(format!("cannot reach {host}: {cause}")),
            })
        }
    }

    fn prepare(&mut self, request: Row<'_>) -> Result<(RequestBuilder, Hosts, Duration), Failure> {
        let Request { method, url, headers, body, timeout } = Request::read(request)
            .map_err(|error| Failure::Refused(format!("the request is malformed: {error}")))?;
        let host = admit(&self.allowed, &url)?;
        let mut request = self.client()?.request(method, url).timeout(timeout);
        for (name, value) in headers {
            request = request.header(name, value);
        }
        if let Some(body) = body {
            request = request.body(body);
        }
        Ok((request, host, timeout))
    }

    fn client(&mut self) -> Result<&Client, Failure> {
        if let Some(client) = self.client.take() {
            return Ok(self.client.insert(client));
        }
        #[allow(
            deprecated,
            reason = "it lacks post-quantum key exchange, but aws-lc builds for minutes"
        )]
        // Installing fails only if a provider is installed already.
        rustls::crypto::ring::default_provider().install_default().ok();
        let allowed = self.allowed.clone();
        let follow = move |attempt: Attempt<'_>| match admit(&allowed, attempt.url()) {
            Ok(_) if attempt.previous().len() > MAX_REDIRECTS => attempt.error("too many times"),
            Ok(_) => attempt.follow(),
            Err(refusal) => attempt.error(refusal),
        };
        let agent = concat!("gale/", env!("CARGO_PKG_VERSION"));
        let client =
            Client::builder().redirect(Policy::custom(follow)).referer(false).user_agent(agent);
        let client = client.pool_max_idle_per_host(MAX_REQUESTS).build();
        let broken = |error| Failure::Refused(format!("cannot set up HTTP: {}", cause_of(&error)));
        Ok(self.client.insert(client.map_err(broken)?))
    }
}

struct Request<'a> {
    method: Method,
    url: Url,
    headers: Vec<(&'a str, &'a str)>,
    body: Option<Vec<u8>>,
    timeout: Duration,
}

impl<'a> Request<'a> {
    fn read(message: Row<'a>) -> Result<Self, Box<dyn Error>> {
        let header = |pair: Vec<&'a str>| match pair[..] {
            // A `Host` header could reach another site behind the same address.
            [name, _] if name.eq_ignore_ascii_case("host") => Err("`Host` comes from the URL"),
            [name, value] => Ok((name, value)),
            _ => Err("a header is not a name and a value"),
        };
        let headers = message.get::<Vec<Vec<&str>>>(2)?.into_iter().map(header);
        let micros = message.seek(4).ok().map(|mut it| it.read::<Option<u64>>()).transpose()?;
        Ok(Self {
            method: message.get::<&str>(0)?.parse()?,
            url: message.get::<&str>(1)?.parse().map_err(|error| format!("its URL: {error}"))?,
            headers: headers.collect::<Result<_, _>>()?,
            body: match message.get(3)? {
                Value::Null => None,
                Value::String(text) => Some(text.into_bytes()),
                Value::Bytes(bytes) => Some(bytes),
                _ => return Err("its body is neither text nor bytes".into()),
            },
            timeout: micros.flatten().map_or(DEFAULT_TIMEOUT, Duration::from_micros),
        })
    }
}

/// The URL's host, if that is allowed. Messages name only the host, since a URL may hold a secret.
fn admit(allowed: &[Hosts], url: &Url) -> Result<Hosts, Failure> {
    let ("http" | "https", Some(name), Some(port)) =
        (url.scheme(), url.host_str(), url.port_or_known_default())
    else {
        return Err(Failure::Refused("a URL must begin with `http://` or `https://`".into()));
    };
    let host = Hosts::exactly(name, port);
    if !allowed.iter().any(|hosts| hosts.covers(&host)) {
        return Err(Failure::Refused(format!("{host} is not in this component's `allow.http`")));
    }
    Ok(host)
}

fn head_of(response: &Response) -> Vec<u8> {
    let headers = response.headers().iter();
    let headers: Vec<_> = headers
        .map(|(name, value)| vec![name.as_str().into(), String::from_utf8_lossy(value.as_bytes())])
        .collect();
    let mut head = Vec::new();
    (0, response.status().as_u16(), response.url().as_str(), headers).encode_row(&mut head);
    head
}

fn cause_of(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or("an unknown fault".into(), ToString::to_string)
}
